"""Cloak: its declaration and settings. The PyTorch code is in `defence.py`."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, ClassVar, Literal

from pydantic import Field

from shredder_core.defences.shared.settings import LearningRate, TrainingSettings, lambda_field
from shredder_core.spec.methods import Knob, Method


class CloakSettings(TrainingSettings):
    """Cloak's settings."""

    ratio: float = Field(
        0.5, ge=0, le=1, title="Suppression", description="The share of the input's features replaced by constants."
    )
    lambda_: float = lambda_field(300.0, "The weight of accuracy against noise.")
    sigma_min: float = Field(0.0, ge=0, le=1e3, title="Least σ", description="In units of the input's range.")
    sigma_max: float = Field(1.0, gt=0, le=1e3, title="Greatest σ", description="In units of the input's range.")
    smoothing: float | None = Field(
        None,
        ge=0,
        le=1,
        title="Smoothing",
        description="The blur of σ, as a share of a picture's side. Automatic: the one that changes answers least.",
    )
    recipe: Literal["graded", "literal"] = Field(
        "graded", title="Recipe", description="graded ranks every feature; literal follows the paper's loss."
    )
    learning_rate: LearningRate = 0.03

    added_later: ClassVar[Mapping[str, Any]] = {"smoothing": 0.0, "recipe": "literal"}


def _implementation() -> ModuleType:
    from shredder_core.defences.cloak import defence

    return defence


METHOD = Method(
    name="cloak",
    title="Cloak",
    summary="Finds the input's features that the answer needs, and replaces the others by constants.",
    implementation=_implementation,
    colour="#56B4E9",
    marker="hexagon",
    settings=CloakSettings,
    knob=Knob("ratio", (0, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95), limit=0.99, after_training=True),
    needs=("continuous input",),
    aim="reconstruction",
    uses_cut=False,
)
