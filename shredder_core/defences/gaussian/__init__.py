"""Gaussian noise: its declaration. The PyTorch code is in `defence.py`."""

from types import ModuleType

from shredder_core.defences.shared.settings import NoiseSettings
from shredder_core.spec.methods import Knob, Method


def _implementation() -> ModuleType:
    from shredder_core.defences.gaussian import defence

    return defence


METHOD = Method(
    name="gaussian",
    title="Gaussian noise",
    summary="Adds independent Gaussian noise. Nothing is learned.",
    implementation=_implementation,
    colour="#B58B4C",
    marker="bowtie",
    settings=NoiseSettings,
    knob=Knob("scale", (0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.4, 2), limit=50),
)
