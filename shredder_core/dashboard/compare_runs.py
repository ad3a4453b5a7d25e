"""The runs that the Compare page shows, those that it still needs, and which defence they favour."""

from collections.abc import Sequence
from dataclasses import dataclass

from shredder_core.analysis import comparison
from shredder_core.analysis.ranking import comparison_finding
from shredder_core.dashboard.compare_url import CompareState
from shredder_core.runs.queue import Job, Task
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import attack_tasks
from shredder_core.spec.report import AttackResult, Report
from shredder_core.spec.request import Request

_FAILED = ("failed", "interrupted")
_INSTRUCTIONS = (
    "Choose defences and press Compare. Each is tuned to the same budget on the hold-out split, then faces "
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

    @classmethod
    def load(cls, store: Store, state: CompareState) -> "CompareRuns":
        """Read the runs as they are now."""
        by_id = {run.id: run for run in store.reports()}
        finished = {run.id for run in by_id.values() if run.status == "finished"}

        def stored(requests: Sequence[Request]) -> list[Report]:
            return [by_id[request.id] for request in requests if request.id in by_id]

        requests = state.requests
        return cls(
            state=state,
            requested=stored(requests),
            at_budget=stored(state.budget_requests),
            swept=stored(state.sweep_requests(every_value=True)),
            missing=[request for request in requests if request.id not in finished],
        )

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
        """Whether a run or a plug-in attack has yet to end."""
        return any(run.active or any(attack.active for attack in run.attacks) for run in self.requested)

    def active_attack_jobs(self, store: Store) -> list[Job]:
        """Return the jobs of the plug-in attacks that are queued or running."""
        jobs = [store.queue.find(attack.job) for run in self.requested for attack in run.attacks if attack.active]
        return [job for job in jobs if job]

    def summary(self) -> str:
        """Say which defence leaks least among those that kept the budget, or why none can be named."""
        defended = [run for run in self.at_budget if run.status == "finished" and run.method_info.defends]
        if not defended:
            return _INSTRUCTIONS
        state = self.state
        attacks_pending = bool(_missing_attacks(defended))
        return comparison_finding(state.budget_requests, defended, state.budget, attacks_pending=attacks_pending)


def _missing_attacks(runs: Sequence[Report]) -> list[Task]:
    finished = {attack.job for run in runs for attack in run.attacks if attack.status == "finished"}
    return [task for run in runs for task in attack_tasks(run) if task.id not in finished]
