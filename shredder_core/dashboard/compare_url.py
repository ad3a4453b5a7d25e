"""The Compare page's state, as the URL holds it."""

from collections.abc import Mapping
from dataclasses import dataclass

from shredder_core.analysis import comparison
from shredder_core.dashboard.efforts import Efforts
from shredder_core.dashboard.url import Parsed, UrlReader, as_parameters, find_suitable_method
from shredder_core.spec.request import Request, check_budget, suitable_methods
from shredder_core.spec.scenario import Cut, Scenario

MAX_SEEDS = 5
SWEEPS = {"table": "None: the table only", "short": "4 settings each", "full": "8 settings each"}
"""How much of each defence's sweep is run: the URL's word for it, and the page's."""


@dataclass(frozen=True)
class CompareState:
    """What Compare's controls are set to."""

    scenario: Scenario
    cut: Cut
    methods: list[str]
    """The defences' names. The undefended baseline is always compared too, and is not among them."""
    budget: float
    seeds: int
    sweeps: str
    """A key of `SWEEPS`."""
    against: str
    """The key in `comparison.MEASURES` of the leak that the chart shows."""
    efforts: Efforts

    @property
    def budget_requests(self) -> list[Request]:
        """The runs of the table: the baseline, and each defence tuned to the budget."""
        return comparison.budget_requests(
            self.scenario,
            cut=self.cut.name,
            methods=["none", *self.methods],
            budget=self.budget,
            seeds=self.seeds,
            effort=self.efforts.learning,
            audit_effort=self.efforts.audit,
        )

    @property
    def requests(self) -> list[Request]:
        """All the runs that the Compare button asks for."""
        if self.sweeps == "table":
            return self.budget_requests
        return self.budget_requests + self.sweep_requests(every_value=self.sweeps == "full")

    def sweep_requests(self, *, every_value: bool) -> list[Request]:
        """Return the runs of the chart's lines, at every stop of each knob or at every other one."""
        return comparison.frontier_requests(
            self.scenario,
            self.cut.name,
            self.methods,
            self.seeds,
            every_value=every_value,
            effort=self.efforts.learning,
            audit_effort=self.efforts.audit,
        )

    def parameters(self, **changes: object) -> dict[str, str]:
        """Return this state's URL parameters, with some changed. A change to None restores the default."""
        values = {
            "scenario": self.scenario.name,
            "cut": self.cut.name,
            "methods": ",".join(self.methods),
            "budget": self.budget,
            "seeds": self.seeds,
            "sweeps": self.sweeps,
            "against": self.against,
            **self.efforts.parameters(),
        }
        return as_parameters(values | changes)

    def parameters_for(self, scenario: Scenario) -> dict[str, str]:
        """Return the URL parameters of this state on a scenario, without the choices that do not carry over to it."""
        if scenario.name == self.scenario.name:
            return self.parameters()
        suitable = {method.name for method in suitable_methods(scenario)}
        return self.parameters(
            scenario=scenario.name,
            cut=None,
            methods=",".join(name for name in self.methods if name in suitable) or None,
            against=self.against if self.against in comparison.measures_for(scenario) else None,
        )


def parse(parameters: Mapping[str, str]) -> Parsed[CompareState]:
    """Read the state from URL parameters."""
    url = UrlReader(parameters)
    scenario = url.scenario()
    measures = comparison.measures_for(scenario)
    state = CompareState(
        scenario=scenario,
        cut=url.read("cut", scenario.cut, scenario.cut()),
        methods=url.read("methods", lambda text: _parse_methods(text, scenario), comparison.first_methods(scenario)),
        budget=url.read("budget", check_budget, None) or comparison.DEFAULT_BUDGET,
        seeds=url.option("seeds", range(1, MAX_SEEDS + 1), 1),
        sweeps=url.option("sweeps", list(SWEEPS), "short"),
        against=url.option("against", measures, measures[0]),
        efforts=Efforts.read(url),
    )
    return Parsed(state, url.warnings)


def _parse_methods(text: str, scenario: Scenario) -> list[str]:
    """Return the names in a comma-separated list, each once, without the baseline."""
    methods = [find_suitable_method(name, scenario) for name in dict.fromkeys(text.split(",")) if name]
    return [method.name for method in methods if method.name != "none"]
