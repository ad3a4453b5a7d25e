"""Random pruning: its declaration and settings. The PyTorch code is in `defence.py`."""

from types import ModuleType

from pydantic import Field

from shredder_core.spec.methods import Knob, Method
from shredder_core.spec.settings import Settings


class PruningSettings(Settings):
    """Random pruning's one setting."""

    ratio: float = Field(0.3, ge=0, le=1, title="Ratio", description="The share of the channels that are zeroed.")


def _implementation() -> ModuleType:
    from shredder_core.defences.random_pruning import defence

    return defence


METHOD = Method(
    name="random-pruning",
    title="Random pruning",
    summary="Zeroes a new random choice of channels for each query. Nothing is learned.",
    implementation=_implementation,
    colour="#6699CC",
    marker="diamond-wide",
    settings=PruningSettings,
    knob=Knob("ratio", (0.05, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 0.85), limit=0.99),
)
