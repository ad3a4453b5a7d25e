"""Maximum entropy: its declaration. The PyTorch code is in `defence.py`."""

from types import ModuleType

from shredder_core.defences.shared.settings import AdversarialSettings
from shredder_core.spec.methods import Knob, Method


def _implementation() -> ModuleType:
    from shredder_core.defences.max_entropy import defence

    return defence


METHOD = Method(
    name="max-entropy",
    title="Maximum entropy",
    summary="Retrains the network to leave a proxy attacker undecided.",
    implementation=_implementation,
    colour="#7A6FD0",
    marker="triangle-right",
    settings=AdversarialSettings,
    knob=Knob("lambda", (0, 0.03, 0.1, 0.2, 0.35, 0.5, 1, 2), limit=100),
    retrains=True,
    needs=("private label",),
    plain={"lambda": 0},
)
