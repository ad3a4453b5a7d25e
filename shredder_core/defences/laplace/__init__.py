"""Laplace noise: its declaration. The PyTorch code is in `defence.py`."""

from types import ModuleType

from shredder_core.defences.shared.settings import NoiseSettings
from shredder_core.spec.methods import Knob, Method


def _implementation() -> ModuleType:
    from shredder_core.defences.laplace import defence

    return defence


METHOD = Method(
    name="laplace",
    title="Laplace noise",
    summary="Adds independent Laplace noise. Nothing is learned.",
    implementation=_implementation,
    colour="#E69F00",
    marker="triangle-up",
    settings=NoiseSettings,
    knob=Knob("scale", (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.5), limit=50),
)
