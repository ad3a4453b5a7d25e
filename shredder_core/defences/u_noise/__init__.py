"""U-Noise: its declaration and settings. The PyTorch code is in `defence.py`."""

from types import ModuleType
from typing import Self

from pydantic import Field, model_validator

from shredder_core.defences.shared.settings import LearningRate, TrainingSettings, lambda_field
from shredder_core.errors import ShredderError
from shredder_core.spec.audit_plan import MASK_COMPARISON_OPERATIONS
from shredder_core.spec.effort import Effort
from shredder_core.spec.methods import Knob, Method
from shredder_core.spec.scenario import Cut
from shredder_core.spec.schedule import Schedule, plan_training

# Every pixel gives a gradient, so many small steps do better than a few large ones.
_MAX_BATCH_SIZE = 16
# The mask is a network that starts from nothing, so it needs longer than most defences.
_WORK = 3
_MAX_GUEST_WIDTH = 16


class UNoiseSettings(TrainingSettings):
    """U-Noise's settings."""

    lambda_: float = lambda_field(0.3, "The reward for noise, against the network's own loss.")
    sigma_min: float = Field(
        0.0, ge=0, le=1e3, title="Least σ", description="In standard deviations of the pixels. The paper has 1."
    )
    sigma_max: float = Field(5.0, gt=0, le=1e3, title="Greatest σ", description="In standard deviations of the pixels.")
    width: int = Field(
        8, ge=2, le=64, title="Width", description="The channels of the first level of the U-Net that makes the mask."
    )
    batch_size: int | None = Field(
        None, ge=2, le=1024, title="Batch size", description="Automatic: 16, or 8 for a heavy network."
    )
    learning_rate: LearningRate = 0.01

    @model_validator(mode="after")
    def _check_sigmas(self) -> Self:
        if self.sigma_min > self.sigma_max:
            raise ValueError("sigma_min is above sigma_max")
        return self

    def schedule(
        self, cut: Cut, rows: int, effort: Effort = "standard", *, frozen: bool = False, work: float = 1
    ) -> Schedule:
        usual_batch = super().schedule(cut, rows, effort).batch_size
        batch_size = self.batch_size or min(_MAX_BATCH_SIZE, usual_batch)
        work *= _WORK
        return plan_training(cut, rows, batch_size=batch_size, epochs=self.epochs, effort=effort, work=work)

    def learning_operations(self, cut: Cut, rows: int, *, frozen: bool) -> float:
        return super().learning_operations(cut, rows, frozen=frozen) + MASK_COMPARISON_OPERATIONS

    def check_guest_limits(self, cut: Cut) -> None:
        if self.width > _MAX_GUEST_WIDTH:
            raise ShredderError(f"A visitor's run may have a width of at most {_MAX_GUEST_WIDTH}. Lower it.")


def _implementation() -> ModuleType:
    from shredder_core.defences.u_noise import defence

    return defence


METHOD = Method(
    name="u-noise",
    title="U-Noise",
    summary="Learns, for each picture, which pixels the answer can do without, and drowns those in noise.",
    implementation=_implementation,
    colour="#882255",
    marker="octagon",
    settings=UNoiseSettings,
    knob=Knob("lambda", (0.01, 0.03, 0.1, 0.3, 1, 3), limit=100),
    needs=("picture",),
    plain={"lambda": 0},
    aim="reconstruction",
    uses_cut=False,
)
