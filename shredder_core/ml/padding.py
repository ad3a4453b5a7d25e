"""Texts of different lengths in one tensor.

A transformer's input is [n, tokens], with PADDING after each text's end. Its activation is [n, width, tokens], and is
exactly zero there. So the one tensor carries the mask, and whoever sees what is sent sees the mask too.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shredder_core.ml.batches import LazyRows, Rows
from shredder_core.ml.mechanism import Mechanism, Undo, WrappedMechanism
from shredder_core.system.arrays import Arrays


def token_mask(activation: Tensor) -> Tensor:
    """Return [n, 1, tokens], which is True where an activation holds a token."""
    return (activation != 0).any(1, keepdim=True)


class TokenMean(nn.Module):
    """Turns [n, width, tokens] into [n, width]: the mean over a text's own tokens."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.size = shape[0]

    def forward(self, activation: Tensor) -> Tensor:
        return activation.sum(2) / token_mask(activation).sum(2).clamp_min(1)


@dataclass(frozen=True)
class KeepsPadding(WrappedMechanism):
    """Applies a mechanism to a text's own tokens, and leaves the padding zero."""

    inner: Mechanism

    def after(self, sent: Tensor, activation: Tensor) -> Tensor:
        return sent * token_mask(activation)

    def undo(self, activations: Rows, random: torch.Generator) -> Undo | None:
        undo = self.inner.undo(LazyRows(_repeat_tokens, activations, "cpu"), random)
        return None if undo is None else _UndoWithPadding(undo)

    def with_arrays(self, arrays: Arrays) -> Mechanism:
        return KeepsPadding(self.inner.with_arrays(arrays))


class _UndoWithPadding(Undo):
    def __init__(self, inner: Undo) -> None:
        self._inner = inner
        self.identified = inner.identified

    def __call__(self, sent: Tensor) -> Tensor:
        mask = token_mask(sent)
        return self._inner.of_part(sent, mask.expand_as(sent)) * mask


def _repeat_tokens(activation: Tensor) -> Tensor:
    """Fill the padding with the text's own tokens, so that statistics at every position are those of real ones."""
    lengths = token_mask(activation).sum(2, keepdim=True).clamp_min(1)
    positions = torch.arange(activation.shape[2], device=activation.device) % lengths
    return activation.gather(2, positions.expand_as(activation))
