"""Settings that several defences share."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from shredder_core.spec.scenario import Cut
from shredder_core.spec.schedule import MAX_EPOCHS, Schedule, plan_training
from shredder_core.spec.settings import Settings


class NoiseSettings(Settings):
    scale: float = Field(
        0.5, ge=0, le=1e6, title="Scale", description="The noise's scale, in units of the activation's RMS."
    )


Rate = Annotated[
    float, Field(gt=0, le=1e6, title="Learning rate", description="Adam's greatest step size; it decays as a cosine.")
]


class TrainingSettings(Settings):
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
    learning_rate: Rate = 0.002

    trains_layers: ClassVar[bool] = True

    def schedule(self, cut: Cut, rows: int, *, frozen: bool = False, effort: float = 1) -> Schedule:
        """The sizes that the settings give, with automatic ones worked out as `plan_training` does."""
        return plan_training(cut, rows, batch_size=self.batch_size, epochs=self.epochs, frozen=frozen, effort=effort)

    def learning_operations(self, cut: Cut, rows: int, *, frozen: bool) -> float:
        schedule = self.schedule(cut, rows, frozen=frozen)
        if frozen:
            per_row = 2 * (cut.cloud_operations + 1000 * cut.size)
        else:
            per_row = 4 * (cut.edge_operations + cut.cloud_operations)
        return schedule.steps * (2e8 + schedule.batch_size * per_row)


def lambda_field(default: float, description: str, *, most: float = 1e6) -> Any:
    """A setting that users call `lambda`, which Python does not allow as a name."""
    return Field(default, alias="lambda", ge=0, le=most, title="λ", description=description)


class AdversarialSettings(TrainingSettings):
    lambda_: float = lambda_field(0.35, "The reward for confusing the proxy attacker.")
