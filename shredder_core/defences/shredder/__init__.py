"""The declarations of the three Shredder methods, which all learn a collection of noise and differ in their loss.

The losses are in `additive.py`, `private.py` and `self_supervised.py`. `learning.py` trains the noise, `gates.py`
chooses which of it to keep, `collection.py` samples it for each query, and `undo.py` is the informed attacker's answer.
"""

from types import ModuleType

from shredder_core.defences.shredder.settings import (
    ALPHA,
    GAMMA,
    LAMBDA,
    PrivateSettings,
    SelfSupervisedSettings,
    ShredderSettings,
)
from shredder_core.spec.methods import Method


def _self_supervised() -> ModuleType:
    from shredder_core.defences.shredder import self_supervised

    return self_supervised


def _additive() -> ModuleType:
    from shredder_core.defences.shredder import additive

    return additive


def _private() -> ModuleType:
    from shredder_core.defences.shredder import private

    return private


SELF_SUPERVISED = Method(
    name="shredder-self-supervised",
    title="Shredder, self-supervised",
    summary="Learns noise to multiply and to add, so that inputs with the same public label look alike.",
    implementation=_self_supervised,
    colour="#0072B2",
    marker="circle",
    settings=SelfSupervisedSettings,
    knob=LAMBDA,
    plain={"lambda": 0},
)
ADDITIVE = Method(
    name="shredder",
    title="Shredder",
    summary="Learns additive noise that is as large as the public answer allows.",
    implementation=_additive,
    colour="#009E73",
    marker="square",
    settings=ShredderSettings,
    knob=ALPHA,
    plain={"alpha": 0},
)
PRIVATE = Method(
    name="shredder-private",
    title="Shredder with private labels",
    summary="Learns additive noise that also fools a classifier of the private label.",
    implementation=_private,
    colour="#CC79A7",
    marker="diamond",
    settings=PrivateSettings,
    knob=GAMMA,
    needs=("private label",),
    plain={"alpha": 0, "gamma": 0},
    aim="frozen attacker",
)
