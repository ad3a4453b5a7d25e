"""The runs that the Try it page offers, and the one that its URL selects."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from shredder_core.dashboard.url import Parsed, UrlReader
from shredder_core.runs.store import Store
from shredder_core.spec.effort import default_effort
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario


@dataclass(frozen=True)
class TryItRuns:
    """A scenario's runs, at one moment."""

    scenario: Scenario
    finished: list[Report]
    """The newest first, except that undefended runs, then those whose plug-in is gone, come last."""
    unfinished: list[Report]
    selected: Report | None
    """The run that the URL names, or else the first. None if there is no finished run."""

    @property
    def labels(self) -> dict[str, str]:
        """A label for each finished run, by its id. Labels that would be the same include the id."""
        labels = {run.id: _describe(run) for run in self.finished}
        counts = Counter(labels.values())
        return {run_id: f"{label} ({run_id})" if counts[label] > 1 else label for run_id, label in labels.items()}


def open_url(store: Store, parameters: Mapping[str, str]) -> Parsed[TryItRuns]:
    """Load what a URL asks for: the run in its parameter `run`, or else the scenario in `scenario`."""
    url = UrlReader(parameters)
    named = url.read("run", store.finished, None)
    scenario = UrlReader({"scenario": named.scenario}).scenario() if named else url.scenario()
    runs = scenario_runs(store, scenario)
    unfinished = [run for run in runs if run.status != "finished"]
    finished = [run for run in runs if run.status == "finished"]
    finished.sort(key=lambda run: (run.method not in METHODS, run.method == "none"))

    selected = finished[0] if finished else None
    if named and any(run.id == named.id for run in finished):
        selected = named
    elif named:
        url.warnings.append(f"Run {named.id} cannot be tried, because its network is no longer on hand.")
    return Parsed(TryItRuns(scenario, finished, unfinished, selected), url.warnings)


def scenario_runs(store: Store, scenario: Scenario) -> list[Report]:
    """Return every run of the scenario as it is now, the newest first."""
    runs = (run for run in store.reports() if run.scenario == scenario.name)
    return [run for run in runs if run.request.fingerprint == scenario.fingerprint]


def _describe(report: Report) -> str:
    seed = f"seed {report.seed}" if report.seed else ""
    audit = "" if report.effort == default_effort() else f"{report.effort or 'older'} audit"
    return ", ".join(filter(None, [report.method_info.title, report.setting, report.cut, seed, audit]))
