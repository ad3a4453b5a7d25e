"""The base class of a defence's settings, and what pages and messages read from its fields."""

from collections.abc import Mapping
from typing import Any, ClassVar, get_args

from pydantic import BaseModel, ConfigDict
from pydantic.fields import FieldInfo

from shredder_core.spec.effort import Effort
from shredder_core.spec.scenario import Cut

_LIMIT_WORDS = {"ge": "at least", "gt": "above", "le": "up to", "lt": "below"}


class Settings(BaseModel):
    """A defence's settings. Subclass it, with one pydantic field for each setting.

    A field is an `int`, a `float` or a `Literal` of strings, and has a default. A default of None means automatic.
    Its limits give the validation, and its title and description give the widget's label and help.

    Example:
        class RoundingSettings(Settings):
            step: float = Field(0.5, gt=0, le=10, title="Step", description="In units of the activation's RMS.")
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True, validate_default=True
    )

    trains_layers: ClassVar[bool] = False
    """True if the defence sends something new, so that attackers must train from scratch, which takes longer."""
    added_later: ClassVar[Mapping[str, Any]] = {}
    """Settings that earlier versions of the defence lacked, each with the value that describes their stored runs."""

    def spends_budget(self) -> bool:
        """Say whether `fit` spends a budget itself, so that it is called once and the knob is not searched.

        With a budget, `fit` is then given `Problem.budget` and the knob's default. It returns the value that the knob
        ended at in `FitResult.resolved`. The run, and not the defence, judges whether the budget was kept.
        """
        return False

    def learning_operations(self, cut: Cut, rows: int, *, frozen: bool) -> float:
        """Roughly how many operations standard learning takes on `rows` training inputs, for time estimates.

        `frozen` is true if learning starts from stored activations, so that the edge need not run.
        """
        return 0.0

    def learning_work(self, effort: Effort) -> float:
        """What an effort multiplies `learning_operations` by. Override it if `fit` heeds `problem.effort`."""
        return 1.0

    def operations_at(self, cut: Cut, rows: int, effort: Effort, *, frozen: bool) -> float:
        """`learning_operations` at an effort. Override it if effort does more than multiply them."""
        return self.learning_work(effort) * self.learning_operations(cut, rows, frozen=frozen)

    def check_guest_limits(self, cut: Cut) -> None:
        """Raise `ShredderError` if a visitor to a shared dashboard should not be allowed these settings."""

    @classmethod
    def for_scan(cls, cut: Cut) -> dict[str, Any]:
        """Settings that make a run cheap enough to repeat at several cuts."""
        return {}


def numeric_bounds(info: FieldInfo) -> dict[str, float]:
    """A numeric setting's limits, under pydantic's names: ge, gt, le and lt."""
    return {key: getattr(rule, key) for key in _LIMIT_WORDS for rule in info.metadata if hasattr(rule, key)}


def string_choices(info: FieldInfo) -> tuple[str, ...]:
    """The strings that a `Literal` setting accepts. Empty for a number."""
    options = [inner for option in get_args(info.annotation) for inner in get_args(option) or [option]]
    return tuple(option for option in options if isinstance(option, str))


def is_integer(info: FieldInfo) -> bool:
    return info.annotation in (int, int | None)


def is_number(info: FieldInfo) -> bool:
    return is_integer(info) or info.annotation in (float, float | None)


def describe_allowed(info: FieldInfo) -> str:
    """What a setting accepts, in words that follow "must be"."""
    automatic = ", or auto" if info.default is None else ""
    if options := string_choices(info):
        return f"one of {', '.join(options)}{automatic}"
    limits = {key: f"{value:,.10g}" for key, value in numeric_bounds(info).items()}
    if limits.keys() == {"ge", "le"}:
        span = f"from {limits['ge']} to {limits['le']}"
    else:
        span = " and ".join(f"{_LIMIT_WORDS[key]} {value}" for key, value in limits.items())
    number = "a whole number" if is_integer(info) else "a number"
    return f"{number} {span}".strip() + automatic
