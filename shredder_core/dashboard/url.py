"""Reading and writing a page's URL parameters."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from shredder_core.errors import ShredderError, quoted
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.request import check_suits
from shredder_core.spec.scenario import DEFAULT_SCENARIO, Scenario

Value = TypeVar("Value")


def as_parameters(values: Mapping[str, object]) -> dict[str, str]:
    chosen = {name: value for name, value in values.items() if value is not None}
    return {name: str(value).removesuffix(".0" * isinstance(value, float)) for name, value in chosen.items()}


class UrlReader:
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
            check_suits(METHODS.find(name), scenario)
            return METHODS[name]

        return self("method", suitable, METHODS[fallback])


def one_of(options: list[str], value: str) -> str:
    if value not in options:
        raise ShredderError(f"{quoted(value)} is not one of: {', '.join(options)}.")
    return value
