"""Explore's state, as the URL holds it. Whatever cannot be used is named, and the rest is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from shredder_core.dashboard.url import UrlReader, as_parameters
from shredder_core.errors import ShredderError
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import DEFAULT_METHOD, METHODS, RESERVED_NAMES, Method
from shredder_core.spec.precision import Precision, check_precision
from shredder_core.spec.request import Request, check_budget, check_seed, check_settings, make_request, setting_name
from shredder_core.spec.scenario import Cut, Scenario


@dataclass(frozen=True)
class ExploreState:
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
    def of(cls, request: Request) -> "ExploreState":
        scenario = find_scenario(request.scenario)
        cut, method = scenario.cut(request.cut), METHODS.find(request.method)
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

    def with_scenario(self, scenario: Scenario) -> "ExploreState":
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

    def with_method(self, method: Method) -> "ExploreState":
        return replace(self, method=method, settings={})


def parse(parameters: Mapping[str, str]) -> tuple[ExploreState, list[str]]:
    read = UrlReader(parameters)
    scenario = read.scenario()
    cut, method = read("cut", scenario.cut, scenario.cut()), read.method(scenario, DEFAULT_METHOD)
    settings: dict[str, Any] = {}
    for given in (name for name in parameters if name not in RESERVED_NAMES):
        settings |= read(given, partial(_setting, method, given), settings)
    budget, seed = read("budget", check_budget, None), read("seed", check_seed, 0)
    precision: Precision = read("precision", check_precision, "float32")
    choice = ExploreState(scenario, cut, method, settings, budget, seed, precision, parameters.get("plain") == "1")
    if choice.refusal:
        return replace(choice, settings={}), [
            *read.complaints,
            f"The address's settings were ignored. {choice.refusal}",
        ]
    return choice, read.complaints


def _setting(method: Method, given: str, value: str) -> dict[str, Any]:
    name = setting_name(method, given)
    return {name: check_settings(method, {name: value})[name]}
