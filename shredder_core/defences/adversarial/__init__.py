"""Adversarial training: its declaration. The PyTorch code is in `defence.py`."""

from types import ModuleType

from shredder_core.defences.shared.settings import AdversarialSettings
from shredder_core.spec.methods import Knob, Method


def _implementation() -> ModuleType:
    from shredder_core.defences.adversarial import defence

    return defence


METHOD = Method(
    name="adversarial",
    title="Adversarial",
    summary="Retrains the network to make a proxy attacker wrong.",
    implementation=_implementation,
    colour="#CC6677",
    marker="triangle-left",
    settings=AdversarialSettings,
    knob=Knob("lambda", (0, 0.03, 0.1, 0.2, 0.35, 0.5, 1, 2), limit=100),
    retrains=True,
    needs=("private label",),
    plain={"lambda": 0},
)
