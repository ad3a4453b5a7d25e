"""Where a mechanism's draws come from: a seeded stream in an experiment, the system's entropy in deployment."""

import math
import os
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from shredder_core.system.digest import digest


class SecureGenerator(torch.Generator):
    """Takes the place of a seeded generator for one real query.

    torch's own generator has a seed of 32 bits, which a cloud could search through. The functions below draw from
    OpenSSL's cryptographic generator instead, reseeded here by the system. That is ten times as fast as asking the
    system for every byte.
    """

    def __init__(self) -> None:
        ssl.RAND_add(os.urandom(32), 32)
        self.manual_seed(int.from_bytes(os.urandom(8)))  # for a defence that draws from torch directly


def uniform(shape: Sequence[int], random: torch.Generator) -> Tensor:
    """In [0, 1)."""
    if not isinstance(random, SecureGenerator):
        return torch.rand(tuple(shape), generator=random)
    words = np.frombuffer(ssl.RAND_bytes(4 * math.prod(shape)), np.uint32)
    bits = words >> 9
    bits |= 0x3F800000  # the exponent of [1, 2)
    return torch.from_numpy(bits.view(np.float32)).sub_(1).view(tuple(shape))


def exponential(shape: Sequence[int], random: torch.Generator) -> Tensor:
    """Always above zero, so that its logarithm is finite."""
    return uniform(shape, random).clamp_min_(2**-25).log_().neg_()


def normal(shape: Sequence[int], random: torch.Generator) -> Tensor:
    if not isinstance(random, SecureGenerator):
        return torch.randn(tuple(shape), generator=random)
    return exponential(shape, random).mul_(2).sqrt_().mul_(uniform(shape, random).mul_(2 * math.pi).cos_())


def integers(high: int, count: int, random: torch.Generator) -> Tensor:
    return (uniform((count,), random).double() * high).long()


def seeded_generator(seed: int, purpose: str) -> torch.Generator:
    """A stream of its own for each purpose, so that adding a draw in one place moves no other."""
    return torch.Generator().manual_seed(int(digest(seed, purpose)[:15], 16))


@contextmanager
def seeded(seed: int, purpose: str) -> Iterator[torch.Generator]:
    """Seed what draws from torch's global stream (new layers, dropout), and put that stream back after."""
    random = seeded_generator(seed, purpose)
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(random.initial_seed() + 1)
        yield random


def normal_like(values: Tensor, random: torch.Generator) -> Tensor:
    return normal(values.shape, random).to(values.device)
