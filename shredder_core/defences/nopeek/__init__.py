"""NoPeek: its declaration and settings. The PyTorch code is in `defence.py`."""

from types import ModuleType

from pydantic import Field

from shredder_core.defences.shared.settings import RetrainingSettings
from shredder_core.spec.methods import Knob, Method


class NoPeekSettings(RetrainingSettings):
    """NoPeek's settings."""

    alpha: float = Field(0.8, ge=0, le=1, title="α", description="The distance correlation's share of the loss.")


def _implementation() -> ModuleType:
    from shredder_core.defences.nopeek import defence

    return defence


METHOD = Method(
    name="nopeek",
    title="NoPeek",
    summary="Retrains the network so that distances between activations say little of those between inputs.",
    implementation=_implementation,
    colour="#3E9B4F",
    marker="hourglass",
    settings=NoPeekSettings,
    knob=Knob("alpha", (0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99), limit=0.999),
    retrains=True,
    plain={"alpha": 0},
    aim="distance correlation",
)
