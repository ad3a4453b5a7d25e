"""The runs that the Compare page shows, those that it still needs, and which defence they favour."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from shredder_core.analysis import comparison
from shredder_core.analysis.plugin_attacks import beats_the_audit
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
# What a plug-in attack's result calls each measure of `comparison.MEASURES`.
_ATTACK_MEASURES = {"attacker": "accuracy", "ssim": "ssim", "words": "words"}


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
        """Say which defence leaks least among those that kept the budget.

        A run's leak is the score of its strongest attacker, whether that is built in or a plug-in.
        """
        state = self.state
        measure_name = comparison.measures_for(state.scenario)[0]
        defended = [run for run in self.at_budget if run.status == "finished" and run.method != "none"]
        # With nothing to attack there is only the MI estimate, which is no ground for naming a winner.
        if not defended or measure_name not in _ATTACK_MEASURES:
            return _INSTRUCTIONS

        leaks: dict[str, float] = {}
        runs_by_method = comparison.by_method(defended)
        for name, runs in runs_by_method.items():
            spread = comparison.Spread.of(map(comparison.MEASURES[measure_name].of, runs))
            if spread and _kept_budget(runs, state.budget):
                leaks[name] = spread.mean
        is_provisional = bool(self.active or _missing_attacks(defended))
        so_far = " so far" if is_provisional else ""
        if not leaks:
            return f"No defence has kept within {state.budget:g} points of accuracy{so_far}."

        best_name = min(leaks, key=lambda name: leaks[name])
        best_runs = runs_by_method[best_name]
        reference = self.one_run_per_defence[0].leaks[0]
        return (
            f"Within {state.budget:g} points of accuracy, {best_runs[0].method_info.title} leaks least{so_far}. "
            f"{reference.name}: {leaks[best_name]:.2f}, against {reference.clean:.2f} undefended and a floor of "
            f"{reference.floor:.2f}.{_stronger_attacks_note(defended, _ATTACK_MEASURES[measure_name])}"
        )


def _missing_attacks(runs: Sequence[Report]) -> list[Task]:
    finished = {attack.job for run in runs for attack in run.attacks if attack.status == "finished"}
    return [task for run in runs for task in attack_tasks(run) if task.id not in finished]


def _kept_budget(runs: Sequence[Report], budget: float) -> bool:
    """Return whether one defence's runs kept the budget. One with no knob is judged by what it lost on the test."""
    if runs[0].method_info.knob is None:
        return 100 * fmean(run.accuracy.loss or 0 for run in runs) <= budget
    return all(run.budget and run.budget.met for run in runs)


def _stronger_attacks_note(runs: Sequence[Report], measure: str) -> str:
    """Name the plug-in attacks whose scores were counted in place of the built-in attackers'."""
    beaten_by_attack: dict[str, dict[str, None]] = {}
    for run in runs:
        for attack in run.attacks:
            if attack.measure == measure and beats_the_audit(run, attack):
                beaten_by_attack.setdefault(attack.title, {})[run.method_info.title] = None
    return "".join(
        f" The plug-in attack {attack} beats the built-in attackers on {', '.join(defences)}, so its score counts."
        for attack, defences in beaten_by_attack.items()
    )
