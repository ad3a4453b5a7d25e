"""The runs that the Try it page offers, and the one that its URL selects."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from shredder_core.dashboard.url import Parsed, UrlReader
from shredder_core.runs import gallery
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import Store
from shredder_core.spec.effort import default_effort
from shredder_core.spec.methods import DEFAULT_METHOD, METHODS
from shredder_core.spec.report import ACTIVE, Report
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import Scenario

MAX_LISTED_RUNS = 50
"""The list has only so many of the newest runs. A URL can still name any other."""


@dataclass(frozen=True)
class TryItRuns:
    """A scenario's runs, at one moment."""

    scenario: Scenario
    finished: list[Report]
    """The newest first and then the gallery's. Undefended runs, then those whose plug-in is gone, come last."""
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
    named = url.read("run", partial(_find_run, store), None)
    scenario = UrlReader({"scenario": named.scenario}).scenario() if named else url.scenario()
    finished = store.search(RunQuery(scenario.name, scenario.fingerprint, status="finished"), limit=MAX_LISTED_RUNS)
    if recording := gallery.recording_of(scenario):
        finished = [*finished, *_recorded_runs(recording)]
    if named and not _can_be_tried(named, scenario, finished):
        reason = (
            "only its samples were recorded" if gallery.is_recorded(named.id) else "its network is no longer on hand"
        )
        url.warnings.append(f"Run {named.id} cannot be tried, because {reason}.")
        named = None
    if named and all(run.id != named.id for run in finished):
        finished = [*finished, named]
    finished = sorted(finished, key=lambda run: (run.method not in METHODS, run.method == "none"))
    selected = named or next(iter(finished), None)
    return Parsed(TryItRuns(scenario, finished, unfinished_runs(store, scenario), selected), url.warnings)


def unfinished_runs(store: Store, scenario: Scenario) -> list[Report]:
    """Return the scenario's runs that are under way, and its default run if that has stopped."""
    runs = {
        run.id: run
        for status in ACTIVE
        for run in store.search(RunQuery(scenario.name, scenario.fingerprint, status=status), limit=MAX_LISTED_RUNS)
    }
    runs |= store.find_all([make_request(scenario).id])
    return [run for run in runs.values() if run.status != "finished"]


def _find_run(store: Store, run_id: str) -> Report:
    return gallery.recorded_report(run_id) if gallery.is_recorded(run_id) else store.finished(run_id)


def _recorded_runs(recording: gallery.Recording) -> list[Report]:
    """Return the gallery's runs that can take new inputs, with the default defence first."""
    return sorted(recording.restorable, key=lambda run: run.method != DEFAULT_METHOD)


def _can_be_tried(run: Report, scenario: Scenario, listed: Sequence[Report]) -> bool:
    if gallery.is_recorded(run.id):
        return any(run.id == other.id for other in listed)
    return run.scenario == scenario.name and run.request.fingerprint == scenario.fingerprint


def _describe(report: Report) -> str:
    seed = f"seed {report.seed}" if report.seed else ""
    audit = "" if report.effort == default_effort() else f"{report.effort or 'older'} audit"
    label = ", ".join(filter(None, [report.method_info.title, report.setting, report.cut, seed, audit]))
    return f"Recorded: {label}" if gallery.is_recorded(report.id) else label
