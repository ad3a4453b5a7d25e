"""The defences on offer. A new one is a module in `defences/` and an entry here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic.fields import FieldInfo

from shredder_core.errors import unknown
from shredder_core.spec import settings as s

DEFAULT_METHOD = "shredder-self-supervised"
Need = Literal["private label"]


@dataclass(frozen=True)
class Knob:
    """The setting that trades accuracy for privacy."""

    name: str
    values: tuple[float, ...]
    """The slider's stops and a sweep's values, weakest first."""
    limit: float
    """The strongest value that a budget may choose."""


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    summary: str
    module: str
    colour: str
    marker: str
    """A Plotly symbol, so that colour is never the only difference."""
    settings: type[s.Settings] = s.Settings
    knob: Knob | None = None
    needs: tuple[Need, ...] = ()
    plain: Mapping[str, float] = field(default_factory=dict)
    """Settings that leave only cross-entropy in the loss. Empty where nothing is learned."""

    uses_cut: bool = True
    """False for a defence that works on the input, whatever the cut."""

    @property
    def fields(self) -> dict[str, FieldInfo]:
        """The settings under the names that users give them, the knob first."""
        named = {info.alias or name: info for name, info in self.settings.model_fields.items()}
        return dict(sorted(named.items(), key=lambda item: not (self.knob and item[0] == self.knob.name)))

    @property
    def symbol(self) -> str:
        """What pages call the knob."""
        return str(self.fields[self.knob.name].title) if self.knob else ""

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "title": self.title,
            "summary": self.summary,
            "knob": self.knob and self.knob.name,
            "knob_values": self.knob and list(self.knob.values),
            "needs": list(self.needs),
            "settings": [
                {"name": name, "default": info.default, "description": info.description}
                for name, info in self.fields.items()
            ],
        }


# Colours are Okabe and Ito's, which colour-blind readers can tell apart.
_METHODS = (
    Method(
        name="shredder-self-supervised",
        title="Shredder, self-supervised",
        summary="Learns noise to multiply and to add, so that inputs with the same public label look alike.",
        module="shredder_self_supervised",
        colour="#0072B2",
        marker="circle",
        settings=s.SelfSupervisedSettings,
        knob=Knob("lambda", (0, 0.03, 0.1, 0.3, 1, 2, 5, 10), limit=100),
        plain={"lambda": 0},
    ),
    Method(
        name="shredder",
        title="Shredder",
        summary="Learns additive noise that is as large as the public answer allows.",
        module="shredder",
        colour="#009E73",
        marker="square",
        settings=s.ShredderSettings,
        knob=Knob("alpha", (0, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2), limit=3),
        plain={"alpha": 0},
    ),
    Method(
        name="shredder-private",
        title="Shredder with private labels",
        summary="Learns additive noise that also fools a classifier of the private label.",
        module="shredder_private",
        colour="#CC79A7",
        marker="diamond",
        settings=s.PrivateSettings,
        knob=Knob("gamma", (0, 0.01, 0.03, 0.06, 0.1, 0.2, 0.5, 1), limit=10),
        needs=("private label",),
        plain={"alpha": 0, "gamma": 0},
    ),
    Method(
        name="laplace",
        title="Laplace noise",
        summary="Adds independent Laplace noise. Nothing is learned.",
        module="laplace",
        colour="#E69F00",
        marker="triangle-up",
        settings=s.NoiseSettings,
        knob=Knob("scale", (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.5), limit=50),
    ),
    Method(
        name="none",
        title="No defence",
        summary="Sends the activation as it is.",
        module="none",
        colour="#8A8F98",
        marker="x",
    ),
)
METHODS = {method.name: method for method in _METHODS}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]
