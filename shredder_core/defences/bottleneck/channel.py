"""The bottleneck's mechanism: a limited code in fresh Gaussian noise."""

import torch
from torch import Tensor, nn

from shredder_core.defences.bottleneck.bounds import data_bound
from shredder_core.defences.shared.grid import SendsOnGrid, round_to_grid, step_for
from shredder_core.ml.batches import Rows, map_all
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.randomness import normal_like
from shredder_core.spec.figures import Bound

# How many codes the reported bound is fitted to, and measured on.
_MAX_BOUND_VALUES = 1 << 23
_MAX_BOUND_ROWS = 10_000
_MIN_BOUND_ROWS = 64


class GaussianChannel(LearnedMechanism, SendsOnGrid):
    """Encodes the activation within ±`amplitude`, adds standard Gaussian noise, and rounds the sum."""

    def __init__(self, encoder: nn.Module, amplitude: float) -> None:
        super().__init__()
        self.encode = encoder
        self._amplitude = amplitude

    @property
    def grid_step(self) -> float:
        return step_for(1)

    def code(self, activation: Tensor) -> Tensor:
        """The code u, before its noise."""
        return self._amplitude * self.encode(activation).tanh()

    def forward(self, activation: Tensor, random: torch.Generator) -> Tensor:
        # An activation that overflows gives NaN, which no noise would hide.
        code = self.code(activation).nan_to_num(0)
        return round_to_grid(code + normal_like(code, random), self.grid_step)

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return self.code(activation) - seen

    def bound(self, fitting: Rows, held_out: Rows, random: torch.Generator, device: torch.device) -> Bound:
        code_values = map_all(self.code, fitting[:1], device).numel()
        max_rows = max(_MIN_BOUND_ROWS, min(_MAX_BOUND_ROWS, _MAX_BOUND_VALUES // code_values))
        fitting_codes = map_all(self.code, fitting[:max_rows], device).flatten(1)
        held_out_codes = map_all(self.code, held_out[:max_rows], device).flatten(1)
        return data_bound(fitting_codes, held_out_codes, self._amplitude, random)
