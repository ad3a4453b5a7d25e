"""Choosing the device that a job runs on."""

import torch

from shredder_core.errors import ShredderError, quoted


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
