"""Bottleneck: its declaration and settings. The PyTorch code is in `defence.py`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any, ClassVar, Literal

from pydantic import Field

from shredder_core.defences.shared.settings import LearningRate, TrainingSettings, lambda_field
from shredder_core.errors import ShredderError
from shredder_core.spec.effort import Effort
from shredder_core.spec.methods import Knob, Method
from shredder_core.spec.scenario import Cut
from shredder_core.spec.schedule import Schedule

# With less work than this left for the cloud, a spatial code would carry no more of use than a vector does.
_EARLY_CUT_CLOUD_OPERATIONS = 4e6
_LINEAR_SPATIAL = ("1x1", "strided")
# How many times the usual work these encoders' training gets.
_SPATIAL_WORK = 1.6
_DEEP_WORK = 3.3
_MAX_DEEP_BATCH = 32
# For time estimates: training the deep coders and their adversaries, for each value of the activation.
_DEEP_OPERATIONS_PER_VALUE = 8000


def is_early(cut: Cut) -> bool:
    """Say whether a cut sends feature maps, and leaves the cloud enough work for a spatial code to be of use."""
    return len(cut.shape) == 3 and min(cut.shape[1:]) >= 3 and cut.cloud_operations > _EARLY_CUT_CLOUD_OPERATIONS


class BottleneckSettings(TrainingSettings):
    """The bottleneck's settings. `design.py` works out the automatic ones."""

    lambda_: float = lambda_field(0.3, "The price of each nat that is sent; of a spatial code, each nat per value.")
    encoder: Literal["hidden", "linear", "1x1", "strided", "deep"] | None = Field(
        None,
        title="Encoder",
        description="Automatic: deep at an early cut of pictures, strided at other early cuts, else hidden.",
    )
    code_size: int | None = Field(
        None,
        ge=1,
        le=1024,
        title="Code size",
        description="Values, or a convolution's channels. Automatic: by the task.",
    )
    hidden_units: int = Field(32, ge=1, le=4096, title="Hidden units", description="Of the hidden encoder.")
    amplitude: float | None = Field(
        None,
        gt=0,
        le=1e3,
        title="Amplitude C",
        description="The code's limit, in units of the noise's deviation. Automatic: 4, or 8 for a spatial code.",
    )
    reconstruction_weight: float | None = Field(
        None,
        ge=0,
        le=1e3,
        title="Reconstruction weight",
        description="For the deep encoder: the price of the SSIM that a proxy decoder reaches, times λ. Automatic: 3.",
    )
    private_weight: float | None = Field(
        None,
        ge=0,
        le=1e3,
        title="Private-label weight",
        description="For the deep encoder: the price of a proxy attacker's advantage, times λ. Automatic: 2.",
    )
    learning_rate: LearningRate = 0.01

    added_later: ClassVar[Mapping[str, Any]] = {"reconstruction_weight": 0, "private_weight": 0}

    def schedule_for(self, cut: Cut, rows: int, effort: Effort, encoder: str) -> Schedule:
        """Plan the training of this kind of encoder."""
        if encoder != "deep":
            work = _SPATIAL_WORK if encoder in _LINEAR_SPATIAL else 1
            return self.schedule(cut, rows, effort, frozen=True, work=work)
        plan = self.schedule(cut, rows, effort, frozen=True, work=_DEEP_WORK)
        # Muon gets more from many small steps than from fewer large ones.
        batch_size = self.batch_size or min(plan.batch_size, _MAX_DEEP_BATCH)
        return replace(plan, batch_size=batch_size, steps_per_epoch=rows / batch_size)

    def learning_operations(self, cut: Cut, rows: int, *, frozen: bool) -> float:
        likely_encoder = self.encoder or ("deep" if is_early(cut) else "hidden")
        if likely_encoder != "deep":
            return super().learning_operations(cut, rows, frozen=frozen)
        schedule = self.schedule_for(cut, rows, "standard", "deep")
        operations_per_row = cut.edge_operations + 3 * cut.cloud_operations + _DEEP_OPERATIONS_PER_VALUE * cut.size
        return schedule.steps * schedule.batch_size * operations_per_row

    def spends_budget(self) -> bool:
        return self.amplitude is None  # The last adjustment is to the amplitude. If that is fixed, λ is searched.

    def check_guest_limits(self, cut: Cut) -> None:
        # A convolutional code has this many channels at every position, and the audit keeps all that is sent.
        channels, *sides = cut.shape
        is_convolutional = math.prod(sides) > 1 and self.encoder not in ("linear", "hidden")
        if is_convolutional and (self.code_size or 0) > channels:
            raise ShredderError(
                f"A visitor's code may be no wider than the activation. Keep code_size within {channels}."
            )


def _implementation() -> ModuleType:
    from shredder_core.defences.bottleneck import defence

    return defence


METHOD = Method(
    name="bottleneck",
    title="Bottleneck",
    summary="Sends a small code in fresh noise, with a bound on what it leaks. The network stays frozen.",
    implementation=_implementation,
    colour="#D55E00",
    marker="star",
    settings=BottleneckSettings,
    knob=Knob("lambda", (0, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 1), limit=10),
    plain={"lambda": 0},
)
