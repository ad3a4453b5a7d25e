"""The settings and the knobs of the three Shredder methods."""

from typing import Annotated, Any, Literal

from pydantic import Field

from shredder_core.spec.effort import Effort
from shredder_core.spec.methods import Knob
from shredder_core.spec.scenario import Cut
from shredder_core.spec.schedule import MAX_EPOCHS, Schedule, is_heavy, plan_collection
from shredder_core.spec.settings import Settings

LAMBDA = Knob("lambda", (0, 0.03, 0.1, 0.3, 1, 2, 5, 10), limit=100)
ALPHA = Knob("alpha", (0, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2), limit=3)
GAMMA = Knob("gamma", (0, 0.01, 0.03, 0.06, 0.1, 0.2, 0.5, 1), limit=10)

# For time estimates: the fixed cost of a step, and that of the noise for each value of the activation.
_STEP_OVERHEAD_OPERATIONS = 1e8
_NOISE_OPERATIONS_PER_VALUE = 400

InitialScale = Annotated[
    float,
    Field(
        gt=0,
        le=1e6,
        title="Initial scale",
        description="The additive noise's first Laplace scale, in units of the activation's RMS.",
    ),
]


class CollectionSettings(Settings):
    """What the three methods share: how large the collection is, and how it learns."""

    members: int | None = Field(
        None,
        ge=1,
        le=200,
        title="Tensors",
        description="The size of the collection. Automatic: 20, or 100 at thorough effort, and fewer where the cloud "
        "half is heavy.",
    )
    epochs: float | None = Field(
        None,
        gt=0,
        le=MAX_EPOCHS,
        title="Epochs",
        description="Passes over the training set, which is dealt out among the tensors. "
        "Automatic: about 900 steps at standard effort, and fewer where the cloud half is heavy.",
    )
    batch_size: int | None = Field(
        None,
        ge=2,
        le=1024,
        title="Batch size",
        description="Inputs per tensor and step. Automatic: from 4 to 32, by the effort and the cut.",
    )
    learning_rate: float = Field(
        0.03, gt=0, le=1e6, title="Learning rate", description="Adam's first step size; it decays as a cosine."
    )
    initial_scale: InitialScale = 0.5
    sse_threshold: float = Field(
        0.05,
        gt=0,
        le=2,
        title="SSE threshold",
        description="With a budget, a tensor is admitted only if its histogram is this close to its Laplace fit.",
    )
    recipe: Literal["sampled", "literal"] = Field(
        "sampled",
        title="Recipe",
        description="sampled trains through the sampler that queries use; literal follows the papers' equations.",
    )

    def schedule(self, cut: Cut, rows: int, effort: Effort = "standard") -> Schedule:
        """Plan the learning, working out the sizes that are automatic. See `plan_collection`."""
        return plan_collection(
            cut, rows, members=self.members, batch_size=self.batch_size, epochs=self.epochs, effort=effort
        )

    def spends_budget(self) -> bool:
        # The literal recipe's noise only ever grows, so it could not follow a knob that is steered.
        return self.recipe == "sampled"

    def operations_at(self, cut: Cut, rows: int, effort: Effort, *, frozen: bool) -> float:
        schedule = self.schedule(cut, rows, effort)
        rows_per_step = schedule.members * schedule.batch_size
        operations_per_row = 2 * cut.cloud_operations + _NOISE_OPERATIONS_PER_VALUE * cut.size
        return schedule.steps * (_STEP_OVERHEAD_OPERATIONS + rows_per_step * operations_per_row)

    @classmethod
    def for_scan(cls, cut: Cut) -> dict[str, Any]:
        return {"members": 1 if is_heavy(cut) else 2}


Alpha = Annotated[float, Field(ge=0, le=1e6, title="α", description="The reward for larger noise.")]


class ShredderSettings(CollectionSettings):
    """The settings of additive Shredder."""

    alpha: Alpha = 0.05
    alpha_decay: float | None = Field(
        None,
        gt=0,
        le=1,
        title="α decay",
        description="α is multiplied by this at each interval. Automatic: 0.9, or the paper's 0.1 if literal.",
    )
    decay_steps: int = Field(500, ge=1, le=10**9, title="α decay interval", description="Steps between decays.")


class PrivateSettings(ShredderSettings):
    """The settings of Shredder with private labels."""

    alpha: Alpha = 0.03
    gamma: float = Field(
        0.1, ge=0, le=1e6, title="γ", description="The reward for fooling a classifier of the private label."
    )


class SelfSupervisedSettings(CollectionSettings):
    """The settings of self-supervised Shredder."""

    initial_scale: InitialScale = 1.0
    lambda_: float = Field(
        1.0,
        alias="lambda",
        ge=0,
        le=1e6,
        title="λ",
        description="How hard inputs with the same public label are pulled together. Higher hides more.",
    )
    margin: float = Field(
        0.01,
        ge=0,
        le=1e6,
        title="Margin c",
        description="The squared distance to keep between inputs whose public labels differ.",
    )
