"""Scrunch: its declaration and settings. The PyTorch code is in `defence.py`."""

from types import ModuleType
from typing import ClassVar

from pydantic import Field

from shredder_core.defences.shared.settings import PaperLengthSettings, lambda_field
from shredder_core.spec.methods import Knob, Method


class ScrunchSettings(PaperLengthSettings):
    """Scrunch's settings."""

    lambda_: float = lambda_field(0.9, "The centre loss's share of the loss.", maximum=1)
    centre_rate: float = Field(0.5, gt=0, le=1, title="Centre rate", description="How far a batch moves the centres.")
    code_size: int = Field(
        512, ge=1, le=4096, title="Autoencoder size", description="A wider cut is encoded to this for the centre loss."
    )

    paper_epochs: ClassVar[float] = 40
    # On MNIST this shows the network about as many pictures as the paper's 40 epochs of 24,000.
    thorough_work: ClassVar[float] = 16


def _implementation() -> ModuleType:
    from shredder_core.defences.scrunch import defence

    return defence


METHOD = Method(
    name="scrunch",
    title="Scrunch",
    summary="Retrains the network so that each public class's activations gather at one point.",
    implementation=_implementation,
    colour="#AA4499",
    marker="pentagon",
    settings=ScrunchSettings,
    knob=Knob("lambda", (0, 0.3, 0.7, 0.9, 0.97, 0.99, 0.997, 0.999, 0.9998), limit=0.9999),
    retrains=True,
    plain={"lambda": 0},
    aim="intra-class distance",
)
