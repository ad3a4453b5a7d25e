"""Rounding a noisy value to a grid, so that its low bits say nothing about what the noise was added to.

A sampler draws from a finite set of floats. The sum of a value and such a draw therefore has low bits that depend on
the value: where the two nearly cancel, for example, the sum ends in a run of zeros whose length gives their size away.
Each cell of a grid that is far coarser than those floats holds so many draws that it has the probability which
continuous noise would give it. Rounding a sum with continuous noise cannot add information, so a bound still holds.
"""

import math
from abc import ABC, abstractmethod

from torch import Tensor

# A step holds thousands of the sampler's floats, yet moves what a stored run sends by no more than rounding error.
_STEPS_PER_SCALE = 1024
# Noise that is smaller than this hides nothing, and dividing by its step could overflow.
_MIN_SCALE = 2.0**-60


class SendsOnGrid(ABC):
    """A mechanism that rounds what it sends. Its probes match if they are within one step of each other."""

    @property
    @abstractmethod
    def grid_step(self) -> float:
        """The distance between neighbouring values that can be sent. Zero if nothing is rounded."""


def step_for(scale: float) -> float:
    """Return the grid's step for noise of this scale. It is a power of two, so its multiples are exact floats."""
    if not _MIN_SCALE <= scale < math.inf:
        return 0
    return 2.0 ** math.floor(math.log2(scale / _STEPS_PER_SCALE))


def round_to_grid(noisy: Tensor, step: float) -> Tensor:
    """Round to the nearest multiple of `step`, in place."""
    if not step:
        return noisy
    return noisy.div_(step).round_().mul_(step).add_(0.0)  # Adding zero turns −0 into 0.
