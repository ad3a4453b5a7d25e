"""Explore's state, as the URL holds it. Whatever cannot be used is named, and the rest is kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from shredder_core.errors import ShredderError, quoted
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import DEFAULT_METHOD, METHODS, Method, find_method
from shredder_core.spec.request import (
    Precision,
    Request,
    check_budget,
    check_precision,
    check_seed,
    check_settings,
    check_suits,
    make_request,
    setting_name,
)
from shredder_core.spec.scenario import DEFAULT_SCENARIO, Cut, Scenario

Value = TypeVar("Value")
_NOT_SETTINGS = {"scenario", "cut", "method", "budget", "seed", "precision", "plain", "run", "embed", "embed_options"}


@dataclass(frozen=True)
class Choice:
    scenario: Scenario
    cut: Cut
    method: Method
    settings: dict[str, Any] = field(default_factory=dict)
    """Only those that were chosen."""
    budget: float | None = None
    seed: int = 0
    precision: Precision = "float32"
    plain: bool = False
    """Is plain cross-entropy training shown beside the run?"""

    @classmethod
    def of(cls, request: Request) -> "Choice":
        scenario = find_scenario(request.scenario)
        cut, method = scenario.cut(request.cut), find_method(request.method)
        return cls(scenario, cut, method, request.changed_settings, request.budget, request.seed, request.precision)

    @property
    def fixed_settings(self) -> dict[str, Any]:
        """The settings other than the knob."""
        knob = self.method.knob and self.method.knob.name
        return {name: value for name, value in self.settings.items() if name != knob}

    @property
    def request(self) -> Request:
        settings = self.settings if self.budget is None else self.fixed_settings
        return make_request(
            self.scenario,
            cut=self.cut.name,
            method=self.method.name,
            settings=settings,
            budget=self.budget,
            seed=self.seed,
            precision=self.precision,
        )

    @property
    def plain_request(self) -> Request | None:
        if not (self.plain and self.method.plain):
            return None
        return replace(self, settings=self.settings | dict(self.method.plain), budget=None).request

    def parameters(self) -> dict[str, str]:
        values = {"scenario": self.scenario.name, "cut": self.cut.name, "method": self.method.name} | self.settings
        values |= {"budget": self.budget, "seed": self.seed or None, "plain": 1 if self.plain else None}
        return as_parameters(values | {"precision": None if self.precision == "float32" else self.precision})

    def with_scenario(self, scenario: Scenario) -> "Choice":
        """The same choice on another network, as far as it makes sense there."""
        names = [cut.name for cut in scenario.natural_cuts]
        same_network = scenario.architecture == self.scenario.architecture and self.cut.name in names
        moved = replace(self, scenario=scenario, cut=scenario.cut(self.cut.name if same_network else None))
        options = moved, moved.with_method(self.method), moved.with_method(METHODS[DEFAULT_METHOD])
        return next(option for option in options if not option.refusal)

    @property
    def refusal(self) -> str | None:
        try:
            _ = self.request
        except ShredderError as error:
            return str(error)
        return None

    def with_method(self, method: Method) -> "Choice":
        return replace(self, method=method, settings={})


def as_parameters(values: Mapping[str, object]) -> dict[str, str]:
    chosen = {name: value for name, value in values.items() if value is not None}
    return {name: str(value).removesuffix(".0" * isinstance(value, float)) for name, value in chosen.items()}


class Reader:
    """Reads a URL's parameters, with a complaint for each that it has to leave out."""

    def __init__(self, parameters: Mapping[str, str]) -> None:
        self._parameters = parameters
        self.complaints: list[str] = []

    def __call__(self, name: str, check: Callable[[str], Value], fallback: Value) -> Value:
        try:
            return check(self._parameters[name]) if name in self._parameters else fallback
        except ShredderError as error:
            self.complaints.append(f"Part of the address was ignored. {error}")
            return fallback

    def scenario(self) -> Scenario:
        return self("scenario", find_scenario, find_scenario(DEFAULT_SCENARIO))

    def method(self, scenario: Scenario, fallback: str) -> Method:
        def suitable(name: str) -> Method:
            check_suits(find_method(name), scenario)
            return METHODS[name]

        return self("method", suitable, METHODS[fallback])


def parse(parameters: Mapping[str, str]) -> tuple[Choice, list[str]]:
    read = Reader(parameters)
    scenario = read.scenario()
    cut, method = read("cut", scenario.cut, scenario.cut()), read.method(scenario, DEFAULT_METHOD)
    settings: dict[str, Any] = {}
    for given in (name for name in parameters if name not in _NOT_SETTINGS):
        settings |= read(given, partial(_setting, method, given), settings)
    budget, seed = read("budget", check_budget, None), read("seed", check_seed, 0)
    precision: Precision = read("precision", check_precision, "float32")
    choice = Choice(scenario, cut, method, settings, budget, seed, precision, parameters.get("plain") == "1")
    if choice.refusal:
        return replace(choice, settings={}), [
            *read.complaints,
            f"The address's settings were ignored. {choice.refusal}",
        ]
    return choice, read.complaints


def _setting(method: Method, given: str, value: str) -> dict[str, Any]:
    name = setting_name(method, given)
    return {name: check_settings(method, {name: value})[name]}


def one_of(options: list[str], value: str) -> str:
    if value not in options:
        raise ShredderError(f"{quoted(value)} is not one of: {', '.join(options)}.")
    return value
