"""Telling an accelerator's failures from a program's faults, by errors that are worded as PyTorch's are."""

import pytest
import torch

from shredder_core import ShredderError
from shredder_core.ml.devices import is_device_failure


@pytest.mark.parametrize(
    "error",
    [
        torch.cuda.OutOfMemoryError("Tried to allocate 2.00 GiB"),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB)"),
        RuntimeError("CUDA error: no kernel image is available for execution on the device"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED"),
        RuntimeError("Unable to find a valid cuDNN algorithm to run convolution"),
        RuntimeError("The NVIDIA driver on your system is too old (found version 10010)."),
        RuntimeError("\"addmm_cuda\" not implemented for 'Long'"),
        RuntimeError("Conv3D is not supported on MPS"),
        RuntimeError("Current CUDA Device does not support bfloat16. Please switch dtype to float16."),
        NotImplementedError("The operator 'aten::_linalg_eigh' is not currently implemented for the MPS device."),
        NotImplementedError("Could not run 'quantized::linear' with arguments from the 'CUDA' backend."),
        TypeError("Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64."),
    ],
    ids=str,
)
def test_a_lack_of_memory_of_an_operation_or_of_a_type_is_the_devices_failure(error):
    assert is_device_failure(error)


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("mat1 and mat2 shapes cannot be multiplied (2x3 and 4x5)"),
        RuntimeError("Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"),
        RuntimeError("Input type (torch.cuda.FloatTensor) and weight type (torch.FloatTensor) should be the same"),
        RuntimeError("CUDA error: device-side assert triggered"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
        TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first."),
        TypeError("unsupported operand type(s) for +: 'Tensor' and 'NoneType'"),
        NotImplementedError("This mechanism is not implemented for texts"),
        ShredderError("The label 'CUDA error' has one class."),
    ],
    ids=str,
)
def test_any_other_error_is_not(error):
    assert not is_device_failure(error)
