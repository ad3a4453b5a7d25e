"""DPFE: its declaration and settings. The PyTorch code is in `defence.py`."""

from types import ModuleType

from pydantic import Field

from shredder_core.defences.shared.settings import RetrainingSettings
from shredder_core.spec.methods import Knob, Method


class DpfeSettings(RetrainingSettings):
    """DPFE's settings."""

    scale: float = Field(0.3, ge=0, le=1e6, title="Scale", description="The noise's size, relative to the code's own.")
    code_size: int | None = Field(
        None, ge=1, le=1024, title="Code size", description="Automatic: twice the public classes, and at least 10."
    )
    weight: float = Field(0.01, ge=0, le=1e6, title="Contrast weight", description="The contrastive loss's weight.")
    margin: float = Field(
        10.0, ge=0, le=1e6, title="Margin", description="The distance to keep within a private class."
    )


def _implementation() -> ModuleType:
    from shredder_core.defences.dpfe import defence

    return defence


METHOD = Method(
    name="dpfe",
    title="DPFE",
    summary="Retrains the network around a narrow code that mixes the private classes, then adds noise.",
    implementation=_implementation,
    colour="#999933",
    marker="cross",
    settings=DpfeSettings,
    knob=Knob("scale", (0, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 1), limit=10, after_training=True),
    retrains=True,
    needs=("private label",),
)
