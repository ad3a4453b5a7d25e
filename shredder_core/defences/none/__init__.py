"""No defence: its declaration. The PyTorch code is in `defence.py`."""

from types import ModuleType

from shredder_core.spec.methods import Method


def _implementation() -> ModuleType:
    from shredder_core.defences.none import defence

    return defence


METHOD = Method(
    name="none",
    title="No defence",
    summary="Sends the activation as it is.",
    implementation=_implementation,
    colour="#8A8F98",
    marker="x",
    defends=False,
)
