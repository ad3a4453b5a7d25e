"""Choosing the device that a job runs on, and telling its failures from a program's."""

import re

import torch

from shredder_core.errors import ShredderError, quoted

# PyTorch raises most failures of a device as plain exceptions, so they are known by their messages. Naming a device is
# not enough: "Expected all tensors to be on the same device, but found cuda:0 and cpu" is a fault of the program.
_DEVICE_FAILURE = re.compile(
    "|".join(
        [
            r"\b(CUDA|HIP|MPS backend) out of memory",
            r"\b(CUDA|HIP)( driver| runtime)? (error|initialization|unknown error)",
            r"\b(cuDNN|cuBLAS|cuBLASLt|cuSOLVER|cuSPARSE|cuFFT|cuRAND|NVRTC|MIOpen)([ :]+error|_STATUS_)",
            r"\bNo CUDA GPUs are available|\bNVIDIA driver\b",
            r"\bvalid cuDNN algorithm|\bunable to find an engine to execute",
            r"\bInvalid buffer size",  # MPS, for a tensor that is larger than it can hold
            # An operation or a type that the device lacks.
            r"(\bMPS|\b(Sparse)?CUDA|_cuda|_mps)\b.*\bnot (currently |yet )?(implemented|support)",
            r"\bMPS\b.*n't support",
            r"\b(not (currently |yet )?(implemented|supported)|unsupported)\b.*\b(MPS|CUDA)\b",
            r"\bCould not run '.*' with arguments from the '\w*(CUDA|MPS)' backend",
            r"\bMPS: ",
        ]
    ),
    re.IGNORECASE,
)
# CUDA reports a failed assertion in a kernel, such as an index out of range, as an error of its own.
_PROGRAM_FAULT = "device-side assert"


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device, or raise `ShredderError` if there is none. "auto" prefers CUDA, then MPS."""
    available = ["cpu"]
    if torch.backends.mps.is_available():
        available.insert(0, "mps")
    if torch.cuda.is_available():
        available = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count())), *available]
    if name != "auto" and name not in available:
        raise ShredderError(f"Device {quoted(name)} is not available. Choose from: auto, {', '.join(available)}.")
    return torch.device(available[0] if name == "auto" else name)


def is_device_failure(error: BaseException) -> bool:
    """Say whether an accelerator lacked the memory, an operation or a type, or its libraries failed."""
    if isinstance(error, torch.cuda.OutOfMemoryError):
        return True
    if not isinstance(error, RuntimeError | TypeError) or _PROGRAM_FAULT in str(error):
        return False
    return _DEVICE_FAILURE.search(str(error)) is not None
