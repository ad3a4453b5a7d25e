"""Training in bfloat16, on the devices where that is faster than float32."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Say whether a device has instructions for bfloat16. Without them it is emulated, many times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Run convolutions and matrix products in bfloat16 for the length of the block, if that is faster here."""
    return torch.autocast(device.type, torch.bfloat16) if has_fast_bfloat16(device) else nullcontext()
