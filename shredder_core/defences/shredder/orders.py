"""The order of a noise tensor's elements: finding it, inverting it, and storing it in few bits."""

import numpy as np
import torch
from torch import Tensor


def descending_order(tensors: Tensor) -> Tensor:
    """For each row, the positions of its elements from largest to smallest."""
    if tensors.is_cpu:  # NumPy's vectorised sort is several times faster than torch's.
        return torch.from_numpy(np.argsort(-tensors.detach().numpy(), axis=-1))
    return tensors.argsort(dim=-1, descending=True, stable=True)


def ranks_from_orders(orders: Tensor) -> Tensor:
    """Invert each row's permutation, which gives each element's rank. Rank 0 is the largest."""
    ranks = torch.arange(orders.shape[-1], device=orders.device)
    return torch.empty_like(orders).scatter_(-1, orders, ranks.expand_as(orders))


def pack_orders(orders: np.ndarray) -> np.ndarray:
    """Pack orders, [members, d], into ⌈log₂ d⌉ bits for each position. The result is bytes, [bits, members, ⌈d/8⌉]."""
    bits = max(1, (orders.shape[1] - 1).bit_length())
    bit_planes = [np.packbits((orders >> bit & 1).astype(np.uint8), axis=1) for bit in range(bits)]
    return np.stack(bit_planes)


def unpack_orders(packed: np.ndarray, size: int) -> np.ndarray:
    """Recover the orders, [members, size], from what `pack_orders` returned."""
    bit_planes = (np.unpackbits(plane, axis=1, count=size).astype(np.int64) for plane in packed)
    return np.sum([plane << bit for bit, plane in enumerate(bit_planes)], axis=0)
