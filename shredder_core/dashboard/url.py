"""Reading and writing a page's URL parameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from shredder_core.errors import ShredderError, quoted
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.request import check_suits
from shredder_core.spec.scenario import DEFAULT_SCENARIO, Scenario

State = TypeVar("State")
Value = TypeVar("Value")


class Parsed(NamedTuple, Generic[State]):
    """A page's state, and a warning for each part of the URL that could not be used."""

    state: State
    warnings: list[str]


class UrlReader:
    """Reads a URL's parameters. One that is not valid gets its default, and adds to `warnings`."""

    def __init__(self, parameters: Mapping[str, str]) -> None:
        self._parameters = parameters
        self.warnings: list[str] = []

    def read(self, name: str, convert: Callable[[str], Value], default: Value) -> Value:
        """Return a parameter's value. `convert` makes it from the text, or raises `ShredderError`."""
        if name not in self._parameters:
            return default
        try:
            return convert(self._parameters[name])
        except ShredderError as error:
            self.warnings.append(ignored_warning(error))
            return default

    def option(self, name: str, options: Sequence[Value], default: Value) -> Value:
        """Return the one of `options` that a parameter spells."""
        by_text = {str(option): option for option in options}

        def find(text: str) -> Value:
            if text not in by_text:
                raise ShredderError(f"{quoted(text)} is not one of: {', '.join(by_text)}.")
            return by_text[text]

        return self.read(name, find, default)

    def scenario(self) -> Scenario:
        """Return the scenario that the parameter `scenario` names."""
        return self.read("scenario", find_scenario, find_scenario(DEFAULT_SCENARIO))

    def method(self, scenario: Scenario, default: str) -> Method:
        """Return the defence that the parameter `method` names, provided that it suits the scenario."""
        return self.read("method", lambda name: find_suitable_method(name, scenario), METHODS[default])


def find_suitable_method(name: str, scenario: Scenario) -> Method:
    """Return the defence of this name, or raise `ShredderError` if the scenario lacks what it needs."""
    method = METHODS.find(name)
    check_suits(method, scenario)
    return method


def ignored_warning(error: ShredderError) -> str:
    """Return the warning for a parameter that raised this error."""
    return f"Part of the address was ignored. {error.for_page}"


def as_parameters(values: Mapping[str, object]) -> dict[str, str]:
    """Return values as URL parameters. None is left out, and 2.0 is written as 2."""
    return {name: _as_text(value) for name, value in values.items() if value is not None}


def _as_text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
