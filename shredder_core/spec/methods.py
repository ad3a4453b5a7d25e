"""How a defence is declared, and the registry of defences. On the command line a defence is called a method."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from shredder_core.errors import ShredderError, quoted, unknown_name
from shredder_core.spec.registry import Origin, Registry, check_entry
from shredder_core.spec.settings import Settings, is_number, string_choices

DEFAULT_METHOD = "shredder-self-supervised"
RESERVED_NAMES = ("scenario", "cut", "method", "budget", "seed", "precision", "plain", "run", "embed", "embed_options")
"""Explore's URL holds these beside a defence's settings, so no setting may be called so."""
QUERIES_SETTING = "queries"
"""The setting that limits the queries of a defence with a `white_box` twin."""
Aim = Literal["attacker", "frozen attacker", "reconstruction", "intra-class distance", "distance correlation"]
Need = Literal["private label", "continuous input", "picture", "transformer of text"]
Marker = Literal[
    "circle",
    "square",
    "diamond",
    "diamond-wide",
    "diamond-tall",
    "cross",
    "x",
    "triangle-up",
    "triangle-down",
    "triangle-left",
    "triangle-right",
    "pentagon",
    "hexagon",
    "octagon",
    "star",
    "hexagram",
    "hourglass",
    "bowtie",
]
_DEFAULT_COLOUR = "#B8457E"


@dataclass(frozen=True)
class Knob:
    """The one setting that trades accuracy for privacy. Sliders, sweeps and budgets turn it.

    Args:
        name: The setting's name. It is a float, and a larger value must hide more.
        values: The slider's stops and a sweep's values, weakest first.
        limit: The strongest value that a budget may choose. If it is below 1, the knob is taken to be a share.
        after_training: True if the long part of learning is the same for every value. See `Problem.learn_once`.
        overridden_by: Another setting that takes the knob's place if it is given. A budget and a sweep refuse it.
    """

    name: str
    values: tuple[float, ...]
    limit: float
    after_training: bool = False
    overridden_by: str | None = None

    @property
    def is_share(self) -> bool:
        """Shares crowd towards 1, so a budget searches their odds."""
        return self.limit < 1


class MethodInfo(BaseModel):
    """All that is needed to show a defence's runs. The fields mean what they do in `Method`.

    A plug-in's runs store this, so that they still open once the plug-in is gone.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    title: str
    summary: str = ""
    colour: str = _DEFAULT_COLOUR
    marker: str = "circle"
    knob: str | None = None
    """The knob's name."""
    symbol: str = ""
    defaults: dict[str, Any] = {}
    """Each setting's default."""
    needs: tuple[str, ...] = ()
    private_label_if: dict[str, str] = {}
    retrains: bool = False
    aim: str = "attacker"
    defends: bool = True
    origin: Origin | None = None
    """None for a built-in defence."""

    def uses_private_label(self, settings: Mapping[str, Any]) -> bool:
        chosen = any(settings.get(name) == value for name, value in self.private_label_if.items())
        return chosen or "private label" in self.needs


@dataclass(frozen=True, kw_only=True)
class Method:
    """The declaration of a defence: what pages, commands and reports need to know without importing torch.

    Args:
        name: What `--method` calls it: lower-case letters, digits, hyphens and underscores.
        title: What pages and reports call it.
        summary: One sentence on what it does.
        implementation: Is called with no arguments, and returns an object with the functions `fit` and `build`
            (see `shredder_core.plugin.DefenceImplementation`). Give a class, or a function that imports a module
            and returns it, which keeps torch out of the dashboard.
        settings: A subclass of `Settings`.
        knob: The setting that trades accuracy for privacy, if there is one.
        colour: Its colour in charts, as #RRGGBB.
        marker: Its symbol in charts, so that colour is never the only difference.
        needs: What a scenario must have: a "private label", "continuous input" rather than text, a "picture" as its
            input, or a "transformer of text".
        private_label_if: Values of settings with which it needs a private label too.
        plain: Settings that leave only cross-entropy in its loss, for the comparison on Explore.
        retrains: True if it trains copies of the network's halves.
        aim: The measure that it sets out to lower.
        uses_cut: False if it works on the input, whatever the cut.
        white_box: For a defence that learns only from the network's answers, the name of its twin that sees the
            weights. Explore compares the two, and varies this one's setting `queries`.
        defends: False only for the baseline that sends the activation as it is.

    Raises:
        ShredderError: If the declaration is inconsistent, such as a knob that is not among the settings.

    Example:
        Method(
            name="rounding",
            title="Random rounding",
            summary="Rounds each value up or down at random.",
            implementation=Rounding,
            settings=RoundingSettings,
            knob=Knob("step", (0.25, 0.5, 1, 2, 4), limit=10),
        )
    """

    name: str
    title: str
    summary: str
    implementation: Callable[[], Any]
    settings: type[Settings] = Settings
    knob: Knob | None = None
    colour: str = _DEFAULT_COLOUR
    marker: Marker = "hexagram"
    needs: tuple[Need, ...] = ()
    private_label_if: Mapping[str, str] = field(default_factory=dict)
    plain: Mapping[str, float] = field(default_factory=dict)
    retrains: bool = False
    aim: Aim = "attacker"
    uses_cut: bool = True
    white_box: str | None = None
    defends: bool = True

    def __post_init__(self) -> None:
        check_entry(self.name, self.implementation)
        if not re.fullmatch(r"#[0-9A-Fa-f]{6}", self.colour):
            raise ShredderError(f"The colour of {self.name} must be written as #RRGGBB, not {quoted(self.colour)}.")
        if self.marker not in get_args(Marker):
            raise unknown_name("marker", self.marker, get_args(Marker), where=f"for {self.name}")
        for need in self.needs:
            if need not in get_args(Need):
                raise unknown_name("need", need, get_args(Need), where=f"for {self.name}")
        self._check_settings()
        self._check_knob()

    @cached_property
    def fields(self) -> dict[str, FieldInfo]:
        """The settings under the names that users give them, the knob first."""
        named = {info.alias or name: info for name, info in self.settings.model_fields.items()}
        return dict(sorted(named.items(), key=lambda item: not (self.knob and item[0] == self.knob.name)))

    @property
    def symbol(self) -> str:
        """What pages call the knob."""
        return (self.fields[self.knob.name].title or self.knob.name) if self.knob else ""

    @cached_property
    def info(self) -> MethodInfo:
        return MethodInfo(
            name=self.name,
            title=self.title,
            summary=self.summary,
            colour=self.colour,
            marker=self.marker,
            knob=self.knob.name if self.knob else None,
            symbol=self.symbol,
            defaults={name: info.default for name, info in self.fields.items()},
            needs=self.needs,
            private_label_if=dict(self.private_label_if),
            retrains=self.retrains,
            aim=self.aim,
            defends=self.defends,
        )

    def describe(self) -> dict[str, Any]:
        """The defence as `shredder methods --json` lists it."""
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

    def _check_settings(self) -> None:
        if not (isinstance(self.settings, type) and issubclass(self.settings, Settings)):
            raise ShredderError(f"The settings of {self.name} must be a subclass of shredder_core.Settings.")
        for name, info in self.fields.items():
            if name in RESERVED_NAMES:
                raise ShredderError(f"{self.name} cannot have a setting named {name}. Every run has one already.")
            if info.is_required() or info.default_factory or not (is_number(info) or string_choices(info)):
                raise ShredderError(
                    f"The setting {name} of {self.name} must be an int, a float or a Literal of strings, "
                    "and have a default."
                )
        if self.white_box and not (self.knob and QUERIES_SETTING in self.fields):
            raise ShredderError(
                f"{self.name} has a white_box twin, so it needs a knob and a setting {QUERIES_SETTING}."
            )
        self._check_accepted({})
        self._check_accepted(self.plain)

    def _check_knob(self) -> None:
        if self.knob is None:
            return
        name, values = self.knob.name, list(self.knob.values)
        if name not in self.fields:
            raise unknown_name("setting", name, self.fields, where=f"as the knob of {self.name}")
        if self.fields[name].annotation is not float:
            raise ShredderError(f"The knob {name} of {self.name} must be a float, since a budget tries any value.")
        if len(values) < 2 or values != sorted(set(values)) or values[0] < 0 or values[-1] > self.knob.limit:
            raise ShredderError(
                f"The knob of {self.name} needs two or more values that rise, from 0 or more up to its limit."
            )
        for value in (*values, self.knob.limit):
            self._check_accepted({name: value})

    def _check_accepted(self, values: Mapping[str, float]) -> None:
        try:
            self.settings.model_validate(dict(values))
        except ValidationError as error:
            problem = error.errors()[0]
            raise ShredderError(
                f"{self.name} declares a value that its own settings refuse: "
                f"{'.'.join(map(str, problem['loc']))} = {quoted(problem['input'])} ({problem['msg']})."
            ) from None


METHODS = Registry("method", Method, "shredder.defences")
