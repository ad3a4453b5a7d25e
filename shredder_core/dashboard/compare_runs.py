"""The runs that the Compare page shows, those that it still needs, and which defence they favour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shredder_core.analysis import comparison
from shredder_core.analysis.ranking import comparison_finding, kept_budget
from shredder_core.analysis.targets import WORST_FIRST, worst, worst_status
from shredder_core.dashboard.compare_url import CompareState
from shredder_core.dashboard.efforts import Efforts
from shredder_core.runs import gallery
from shredder_core.runs.queue import Job, Task
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import AUDIT, attack_tasks
from shredder_core.spec.effort import EFFORTS, Effort, harder_efforts
from shredder_core.spec.leaks import LeakStatus
from shredder_core.spec.report import AttackResult, Report
from shredder_core.spec.request import Request

_FAILED = ("failed", "interrupted")
_INSTRUCTIONS = (
    "Choose defences and press Compare. Each is tuned to the same budget on held-out rows, then faces "
    "the same attackers."
)


@dataclass(frozen=True)
class CompareRuns:
    """The stored runs behind the Compare page, at one moment. They may have any status."""

    state: CompareState
    requested: list[Report]
    """Those that the Compare button asks for."""
    at_budget: list[Report]
    """Those of the table."""
    swept: list[Report]
    """Those of the chart's lines. A run at any stop of a knob is drawn, even if this page did not ask for it."""
    missing: list[Request]
    """What the Compare button asks for that has not finished."""
    active_audits: Sequence[Job] = ()
    """The queued and running jobs that attack one of the requested runs harder."""

    @classmethod
    def load(cls, store: Store, state: CompareState) -> "CompareRuns":
        """Read the runs as they are now."""
        # These are read first. If one ends in between, it is still taken to be active, and the page is drawn again.
        audits = [job for job in store.queue.active() if job.kind == AUDIT]
        requests = state.requests
        every_stop = state.sweep_requests(every_value=True)
        by_id = store.find_all(request.id for request in (*requests, *every_stop))
        finished = {run.id for run in by_id.values() if run.status == "finished"}

        def stored(requests: Sequence[Request]) -> list[Report]:
            return [by_id[request.id] for request in requests if request.id in by_id]

        ids = {request.id for request in requests}
        return cls(
            state=state,
            requested=stored(requests),
            at_budget=stored(state.budget_requests),
            swept=stored(every_stop),
            missing=[request for request in requests if request.id not in finished],
            active_audits=[job for job in audits if job.arguments["run"] in ids],
        )

    def or_recorded(self) -> "CompareRuns":
        """Return these runs or, until the table's have been asked for, the gallery's in their place.

        The two are never mixed, so that no winner is named among runs that were attacked with different efforts.
        """
        recording = gallery.recording_of(self.state.scenario)
        if recording is None or not gallery.stands_in(self.state.budget_requests, self.at_budget):
            return self
        at_budget = recording.find_all(self.state.budget_requests)
        if not any(run.method_info.defends for run in at_budget):
            return self
        return replace(self, at_budget=at_budget, swept=recording.find_all(self.state.sweep_requests(every_value=True)))

    @property
    def active(self) -> list[Report]:
        """The queued and running runs."""
        return [run for run in self.requested if run.active]

    @property
    def failed(self) -> list[Report]:
        """The runs that failed or were interrupted."""
        return [run for run in (*self.at_budget, *self.swept) if run.status in _FAILED]

    @property
    def one_run_per_defence(self) -> list[Report]:
        """One finished run at the budget for each defence, the baseline first."""
        return [runs[0] for runs in comparison.by_method(self.at_budget).values()]

    @property
    def missing_attacks(self) -> list[Task]:
        """The plug-in attacks that finished runs have yet to face. A run that finishes later queues its own."""
        return _missing_attacks(self.requested)

    @property
    def failed_attacks(self) -> list[AttackResult]:
        """One result for each plug-in attack that failed or was interrupted on any run."""
        failed = {attack.name: attack for run in self.requested for attack in run.attacks if attack.status in _FAILED}
        return list(failed.values())

    @property
    def may_change(self) -> bool:
        """Whether a run, a harder audit or a plug-in attack has yet to end."""
        attacks = [attack for run in self.requested for attack in run.attacks]
        return any(job.active for jobs in (self.requested, self.active_audits, attacks) for job in jobs)

    @property
    def hardest_effort(self) -> Effort:
        """The highest effort at which one of the table's runs has been attacked."""
        efforts = {run.effort for run in self.at_budget if run.status == "finished"}
        return next((effort for effort in reversed(EFFORTS) if effort in efforts), EFFORTS[0])

    @property
    def less_attacked(self) -> list[Report]:
        """The table's finished runs that have not been attacked at `hardest_effort`."""
        finished = [run for run in self.at_budget if run.status == "finished"]
        return [run for run in finished if self.hardest_effort in harder_efforts(run.effort)]

    @property
    def worst_by_defence(self) -> list[tuple[str, LeakStatus | None]]:
        """The title of each defence in the table, with its worst status over its targets and seeds."""
        return [(runs[0].method_info.title, worst(map(worst_status, runs))) for runs in self._defences]

    @property
    def best_status(self) -> LeakStatus | None:
        """The best that any defence achieves within the budget, by its worst status. None until all are comparable."""
        finished_count = sum(run.status == "finished" for run in self.at_budget)
        if finished_count < len(self.state.budget_requests) or self.less_attacked:
            return None
        statuses = {worst(map(worst_status, runs)) for runs in self._defences if kept_budget(runs, self.state.budget)}
        return next((status for status in reversed(WORST_FIRST) if status in statuses), None)

    @property
    def _defences(self) -> list[list[Report]]:
        """The finished runs of each defence in the table."""
        return [runs for runs in comparison.by_method(self.at_budget).values() if runs[0].method_info.defends]

    def active_attack_jobs(self, store: Store) -> list[Job]:
        """Return the jobs of the plug-in attacks that are queued or running."""
        jobs = [store.queue.find(attack.job) for run in self.requested for attack in run.attacks if attack.active]
        return [job for job in jobs if job]

    def summary(self) -> str:
        """Say which defence leaks least among those that kept the budget, or why none can be named."""
        defended = [run for run in self.at_budget if run.status == "finished" and run.method_info.defends]
        if not defended and not any(run.active and run.method_info.defends for run in self.at_budget):
            return _INSTRUCTIONS
        state = self.state
        if defended and gallery.is_recorded(defended[0].id):
            as_recorded = replace(state, efforts=Efforts.from_request(defended[0].request))
            return comparison_finding(as_recorded.budget_requests, defended, state.budget)
        attacks_pending = bool(_missing_attacks(defended))
        return comparison_finding(state.budget_requests, defended, state.budget, attacks_pending=attacks_pending)


def _missing_attacks(runs: Sequence[Report]) -> list[Task]:
    finished = {attack.job for run in runs for attack in run.attacks if attack.status == "finished"}
    return [task for run in runs for task in attack_tasks(run) if task.id not in finished]
