"""DISCO: its declaration and settings. The PyTorch code is in `defence.py`."""

from types import ModuleType
from typing import ClassVar, Literal

from pydantic import Field

from shredder_core.defences.shared.settings import PaperLengthSettings
from shredder_core.spec.methods import Knob, Method


class DiscoSettings(PaperLengthSettings):
    """DISCO's settings."""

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
    # The paper gives no length. This is the one in the FairFace configuration of its authors' code.
    paper_epochs: ClassVar[float] = 150
    thorough_work: ClassVar[float] = 8


def _implementation() -> ModuleType:
    from shredder_core.defences.disco import defence

    return defence


METHOD = Method(
    name="disco",
    title="DISCO",
    summary="Retrains the network with a filter that prunes each input's most telling channels.",
    implementation=_implementation,
    colour="#44AA99",
    marker="triangle-down",
    settings=DiscoSettings,
    knob=Knob("ratio", (0, 0.3, 0.6, 0.75, 0.85, 0.92, 0.96, 0.99), limit=0.995, after_training=True),
    retrains=True,
    private_label_if={"mode": "attribute"},
)
