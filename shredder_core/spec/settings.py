"""Each defence's settings. Their types give the validation, the widgets and the help text."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

MAX_EPOCHS = 1000


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)


class NoiseSettings(Settings):
    scale: float = Field(
        0.5, ge=0, le=1e6, title="Scale", description="The noise's scale, in units of the activation's RMS."
    )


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
    members: int | None = Field(
        None,
        ge=1,
        le=200,
        title="Tensors",
        description="The size of the collection. Automatic: 20, or as few as 2 where the cloud half is heavy.",
    )
    epochs: float | None = Field(
        None,
        gt=0,
        le=MAX_EPOCHS,
        title="Epochs",
        description="Passes over the training set, which is dealt out among the tensors. "
        "Automatic: about 900 steps, or as few as 60 where the cloud half is heavy.",
    )
    batch_size: int | None = Field(
        None,
        ge=2,
        le=1024,
        title="Batch size",
        description="Inputs per tensor and step. Automatic: 32, or as few as 4 where the cloud half is heavy.",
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


Alpha = Annotated[float, Field(ge=0, le=1e6, title="α", description="The reward for larger noise.")]


class ShredderSettings(CollectionSettings):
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
    alpha: Alpha = 0.03
    gamma: float = Field(
        0.1, ge=0, le=1e6, title="γ", description="The reward for fooling a classifier of the private label."
    )


class SelfSupervisedSettings(CollectionSettings):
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


Ratio = Annotated[float, Field(ge=0, le=1, title="Ratio", description="The share of the channels that are zeroed.")]


class PruningSettings(Settings):
    ratio: Ratio = 0.3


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


def _weight(default: float, description: str, *, most: float = 1e6) -> Any:
    return Field(default, alias="lambda", ge=0, le=most, title="λ", description=description)


class CloakSettings(TrainingSettings):
    ratio: float = Field(
        0.5, ge=0, le=1, title="Suppression", description="The share of the input's features replaced by constants."
    )
    lambda_: float = _weight(30.0, "The weight of accuracy against noise.")
    sigma_min: float = Field(0.0, ge=0, le=1e3, title="Least σ", description="In units of the input's range.")
    sigma_max: float = Field(1.0, gt=0, le=1e3, title="Greatest σ", description="In units of the input's range.")
    learning_rate: Rate = 0.03


class ScrunchSettings(TrainingSettings):
    lambda_: float = _weight(0.9, "The centre loss's share of the loss.", most=1)
    centre_rate: float = Field(0.5, gt=0, le=1, title="Centre rate", description="How far a batch moves the centres.")
    code_size: int = Field(
        512, ge=1, le=4096, title="Autoencoder size", description="A wider cut is encoded to this for the centre loss."
    )


class NoPeekSettings(TrainingSettings):
    alpha: float = Field(0.8, ge=0, le=1, title="α", description="The distance correlation's share of the loss.")


class AdversarialSettings(TrainingSettings):
    lambda_: float = _weight(0.35, "The reward for confusing the proxy attacker.")


class DpfeSettings(TrainingSettings):
    scale: float = Field(0.3, ge=0, le=1e6, title="Scale", description="The noise's size, relative to the code's own.")
    code_size: int | None = Field(
        None, ge=1, le=1024, title="Code size", description="Automatic: twice the public classes, and at least 10."
    )
    weight: float = Field(0.01, ge=0, le=1e6, title="Contrast weight", description="The contrastive loss's weight.")
    margin: float = Field(
        10.0, ge=0, le=1e6, title="Margin", description="The distance to keep within a private class."
    )


class DiscoSettings(TrainingSettings):
    ratio: float = Field(
        0.6, ge=0, le=1, title="R", description="The share of the channels that are pruned. It is set after training."
    )
    mode: Literal["attribute", "input"] | None = Field(
        None, title="Protects", description="Automatic: the private label if there is one, and otherwise the input."
    )
    decoupler: Literal["on", "off"] | None = Field(
        None, title="Spatial decoupler", description="Automatic: on when small pictures are the thing protected."
    )
    rho: float = Field(10.0, gt=0, le=1e9, title="ρ", description="The filter's weight of accuracy against privacy.")


class BottleneckSettings(TrainingSettings):
    lambda_: float = _weight(0.3, "The price of each nat that is sent; of a spatial code, each nat per value.")
    encoder: Literal["hidden", "linear", "1x1", "strided"] | None = Field(
        None,
        title="Encoder",
        description="Automatic: strided at an early cut of a task with many classes, else hidden.",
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
    learning_rate: Rate = 0.01


def numeric_bounds(info: FieldInfo) -> dict[str, float]:
    """A numeric setting's limits, under pydantic's names: ge or gt, and le."""
    return {key: getattr(rule, key) for rule in info.metadata for key in ("ge", "gt", "le") if hasattr(rule, key)}


def string_choices(info: FieldInfo) -> tuple[str, ...]:
    options = [inner for option in get_args(info.annotation) for inner in get_args(option) or [option]]
    return tuple(option for option in options if isinstance(option, str))


def is_integer(info: FieldInfo) -> bool:
    return int in getattr(info.annotation, "__args__", (info.annotation,))


def describe_allowed(info: FieldInfo) -> str:
    """What a setting accepts, in words."""
    if options := string_choices(info):
        return f"one of {', '.join(options)}" + (", or auto" if info.default is None else "")
    limits = {key: f"{value:,.10g}" for key, value in numeric_bounds(info).items()}
    lower = f"from {limits['ge']} to" if "ge" in limits else f"above {limits['gt']} and up to"
    number = "a whole number" if is_integer(info) else "a number"
    return f"{number} {lower} {limits['le']}" + (", or auto" if info.default is None else "")
