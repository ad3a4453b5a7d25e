"""Settings that several defences share."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field

from shredder_core.spec.effort import LEARNING_WORK, Effort
from shredder_core.spec.scenario import Cut
from shredder_core.spec.schedule import MAX_EPOCHS, Schedule, plan_training
from shredder_core.spec.settings import Settings

# For time estimates: the fixed cost of a step, and that of a defence's own layers for each value of the activation.
_STEP_OVERHEAD_OPERATIONS = 2e8
_CODER_OPERATIONS_PER_VALUE = 1000


class NoiseSettings(Settings):
    """The one setting of independent noise."""

    scale: float = Field(
        0.5, ge=0, le=1e6, title="Scale", description="The noise's scale, in units of the activation's RMS."
    )


LearningRate = Annotated[
    float, Field(gt=0, le=1e6, title="Learning rate", description="Adam's greatest step size; it decays as a cosine.")
]


class TrainingSettings(Settings):
    """The settings of every defence that trains modules."""

    epochs: float | None = Field(
        None,
        gt=0,
        le=MAX_EPOCHS,
        title="Epochs",
        description="Passes over the training set. Automatic: sized to the cost.",
    )
    batch_size: int | None = Field(
        None, ge=2, le=1024, title="Batch size", description="Automatic: 64, or as few as 8 for a heavy network."
    )
    learning_rate: LearningRate = 0.002

    trains_layers: ClassVar[bool] = True

    def schedule(
        self, cut: Cut, rows: int, effort: Effort = "standard", *, frozen: bool = False, work: float = 1
    ) -> Schedule:
        """Plan the training, working out the sizes that are automatic. See `plan_training`."""
        return plan_training(
            cut, rows, batch_size=self.batch_size, epochs=self.epochs, effort=effort, frozen=frozen, work=work
        )

    def learning_work(self, effort: Effort) -> float:
        return 1.0 if self.epochs else LEARNING_WORK[effort]

    def learning_operations(self, cut: Cut, rows: int, *, frozen: bool) -> float:
        schedule = self.schedule(cut, rows, frozen=frozen)
        if frozen:
            operations_per_row = 2 * (cut.cloud_operations + _CODER_OPERATIONS_PER_VALUE * cut.size)
        else:
            operations_per_row = 4 * (cut.edge_operations + cut.cloud_operations)
        return schedule.steps * (_STEP_OVERHEAD_OPERATIONS + schedule.batch_size * operations_per_row)


class RetrainingSettings(TrainingSettings):
    """The settings of every defence that retrains the network."""

    learning_rate: float | None = Field(  # type: ignore[assignment]
        None,
        gt=0,
        le=1e6,
        title="Learning rate",
        description="Adam's greatest step size. Automatic: 0.002, or less for BatchNorm and for transformers.",
    )


class PaperLengthSettings(RetrainingSettings):
    """The settings of a defence whose thorough training comes as near to its paper's length as a CPU can afford."""

    paper_epochs: ClassVar[float]
    thorough_work: ClassVar[float]
    """The most that thorough training may cost, as a multiple of standard training."""

    def schedule(
        self, cut: Cut, rows: int, effort: Effort = "standard", *, frozen: bool = False, work: float = 1
    ) -> Schedule:
        if self.epochs or effort != "thorough":
            return super().schedule(cut, rows, effort, frozen=frozen, work=work)
        standard = super().schedule(cut, rows, "standard", frozen=frozen, work=work)
        return replace(standard, epochs=min(self.paper_epochs, float(f"{self.thorough_work * standard.epochs:.3g}")))

    def learning_work(self, effort: Effort) -> float:
        return self.thorough_work if effort == "thorough" and not self.epochs else super().learning_work(effort)


def lambda_field(default: float, description: str, *, maximum: float = 1e6) -> Any:
    """Declare a setting that users call `lambda`. Python reserves that word, so name the field `lambda_`."""
    return Field(default, alias="lambda", ge=0, le=maximum, title="λ", description=description)


class AdversarialSettings(RetrainingSettings):
    """The settings of retraining against a proxy attacker."""

    lambda_: float = lambda_field(0.35, "The reward for confusing the proxy attacker.")
