"""Which defence leaks least at one budget, if the runs can tell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from shredder_core.analysis.cloud_gain import CloudGain
from shredder_core.analysis.comparison import by_method
from shredder_core.analysis.plugin_attacks import beats_the_audit, first_measure
from shredder_core.analysis.status import is_unbalanced
from shredder_core.analysis.strongest_leak import strongest_leak
from shredder_core.analysis.targets import Target, describe_efforts, targets, worst
from shredder_core.analysis.verdict_text import join_words
from shredder_core.errors import counted
from shredder_core.spec.leaks import LeakStatus
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request

# Student's t at 97.5% for a mean of 2, 3, 4 and 5 seeds. The last also serves for more, where it is a little too wide.
_STUDENT_T = (12.71, 4.30, 3.18, 2.78)


@dataclass(frozen=True)
class _Standing:
    """One defence's leak, over its seeds."""

    title: str
    leak: float
    margin: float
    floor: float
    status: LeakStatus | None

    def clearly_beats(self, other: "_Standing") -> bool:
        # The floor is there for any attacker to take, so two scores below it are the same leak.
        return max(other.leak, other.floor) - max(self.leak, self.floor) > math.hypot(self.margin, other.margin)

    def __str__(self) -> str:
        return f"{self.leak:.2f} ± {max(self.margin, 0.001):.{2 if self.margin >= 0.01 else 3}f}"


def comparison_finding(
    requests: Sequence[Request], reports: Sequence[Report], budget: float, *, attacks_pending: bool = False
) -> str:
    """Say which defence leaks least within the budget, or why none can be named.

    Args:
        requests: Every run that the comparison needs, as `budget_requests` gives them.
        reports: The reports of those that have been started, in any state.
        budget: The points of accuracy that each defence may lose.
        attacks_pending: Whether some run has yet to face a plug-in attack.
    """
    finished = {report.request.id: report for report in reports if report.status == "finished"}
    requests = [request for request in requests if request.method_info.defends]
    if missing := [request.method_info.title for request in requests if request.id not in finished]:
        titles = list(dict.fromkeys(missing))
        verb = "has" if len(titles) == 1 else "have"
        return f"No defence can be named yet, since {join_words(titles)} {verb} not finished running."
    runs = [finished[request.id] for request in requests]
    if not runs or not targets(runs[0]):
        return "No attack applies to this scenario, and the MI estimate is no ground for naming a defence."
    if attacks_pending or any(attack.active for run in runs for attack in run.attacks):
        return "No defence can be named yet, since some runs have yet to face a plug-in attack."
    if len({run.effort for run in runs}) > 1:
        efforts = describe_efforts([(run.method_info.title, run.effort) for run in runs])
        return (
            f"These defences are not ranked, since they were audited at different efforts ({efforts}) and a harder "
            "audit finds more. Attack the others as hard."
        )
    return _rank(runs, budget) + _stronger_attacks_note(runs) + _device_only_note(runs)


def _rank(runs: Sequence[Report], budget: float) -> str:
    """Rank finished runs that were audited alike."""
    groups = list(by_method(runs).values())
    within = [group for group in groups if kept_budget(group, budget)]
    if not within:
        return f"No defence has kept within {counted(budget, 'point')} of {runs[0].task_info.noun}."
    target = targets(runs[0])[0]
    balanced = any(is_unbalanced(run.private) for run in runs)
    standings = sorted(filter(None, (_standing(group, balanced) for group in within)), key=lambda each: each.leak)
    judged = [each for each in standings if each.status != "inconclusive"]
    reference = next(filter(None, (strongest_leak(run, balanced=balanced) for run in runs)), None)
    if not judged or reference is None:
        return f"No defence can be named, since the audit of {target.subject} is inconclusive for each within budget."

    best = judged[0]
    tied = [each for each in standings if each is not best and not best.clearly_beats(each)]
    opening = f"Within {counted(budget, 'point')} of {runs[0].task_info.noun}"
    references = f"against {reference.clean:.2f} undefended and a floor of {reference.floor:.2f}"
    if tied:
        level = [best, *tied]
        finding = (
            f"{opening}, {join_words([each.title for each in level])} cannot be told apart. {reference.title}: "
            f"{join_words([str(each) for each in level])}, {references}."
        )
    else:
        outcome = "leaks least" if len(groups) > 1 else "has no rival to be compared with"
        finding = f"{opening}, {best.title} {outcome}. {reference.title}: {best}, {references}."
    return finding + _caveats(target, [best, *tied], standings, [group for group in groups if group not in within])


def _caveats(
    target: Target, leaders: Sequence[_Standing], standings: Sequence[_Standing], over_budget: Sequence[list[Report]]
) -> str:
    """Say what the leaders leave of the target, and which defences were left out of the ranking."""
    statuses = {each.status for each in leaders}
    text = ""
    if len(statuses) == 1 and (status := statuses.pop()):
        text += f" {'It leaves' if len(leaders) == 1 else 'Each leaves'} {target.subject} {status}."
    if inconclusive := [each.title for each in standings if each.status == "inconclusive"]:
        text += f" The audit is inconclusive for {join_words(inconclusive)}, which is no evidence of privacy."
    if over_budget:
        text += f" {join_words([group[0].method_info.title for group in over_budget])} did not keep the budget."
    return text


def _standing(runs: Sequence[Report], balanced: bool) -> _Standing | None:
    """Average one defence's runs. The seeds share their test inputs, so that part of the margin does not shrink."""
    scores = list(filter(None, (strongest_leak(run, balanced=balanced) for run in runs)))
    if not scores:
        return None
    leaks = [score.defended for score in scores]
    margin = fmean(score.margin for score in scores)
    if len(leaks) > 1:
        student_t = _STUDENT_T[min(len(leaks) - 2, len(_STUDENT_T) - 1)]
        margin = math.hypot(margin, student_t * stdev(leaks) / math.sqrt(len(leaks)))
    statuses = [targets(run)[0].status for run in runs]
    status = "inconclusive" if "inconclusive" in statuses else worst(statuses)
    return _Standing(runs[0].method_info.title, fmean(leaks), margin, scores[0].floor, status)


def kept_budget(runs: Sequence[Report], budget: float) -> bool:
    """Return whether one defence's runs kept the budget. One with no knob is judged by what it lost on the test."""
    if runs[0].method_info.knob is None:
        return 100 * fmean(run.accuracy.loss or 0 for run in runs) <= budget
    return all(run.budget and run.budget.met for run in runs)


def _device_only_note(runs: Sequence[Report]) -> str:
    """Name the defences that, with every seed, are no more accurate than the device alone."""
    groups = list(by_method(runs).values())
    matched = [
        group[0].method_info.title
        for group in groups
        if all(gain and gain.send_nothing for gain in map(CloudGain.of, group))
    ]
    if not matched:
        return ""
    defences = "each of these defences" if len(matched) == len(groups) > 1 else join_words(matched)
    return f" On this data's classes the device alone, sending nothing, is as accurate as {defences}."


def _stronger_attacks_note(runs: Sequence[Report]) -> str:
    """Name the plug-in attacks whose scores were counted in place of the built-in attackers'."""
    beaten_by_attack: dict[str, dict[str, None]] = {}
    for run in runs:
        for attack in run.attacks:
            if attack.measure == first_measure(run) and beats_the_audit(run, attack):
                beaten_by_attack.setdefault(attack.title, {})[run.method_info.title] = None
    return "".join(
        f" The plug-in attack {attack} beats the built-in attackers on {', '.join(defences)}, so its score counts."
        for attack, defences in beaten_by_attack.items()
    )
