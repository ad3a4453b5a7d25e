"""The timing and the scan that the Cut page shows, and the cut that they recommend."""

from dataclasses import dataclass, replace
from functools import cached_property

from shredder_core.analysis.cut_cost import CutCost
from shredder_core.analysis.partition import Partition, partition
from shredder_core.analysis.scan import cuts_to_scan
from shredder_core.dashboard.cut_url import CutState
from shredder_core.dashboard.explore_url import ExploreState
from shredder_core.runs import gallery
from shredder_core.runs.queue import Job
from shredder_core.runs.results import result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import timing_task
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Cut
from shredder_core.spec.timing import Timing


@dataclass(frozen=True)
class CutRuns:
    """The jobs behind the Cut page, at one moment."""

    state: CutState
    timing_job: Job | None
    scanned: dict[str, Report]
    """The scan's runs, finished or not, by the name of their cut."""

    @classmethod
    def load(cls, store: Store, state: CutState) -> "CutRuns":
        """Read the jobs as they are now."""
        ids = {request.id for request in state.scan_requests(state.scenario.natural_cuts)}
        scanned = {run.cut: run for run in store.find_all(ids).values()}
        return cls(state, store.queue.find(timing_task(state.scenario).id), scanned)

    @cached_property
    def shown(self) -> dict[str, Report]:
        """The scan that the page draws: the store's or, until that has been asked for, the gallery's."""
        recording = gallery.recording_of(self.state.scenario)
        requests = self.state.scan_requests(cuts_to_scan(self.state.scenario))
        recorded = recording.find_all(requests) if recording else []
        if not (recorded and gallery.stands_in(requests, list(self.scanned.values()))):
            return self.scanned
        return {run.cut: run for run in recorded}

    @property
    def is_timed_here(self) -> bool:
        """Whether the layers have been timed on this machine."""
        return self.timing_job is not None and self.timing_job.status == "finished"

    @property
    def timing(self) -> Timing | None:
        """The layers' times on this machine or, until those are known, on the one that recorded the gallery."""
        if self.timing_job and self.is_timed_here:
            return Timing.model_validate_json(result_of(self.timing_job))
        recording = gallery.recording_of(self.state.scenario)
        return recording.index.timing if recording else None

    @cached_property
    def costs(self) -> Partition | None:
        """Each cut's latency and leak, with the advice that follows. None until there is a timing."""
        if (timing := self.timing) is None:
            return None
        return partition(
            self.state.scenario,
            timing,
            self.state.link,
            edge_slowdown=self.state.edge_slowdown,
            precision=self.state.precision,
            scanned=self.shown,
            limits=self.state.limits,
        )

    @property
    def recommended_run(self) -> Report | None:
        """The scan's run at the recommended cut, if there is such a cut and that run has finished."""
        cuts = self.costs.cuts if self.costs else []
        runs = (self.shown.get(cost.name) for cost in cuts if cost.recommended)
        return next((run for run in runs if run and run.status == "finished"), None)

    @property
    def selected_cut(self) -> Cut:
        """The cut that was clicked, or else the recommended one, or else the scenario's default."""
        cuts = self.costs.cuts if self.costs else []
        recommended = next((cost.name for cost in cuts if cost.recommended), None)
        return self.state.cut or self.state.scenario.cut(recommended)

    @property
    def measured_cuts(self) -> list[CutCost]:
        """The cuts whose leak the scan has measured."""
        cuts = self.costs.cuts if self.costs else []
        return [cost for cost in cuts if cost.leak is not None]

    @property
    def doubtful_cuts(self) -> list[str]:
        """The names of the measured cuts where the budget was missed, or the data is too small to tell."""
        runs = [self.shown[cost.name] for cost in self.measured_cuts]
        return [run.cut for run in runs if run.budget and not (run.budget.met and run.budget.conclusive)]

    @property
    def active(self) -> list[Report]:
        """The scan's queued and running runs."""
        return [run for run in self.scanned.values() if run.active]

    @property
    def failed(self) -> list[Report]:
        """The scan's runs that failed or were interrupted."""
        return [run for run in self.scanned.values() if run.status in ("failed", "interrupted")]

    @property
    def missing(self) -> list[Request]:
        """The runs that the Scan button starts: those not yet finished, at the usual cuts and the selected one."""
        finished = {run.id for run in self.scanned.values() if run.status == "finished"}
        requests = self.state.scan_requests([*cuts_to_scan(self.state.scenario), self.selected_cut])
        return [request for request in requests if request.id not in finished]

    @property
    def explore_state(self) -> ExploreState:
        """Explore's state for the selected cut. If the scan has a run there, it is that run."""
        state = self.state
        cut = self.selected_cut
        explore = ExploreState(
            state.scenario, cut, state.method, budget=state.budget, precision=state.precision, efforts=state.efforts
        )
        if cut.name in self.shown:
            return replace(explore, settings=self.shown[cut.name].request.changed_settings)
        return explore

    @property
    def may_change(self) -> bool:
        """Whether the timing or a run of the scan has yet to end."""
        return bool(self.active) or (self.timing_job is not None and self.timing_job.active)

    @property
    def statuses(self) -> dict[str, str]:
        """Each job's status, by its id."""
        return {job.id: job.status for job in (self.timing_job, *self.scanned.values()) if job}
