"""Token noise: its declaration and settings. The PyTorch code is in `defence.py`."""

from types import ModuleType

from pydantic import Field

from shredder_core.spec.methods import Knob, Method
from shredder_core.spec.settings import Settings


class TokenNoiseSettings(Settings):
    """The size of the noise, relative to the activation or as the papers' η."""

    scale: float = Field(
        0.5, ge=0, le=1e6, title="Scale", description="The noise's mean norm, over the RMS of the token vectors' norms."
    )
    eta: float | None = Field(
        None,
        gt=0,
        le=1e30,
        title="η",
        description="The parameter of dχ-privacy. Lower hides more. If it is given, the scale is ignored.",
    )


def _implementation() -> ModuleType:
    from shredder_core.defences.token_noise import defence

    return defence


METHOD = Method(
    name="token-noise",
    title="Token noise",
    summary="Moves each token's vector in a random direction, as dχ-privacy does. Nothing is learned.",
    implementation=_implementation,
    colour="#6699CC",
    marker="octagon",
    settings=TokenNoiseSettings,
    knob=Knob("scale", (0.1, 0.25, 0.5, 1, 1.5, 2, 3, 4), limit=50, overridden_by="eta"),
    needs=("transformer of text",),
    aim="reconstruction",
)
