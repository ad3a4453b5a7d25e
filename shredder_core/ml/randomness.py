"""Random numbers: seeded streams for experiments, and a cryptographic generator for deployed edges."""

import math
import os
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.fx._symbolic_trace import is_fx_symbolic_tracing

from shredder_core.errors import ShredderError
from shredder_core.system.digest import digest

_FLOAT32_ONE = 0x3F800000  # With any 23 bits of mantissa, this exponent gives a number in [1, 2).
_MIN_UNIFORM = 2**-25  # Stands in for a draw of exactly zero, which has no logarithm.


class UniformSource(torch.Generator):
    """Takes the place of a seeded generator. The functions below make all their draws from its `uniform`."""

    def uniform(self, shape: Sequence[int]) -> Tensor:
        """Return float32 numbers from [0, 1), which the caller may change in place."""
        raise NotImplementedError


class SecureGenerator(UniformSource):
    """The source of noise for one real query.

    torch's own generator has a seed of 32 bits, which a cloud could search through. This draws from OpenSSL's
    cryptographic generator instead, reseeded here by the system. That is ten times as fast as asking the system for
    every byte.
    """

    def __init__(self) -> None:
        ssl.RAND_add(os.urandom(32), 32)
        self.manual_seed(int.from_bytes(os.urandom(8)))  # for a defence that draws from torch directly

    def uniform(self, shape: Sequence[int]) -> Tensor:
        _refuse_tracing()
        words = np.frombuffer(ssl.RAND_bytes(4 * math.prod(shape)), np.uint32)
        bits = words >> 9  # 23 random bits
        bits |= _FLOAT32_ONE
        return torch.from_numpy(bits.view(np.float32)).sub_(1).view(tuple(shape))


def _refuse_tracing() -> None:
    """Refuse to draw while torch records a graph, which would keep the draw as a constant or keep its seed.

    `torch.compile` is allowed, because the draws are left out of its graphs and are made on every call.
    """
    if torch.jit.is_tracing() or torch.compiler.is_exporting() or is_fx_symbolic_tracing():
        raise ShredderError(
            "A mechanism cannot be traced or exported directly, because its noise would be frozen into the graph and "
            "would repeat. Use shredder_core.export_onnx, whose file takes new random numbers with each query."
        )


def uniform(shape: Sequence[int], random: torch.Generator) -> Tensor:
    """Draw numbers uniformly from [0, 1).

    Args:
        shape: The shape of the result.
        random: The generator that the mechanism was given. It is seeded in a run, and cryptographic on a deployed edge.

    Returns:
        A float32 tensor on the generator's device, which is the CPU unless the mechanism sets `draws_on_device`.

    Example:
        keep = uniform(activation.shape, random).to(activation.device) > 0.5
    """
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(uniform)(shape, random)
    if isinstance(random, UniformSource):
        return random.uniform(shape)
    _refuse_tracing()
    return torch.rand(tuple(shape), generator=random, device=random.device)


def exponential(shape: Sequence[int], random: torch.Generator) -> Tensor:
    """Draw from the exponential distribution with mean 1. Every draw is finite and above zero.

    Args:
        shape: The shape of the result.
        random: The generator that the mechanism was given.

    Returns:
        A float32 tensor on the generator's device, which is the CPU unless the mechanism sets `draws_on_device`.

    Example:
        laplace = exponential(activation.shape, random) - exponential(activation.shape, random)
    """
    return uniform(shape, random).clamp_min_(_MIN_UNIFORM).log_().neg_()


def normal(shape: Sequence[int], random: torch.Generator) -> Tensor:
    """Draw from the standard normal distribution.

    Args:
        shape: The shape of the result.
        random: The generator that the mechanism was given.

    Returns:
        A float32 tensor on the generator's device, which is the CPU unless the mechanism sets `draws_on_device`.

    Example:
        sent = activation + 0.5 * normal(activation.shape, random).to(activation.device)
    """
    if not isinstance(random, UniformSource):
        _refuse_tracing()
        return torch.randn(tuple(shape), generator=random, device=random.device)
    # The Box-Muller transform.
    radius = exponential(shape, random).mul_(2).sqrt_()
    angle = uniform(shape, random).mul_(2 * math.pi)
    return radius.mul_(angle.cos_())


def normal_like(values: Tensor, random: torch.Generator) -> Tensor:
    """Draw standard normal noise with the shape and the device of `values`."""
    return normal(values.shape, random).to(values.device)


def integers(high: int, count: int, random: torch.Generator) -> Tensor:
    """Draw `count` integers from 0 to `high` − 1."""
    return (uniform((count,), random).double() * high).long()


def seeded_generator(seed: int, purpose: str) -> torch.Generator:
    """Return a generator whose stream depends on both the seed and the purpose.

    Each purpose has its own stream, so adding a draw in one place changes no draw in another.

    Args:
        seed: The run's seed, such as `problem.seed`.
        purpose: Any text that names what the numbers are for. Changing it changes the numbers.

    Example:
        random = seeded_generator(problem.seed, "batches")
    """
    return torch.Generator().manual_seed(int(digest(seed, purpose)[:15], 16))


@contextmanager
def seeded(seed: int, purpose: str) -> Iterator[torch.Generator]:
    """Seed torch's global stream, which new layers and dropout draw from, and restore it afterwards.

    Yields `seeded_generator(seed, purpose)`, which is separate from the global stream.
    """
    random = seeded_generator(seed, purpose)
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(random.initial_seed() + 1)
        yield random
