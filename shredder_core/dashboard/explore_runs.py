"""The runs that the Explore page shows, and what it offers to run next."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shredder_core.analysis.comparison import DEFAULT_BUDGET
from shredder_core.dashboard.explore_url import ExploreState, parse
from shredder_core.dashboard.url import Parsed, ignored_warning
from shredder_core.errors import ShredderError
from shredder_core.runs import gallery
from shredder_core.runs.queue import Job
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import AUDIT
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request

MAX_RUNS_AT_CUT = 100
"""More points than this would only blot the chart."""
MIN_SUGGESTED_BUDGET = 0.5


@dataclass(frozen=True)
class Detached:
    """A stored run that no setting of the controls asks for any more, so that it cannot be changed or rerun."""

    report: Report
    reason: str
    restorable: bool = False
    """Whether its scenario and its defence are as they were, so that it can still be tried, exported and attacked."""


@dataclass(frozen=True)
class ExploreRuns:
    """The run on show, among the others of its scenario and cut."""

    state: ExploreState
    detached: Detached | None
    shown_id: str
    """The id of the run on show: the detached one, or else the one that the controls ask for."""
    at_cut: dict[str, Report]
    """The newest stored runs of the same scenario and cut, and any that the controls ask for, by id."""
    audits: list[Job]
    """The jobs that attack the run on show harder, the newest first."""

    @classmethod
    def load(cls, store: Store, state: ExploreState, detached: Detached | None = None) -> "ExploreRuns":
        """Read the runs as they are now."""
        request = detached.report.request if detached else state.request
        shown_id = detached.report.id if detached else request.id
        # These are read first. If one ends in between, it is still taken to be active, and the page is drawn again.
        audits = store.queue.follow_ups(shown_id, AUDIT)
        newest = store.search(RunQuery(request.scenario, request.fingerprint, request.cut), limit=MAX_RUNS_AT_CUT)
        at_cut = {run.id: run for run in newest}
        asked = [] if detached else [*state.requests, *state.curve_requests]
        at_cut |= store.find_all([shown_id, *(request.id for request in asked)])
        return cls(state, detached, shown_id, at_cut, audits)

    @property
    def report(self) -> Report | None:
        """The run on show, if it has been asked for."""
        return self.at_cut.get(self.shown_id)

    @property
    def recorded(self) -> Report | None:
        """The gallery's recording of what the controls ask for, unless the store has that run or is making it."""
        if self.detached or (self.report and (self.report.active or self.report.status == "finished")):
            return None
        recording = gallery.recording_of(self.state.scenario)
        return recording.find(self.state.request) if recording else None

    @property
    def shown(self) -> Report | None:
        """What the panels draw: the recording, or else the store's run."""
        return self.recorded or self.report

    @property
    def shown_plain(self) -> Report | None:
        """The run with plain cross-entropy to draw beside `shown`. Beside a recording, it may be recorded too."""
        request = self.state.plain_request
        if self.plain_report is None and self.recorded and request:
            return gallery.source_of(self.recorded).find(request)
        return self.plain_report

    @property
    def curve(self) -> list[Report]:
        """The points of the trade-off: the finished runs, and recorded ones in place of those not yet made."""
        recording = None if self.detached else gallery.recording_of(self.state.scenario)
        if recording is None:
            return self.finished
        finished_ids = {run.id for run in self.finished}
        requests = {request.id: request for request in (self.state.request, *self.state.curve_requests)}
        unmade = [request for run_id, request in requests.items() if run_id not in finished_ids]
        return self.finished + recording.find_all(unmade)

    @property
    def recorded_at_cut(self) -> list[Report]:
        """One recorded run of each defence at this cut, within a budget if there is such a run."""
        recording = gallery.recording_of(self.state.scenario)
        at_cut = [run for run in recording.reports if run.cut == self.state.cut.name] if recording else []
        return list({run.method: run for run in sorted(at_cut, key=lambda run: run.budget is not None)}.values())

    @property
    def active_runs(self) -> list[Report]:
        """The run on show and its companion with plain cross-entropy, as far as they have yet to end."""
        return [run for run in (self.report, self.plain_report) if run and run.active]

    @property
    def restorable(self) -> bool:
        """Whether the controls' scenario and defence are those of the run on show."""
        return self.detached is None or self.detached.restorable

    @property
    def at_other_efforts(self) -> list[Report]:
        """The finished runs that differ from what the controls ask for only in their efforts, the newest first."""
        efforts = {"effort", "audit_effort"}
        asked = self.state.request.model_dump(exclude=efforts)
        others = [run for run in self.finished if run.id != self.shown_id]
        return [run for run in others if run.request.model_dump(exclude=efforts) == asked]

    @property
    def plain_report(self) -> Report | None:
        """The run with plain cross-entropy that is shown beside it, if there is one."""
        plain_request = None if self.detached else self.state.plain_request
        return self.at_cut.get(plain_request.id) if plain_request else None

    @property
    def finished(self) -> list[Report]:
        """The finished runs at this cut, which are the points of the curve."""
        return [run for run in self.at_cut.values() if run.status == "finished"]

    @property
    def under_way(self) -> bool:
        """Whether the Run button has nothing to add, because its runs are all there and one has yet to end."""
        runs = [self.at_cut[request.id] for request in self.state.requests if request.id in self.at_cut]
        return len(runs) == len(self.state.requests) and any(run.active for run in runs)

    @property
    def filling_curve(self) -> list[Report]:
        """The curve's queued and running runs, apart from the one on show."""
        ids = {request.id for request in self.state.curve_requests} - {self.shown_id}
        return [run for run in self.at_cut.values() if run.id in ids and run.active]

    @property
    def missing_from_curve(self) -> list[Request]:
        """The curve's runs that are neither finished nor under way."""
        covered = {run.id for run in self.at_cut.values() if run.active or run.status == "finished"}
        return [request for request in self.state.curve_requests if request.id not in covered]

    @property
    def may_change(self) -> bool:
        """Whether a run at this cut, or a harder audit or a plug-in attack on the run on show, has yet to end."""
        attacks = self.report.attacks if self.report else []
        return any(job.active for jobs in (self.at_cut.values(), self.audits, attacks) for job in jobs)

    @property
    def milestones(self) -> dict[str, object]:
        """Changes when the page is worth drawing again: a new figure of the run on show, or the end of a job."""
        runs = {run.id: run.measured if run.id == self.shown_id else run.active for run in self.at_cut.values()}
        return runs | {job.id: job.active for job in self.audits}

    @property
    def suggested_bottleneck(self) -> ExploreState | None:
        """A bottleneck at the same cost in accuracy, if the run on show leaves the private label exposed."""
        report = self.shown
        if self.detached or report is None or report.status != "finished":
            return None
        if report.method in ("bottleneck", "none") or report.private.status != "exposed":
            return None
        points_lost = round(100 * (report.accuracy.loss or 0), 1)
        # The gallery has the bottleneck only at the comparison's budget.
        same_cost = max(MIN_SUGGESTED_BUDGET, points_lost) if self.recorded is None else DEFAULT_BUDGET
        budget = self.state.budget or same_cost
        return replace(self.state.with_method(METHODS["bottleneck"]), budget=budget)

    def parameters(self) -> dict[str, str]:
        """Return the URL parameters that lead back to this view."""
        return {"run": self.shown_id} if self.detached else self.state.parameters()


def open_url(store: Store, parameters: Mapping[str, str]) -> Parsed[ExploreRuns]:
    """Load what a URL asks for. Its parameter `run` names a stored run, and sets the controls to match it."""
    state, warnings = parse(parameters)
    if "run" not in parameters:
        return Parsed(ExploreRuns.load(store, state), warnings)
    try:
        if gallery.is_recorded(parameters["run"]):
            return Parsed(ExploreRuns.load(store, _asking_for_recorded(parameters["run"], state)), warnings)
        report = store.report(parameters["run"])
    except ShredderError as error:
        return Parsed(ExploreRuns.load(store, state), [*warnings, ignored_warning(error)])

    try:
        matching = replace(ExploreState.from_request(report.request), plain=state.plain)
        is_same_run = matching.request.id == report.id
    except ShredderError as error:
        return Parsed(ExploreRuns.load(store, state, Detached(report, _why_gone(report.request, error))), warnings)
    detached = None if is_same_run else _detach_changed(report, matching.request)
    return Parsed(ExploreRuns.load(store, matching, detached), warnings)


def _asking_for_recorded(run_id: str, state: ExploreState) -> ExploreState:
    """Return the state that shows a recorded run. The efforts stay as they are, since they are for the next Run."""
    recorded = ExploreState.from_request(gallery.recorded_report(run_id).request)
    return replace(recorded, efforts=state.efforts, plain=state.plain)


def _why_gone(request: Request, error: ShredderError) -> str:
    """Explain a run whose scenario or defence cannot be found."""
    if request.plugin and request.method not in METHODS:
        return str(error)
    return "It came from live Python objects, or its scenario or its defence has changed or is gone."


def _detach_changed(report: Report, current: Request) -> Detached:
    """Explain a run whose scenario, defence and settings ask for a different run today."""
    if report.request.fingerprint != current.fingerprint:
        return Detached(report, "Its scenario has changed since it was made.")
    if report.request.origin != current.origin:
        return Detached(report, "The code of its plug-in has changed since it was made.")
    return Detached(report, "It was made by another version of Shredder.", restorable=True)
