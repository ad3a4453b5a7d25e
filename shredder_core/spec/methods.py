"""The defences on offer. A new one is a module in `defences/` and an entry here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic.fields import FieldInfo

from shredder_core.errors import unknown_name
from shredder_core.spec import settings as s

DEFAULT_METHOD = "shredder-self-supervised"
Aim = Literal["attacker", "frozen attacker", "reconstruction", "intra-class distance", "distance correlation"]
Need = Literal["private label", "continuous input"]


@dataclass(frozen=True)
class Knob:
    """The setting that trades accuracy for privacy."""

    name: str
    values: tuple[float, ...]
    """The slider's stops and a sweep's values, weakest first."""
    limit: float
    """The strongest value that a budget may choose."""
    after_training: bool = False
    """Is the long part of learning the same for every value?"""

    @property
    def is_share(self) -> bool:
        """Shares crowd towards 1, so a budget searches their odds."""
        return self.limit < 1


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

    retrains: bool = False
    aim: Aim = "attacker"
    """The measure that the method sets out to lower."""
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
            "retrains": self.retrains,
            "settings": [
                {"name": name, "default": info.default, "description": info.description}
                for name, info in self.fields.items()
            ],
        }


# Colours are Okabe and Ito's, then Tol's, which colour-blind readers can tell apart.
_METHODS = (
    Method(
        name="shredder-self-supervised",
        title="Shredder, self-supervised",
        summary="Learns noise to multiply and to add, so that inputs with the same public label look alike.",
        module="shredder.self_supervised",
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
        module="shredder.additive",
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
        module="shredder.private",
        colour="#CC79A7",
        marker="diamond",
        settings=s.PrivateSettings,
        knob=Knob("gamma", (0, 0.01, 0.03, 0.06, 0.1, 0.2, 0.5, 1), limit=10),
        needs=("private label",),
        plain={"alpha": 0, "gamma": 0},
        aim="frozen attacker",
    ),
    Method(
        name="bottleneck",
        title="Bottleneck",
        summary="Sends a small code in fresh noise, with a bound on what it leaks. The network stays frozen.",
        module="bottleneck.defence",
        colour="#D55E00",
        marker="star",
        settings=s.BottleneckSettings,
        knob=Knob("lambda", (0, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 1), limit=10),
        plain={"lambda": 0},
    ),
    Method(
        name="cloak",
        title="Cloak",
        summary="Finds the input's features that the answer needs, and replaces the others by constants.",
        module="cloak.defence",
        colour="#56B4E9",
        marker="hexagon",
        settings=s.CloakSettings,
        knob=Knob("ratio", (0, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95), limit=0.99, after_training=True),
        needs=("continuous input",),
        aim="reconstruction",
        uses_cut=False,
    ),
    Method(
        name="scrunch",
        title="Scrunch",
        summary="Retrains the network so that each public class's activations gather at one point.",
        module="scrunch.defence",
        colour="#AA4499",
        marker="pentagon",
        settings=s.ScrunchSettings,
        knob=Knob("lambda", (0, 0.3, 0.7, 0.9, 0.97, 0.99, 0.997, 0.999), limit=0.9999),
        retrains=True,
        plain={"lambda": 0},
        aim="intra-class distance",
    ),
    Method(
        name="disco",
        title="DISCO",
        summary="Retrains the network with a filter that prunes each input's most telling channels.",
        module="disco.defence",
        colour="#44AA99",
        marker="triangle-down",
        settings=s.DiscoSettings,
        knob=Knob("ratio", (0, 0.3, 0.6, 0.75, 0.85, 0.92, 0.96, 0.99), limit=0.995, after_training=True),
        retrains=True,
    ),
    Method(
        name="dpfe",
        title="DPFE",
        summary="Retrains the network around a narrow code that mixes the private classes, then adds noise.",
        module="dpfe.defence",
        colour="#999933",
        marker="cross",
        settings=s.DpfeSettings,
        knob=Knob("scale", (0, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 1), limit=10, after_training=True),
        retrains=True,
        needs=("private label",),
    ),
    Method(
        name="adversarial",
        title="Adversarial",
        summary="Retrains the network to make a proxy attacker wrong.",
        module="adversarial.defence",
        colour="#CC6677",
        marker="triangle-left",
        settings=s.AdversarialSettings,
        knob=Knob("lambda", (0, 0.03, 0.1, 0.2, 0.35, 0.5, 1, 2), limit=100),
        retrains=True,
        needs=("private label",),
        plain={"lambda": 0},
    ),
    Method(
        name="max-entropy",
        title="Maximum entropy",
        summary="Retrains the network to leave a proxy attacker undecided.",
        module="max_entropy.defence",
        colour="#7A6FD0",
        marker="triangle-right",
        settings=s.AdversarialSettings,
        knob=Knob("lambda", (0, 0.03, 0.1, 0.2, 0.35, 0.5, 1, 2), limit=100),
        retrains=True,
        needs=("private label",),
        plain={"lambda": 0},
    ),
    Method(
        name="nopeek",
        title="NoPeek",
        summary="Retrains the network so that distances between activations say little of those between inputs.",
        module="nopeek.defence",
        colour="#3E9B4F",
        marker="hourglass",
        settings=s.NoPeekSettings,
        knob=Knob("alpha", (0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99), limit=0.999),
        retrains=True,
        plain={"alpha": 0},
        aim="distance correlation",
    ),
    Method(
        name="laplace",
        title="Laplace noise",
        summary="Adds independent Laplace noise. Nothing is learned.",
        module="laplace.defence",
        colour="#E69F00",
        marker="triangle-up",
        settings=s.NoiseSettings,
        knob=Knob("scale", (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.5), limit=50),
    ),
    Method(
        name="gaussian",
        title="Gaussian noise",
        summary="Adds independent Gaussian noise. Nothing is learned.",
        module="gaussian.defence",
        colour="#B58B4C",
        marker="bowtie",
        settings=s.NoiseSettings,
        knob=Knob("scale", (0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.4, 2), limit=50),
    ),
    Method(
        name="random-pruning",
        title="Random pruning",
        summary="Zeroes a new random choice of channels for each query. Nothing is learned.",
        module="random_pruning.defence",
        colour="#6699CC",
        marker="diamond-wide",
        settings=s.PruningSettings,
        knob=Knob("ratio", (0.05, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 0.85), limit=0.99),
    ),
    Method(
        name="none",
        title="No defence",
        summary="Sends the activation as it is.",
        module="none.defence",
        colour="#8A8F98",
        marker="x",
    ),
)
METHODS = {method.name: method for method in _METHODS}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    return METHODS[name]
