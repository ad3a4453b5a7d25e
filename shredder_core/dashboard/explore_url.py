"""The Explore page's state, as the URL holds it. Each of the defence's settings is a parameter of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from shredder_core.dashboard import efforts
from shredder_core.dashboard.efforts import Efforts
from shredder_core.dashboard.url import Parsed, UrlReader, as_parameters
from shredder_core.errors import ShredderError
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import METHODS, RESERVED_NAMES, Method
from shredder_core.spec.precision import Precision, check_precision
from shredder_core.spec.request import (
    Request,
    check_budget,
    check_seed,
    check_settings,
    first_method,
    make_request,
    setting_name,
    sweep_requests,
)
from shredder_core.spec.scenario import Cut, Scenario


@dataclass(frozen=True)
class ExploreState:
    """What Explore's controls are set to."""

    scenario: Scenario
    cut: Cut
    method: Method
    settings: dict[str, Any] = field(default_factory=dict)
    """Only the settings that the user has set. The others have their defaults."""
    budget: float | None = None
    seed: int = 0
    precision: Precision = "float32"
    efforts: Efforts = field(default_factory=Efforts)
    plain: bool = False
    """Whether training with plain cross-entropy is shown beside the run."""

    @classmethod
    def from_request(cls, request: Request) -> "ExploreState":
        """Return the state that asks for a request. Raises `ShredderError` if its scenario or defence is gone."""
        scenario = find_scenario(request.scenario)
        return cls(
            scenario=scenario,
            cut=scenario.cut(request.cut),
            method=METHODS.find_for_stored_run(request.method, request.origin),
            settings=request.changed_settings,
            budget=request.budget,
            seed=request.seed,
            precision=request.precision,
            efforts=Efforts.from_request(request),
        )

    @property
    def request(self) -> Request:
        """The run that the controls ask for."""
        return make_request(
            self.scenario,
            cut=self.cut.name,
            method=self.method.name,
            settings=self.settings if self.budget is None else self._settings_without_knob,
            budget=self.budget,
            seed=self.seed,
            precision=self.precision,
            effort=self.efforts.learning,
            audit_effort=self.efforts.audit,
        )

    @property
    def plain_request(self) -> Request | None:
        """The same run with only cross-entropy in its loss, if that is asked for and the defence offers it."""
        if not (self.plain and self.method.plain):
            return None
        return replace(self, settings=self.settings | dict(self.method.plain), budget=None).request

    @property
    def requests(self) -> list[Request]:
        """The runs that the Run button starts."""
        return [request for request in (self.request, self.plain_request) if request]

    @property
    def curve_requests(self) -> list[Request]:
        """The same run at each stop of the knob's slider."""
        return sweep_requests(
            self.scenario,
            cuts=[self.cut.name],
            methods=[self.method.name],
            settings=self._settings_without_knob,
            seeds=[self.seed],
            precision=self.precision,
            effort=self.efforts.learning,
            audit_effort=self.efforts.audit,
        )

    @property
    def error(self) -> str | None:
        """Why no request can be made from this state, or None if one can."""
        try:
            _ = self.request
        except ShredderError as error:
            return error.for_page
        return None

    def parameters(self) -> dict[str, str]:
        """Return the URL parameters from which `parse` gives this state back."""
        return as_parameters(
            {
                "scenario": self.scenario.name,
                "cut": self.cut.name,
                "method": self.method.name,
                **self.settings,
                "budget": self.budget,
                "seed": self.seed or None,
                "plain": 1 if self.plain else None,
                "precision": None if self.precision == "float32" else self.precision,
                **self.efforts.parameters(_effort_parameters(self.method)),
            }
        )

    def with_scenario(self, scenario: Scenario) -> "ExploreState":
        """Move to another scenario, keeping the cut, the defence and its settings where they suit it."""
        has_cut = any(cut.name == self.cut.name for cut in scenario.natural_cuts)
        keeps_cut = has_cut and scenario.architecture == self.scenario.architecture
        moved = replace(self, scenario=scenario, cut=scenario.cut(self.cut.name if keeps_cut else None))
        first = moved.with_method(METHODS[first_method(scenario)])
        # A visitor who has not chosen a defence gets the one that the new scenario starts with.
        if first.method is not self.method and self.method.name == first_method(self.scenario):
            return first
        candidates = [moved, moved.with_method(self.method), first]
        return next(candidate for candidate in candidates if not candidate.error)

    def with_cut(self, name: str) -> "ExploreState":
        """Move to the cut of this name."""
        return replace(self, cut=self.scenario.cut(name))

    def with_method(self, method: Method) -> "ExploreState":
        """Move to a defence, with its default settings."""
        return replace(self, method=method, settings={})

    def with_setting(self, name: str, value: Any) -> "ExploreState":
        """Change one setting. None puts it back to its default."""
        settings = {key: old_value for key, old_value in self.settings.items() if key != name}
        if value is not None:
            settings[name] = check_settings(self.method, {name: value})[name]
        return replace(self, settings=settings)

    @property
    def _settings_without_knob(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name != self.method.info.knob}


def parse(parameters: Mapping[str, str]) -> Parsed[ExploreState]:
    """Read the state from URL parameters. Whatever they hold, a run can be made from the result."""
    url = UrlReader(parameters)
    scenario = url.scenario()
    cut = url.read("cut", scenario.cut, scenario.cut())
    method = url.method(scenario, first_method(scenario))
    effort_parameters = _effort_parameters(method)
    settings: dict[str, Any] = {}
    for name in parameters:
        if name not in RESERVED_NAMES and name not in effort_parameters:
            settings |= url.read(name, partial(_parse_setting, method, name), settings)
    state = ExploreState(
        scenario=scenario,
        cut=cut,
        method=method,
        settings=settings,
        budget=url.read("budget", check_budget, None),
        seed=url.read("seed", check_seed, 0),
        precision=url.read("precision", check_precision, "float32"),
        efforts=Efforts.read(url, effort_parameters),
        plain=parameters.get("plain") == "1",
    )
    if state.error:
        url.warnings.append(f"The address's settings were ignored. {state.error}")
        state = replace(state, settings={})
    return Parsed(state, url.warnings)


def _effort_parameters(method: Method) -> tuple[str, str]:
    """Name the parameters that hold the efforts. If a plug-in's setting has such a name, the setting keeps it."""
    learning, audit = (f"run.{name}" if name in method.fields else name for name in efforts.PARAMETERS)
    return learning, audit


def _parse_setting(method: Method, spelling: str, text: str) -> dict[str, Any]:
    """Return one setting under the defence's own name for it."""
    name = setting_name(method, spelling)
    return {name: check_settings(method, {name: text})[name]}
