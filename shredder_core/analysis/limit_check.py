"""Holding a finished run's figures, with their margins, against limits.

A limit passes only on evidence: its figure was measured, figure plus margin is within the limit, and the audit of its
target came to a conclusion.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shredder_core.analysis.cut_constraints import check_positive
from shredder_core.analysis.strongest_leak import strongest_leak
from shredder_core.analysis.targets import RECONSTRUCTION, Target, targets
from shredder_core.errors import ShredderError, counted
from shredder_core.spec.check import (
    ATTACKER,
    BALANCED,
    LIMIT_KINDS,
    LOSS,
    RECONSTRUCTION_LIMITS,
    Check,
    LimitKind,
    LimitResult,
    Outcome,
)
from shredder_core.spec.leaks import Private
from shredder_core.spec.report import AttackResult, Report

# Sums are rounded to this many places, or 0.1 + 0.2 would be over a limit of 0.3.
_PLACES = 9


class _Figure(NamedTuple):
    """A figure in the unit of its limit."""

    title: str
    value: float | None
    margin: float | None
    floor: float | None = None

    @property
    def upper_end(self) -> float:
        return round((self.value or 0) + (self.margin or 0), _PLACES)


def read_limits(given: Mapping[str, float | str | None]) -> dict[str, float]:
    """Check a user's limits, by their keywords, and leave out those that are None. There must be at least one."""
    limits = {}
    for name, value in given.items():
        kind = LIMIT_KINDS[name]
        hint = ", a fraction such as 0.3," if kind.unit == "rate" else ""
        limit = check_positive(value, f"The limit {kind.flag}{hint}", kind.maximum, allow_zero=True)
        if limit is not None:
            limits[name] = limit
    if not limits:
        raise ShredderError(f"Give at least one limit: {', '.join(kind.flag for kind in LIMIT_KINDS.values())}.")
    return limits


def limits_for(report: Report) -> list[LimitKind]:
    """List the limits that a run's scenario has figures for."""
    on_labels = [ATTACKER, BALANCED] if _labels(report) else []
    main = report.reconstruction.main
    return [LOSS, *on_labels, RECONSTRUCTION_LIMITS[(main.measure if main else report.measure).name]]


def check_limits(report: Report, limits: Mapping[str, float], doubts: Sequence[str] = ()) -> Check:
    """Hold a finished run against limits from `read_limits`. Raises ShredderError for one that cannot apply to it.

    `doubts` are reasons, which the report cannot show, to trust none of its attackers' figures.
    """
    applicable = limits_for(report)
    results = []
    checked: list[tuple[Target, Outcome]] = []
    for name, limit in limits.items():
        kind = LIMIT_KINDS[name]
        if kind not in applicable:
            subject = "no private label" if kind in (ATTACKER, BALANCED) else f"no figure for “{kind.title}”"
            raise ShredderError(
                f"Run {report.id} has {subject}, so {kind.flag} cannot be checked. Its limits are: "
                f"{', '.join(each.flag for each in applicable)}."
            )
        if kind is LOSS:
            results.append(_result(kind, limit, _loss(report), doubt=None))
            continue
        for target in _labels(report) if kind in (ATTACKER, BALANCED) else [_reconstruction(report)]:
            worst = max(_figures(report, target, kind), key=lambda figure: figure.upper_end)
            results.append(_result(kind, limit, worst, next(iter(doubts), None) or _doubt(report, target)))
            checked.append((target, results[-1].outcome))
    return Check(
        id=report.id,
        effort=report.effort,
        passed=all(result.outcome == "pass" for result in results),
        summary=_summary(report, results),
        limits=results,
        notes=_notes(report, checked),
        warnings=report.warnings,
    )


def written(kind: LimitKind, number: float) -> str:
    """Write a figure of this kind, with enough digits to tell it from a nearby limit."""
    if kind.unit == "rate":
        return f"{number:z.2%}"
    return f"{number:z.2f}" if kind.unit == "points" else f"{number:z.4f}"


def _labels(report: Report) -> list[Target]:
    return [target for target in targets(report) if isinstance(target.section, Private)]


def _reconstruction(report: Report) -> Target:
    return Target(RECONSTRUCTION, report.reconstruction)


def _loss(report: Report) -> _Figure:
    loss, margin = (None if rate is None else 100 * rate for rate in (report.accuracy.loss, report.accuracy.loss_ci95))
    return _Figure(f"Points of {report.task_info.noun} lost", loss, margin)


def _figures(report: Report, target: Target, kind: LimitKind) -> list[_Figure]:
    """List every figure that a limit on a target must hold. If the main one is missing, it is the only one."""
    section = target.section
    if isinstance(section, Private):
        main = _Figure(f"Attacker's accuracy on {target.subject}", section.best, section.ci95, section.floor)
        balanced = _balanced(report, target, section)
        if kind is BALANCED:
            return [balanced]
        # Where a class is rare, an attacker that finds it can have a low plain accuracy.
        others = [] if balanced.value is None else [balanced]
    else:
        scores = section.main
        main = _Figure(kind.title, scores.defended if scores else None, section.ci95, scores.floor if scores else None)
        others = []
    if main.value is None:
        return [main]
    for attack in _plugin_attacks(report, target):
        if attack.defended is not None:
            margin = main.margin if attack.ci95 is None else attack.ci95
            others.append(_Figure(f"{main.title}, by {attack.title}", attack.defended, margin, attack.floor))
    return [main, *others]


def _balanced(report: Report, target: Target, label: Private) -> _Figure:
    value = label.balanced
    if value is not None and label is report.private and (leak := strongest_leak(report, balanced=True)):
        value = leak.defended  # This counts what plug-in attacks got.
    return _Figure(f"{BALANCED.title} on {target.subject}", value, label.balanced_ci95, label.balanced_floor)


def _plugin_attacks(report: Report, target: Target) -> list[AttackResult]:
    """Return the plug-in attacks on a target. They aim at the input or at the first private label."""
    if target.section is report.reconstruction:
        return [attack for attack in report.attacks if attack.target == "input"]
    return [attack for attack in report.attacks if attack.target != "input" and target.section is report.private]


def _doubt(report: Report, target: Target) -> str | None:
    """Say why a low figure for a target is no evidence, or return None if it is."""
    if target.status == "inconclusive":
        return f"The audit was inconclusive. {target.section.status_reason or ''}".strip()
    if target.status is None:
        return "Its audit has no status, so it may have been too weak. Attack the run harder, and check again."
    for attack in _plugin_attacks(report, target):
        if attack.status != "finished" or attack.defended is None:
            return f"The plug-in attack {attack.title} has given no figure. Make it again, or wait for it."
    return None


def _result(kind: LimitKind, limit: float, figure: _Figure, doubt: str | None) -> LimitResult:
    outcome: Outcome = "inconclusive"
    reason = doubt
    if figure.value is None:
        reason = f"It was not measured. {doubt or ''}".strip()
    elif min(figure.upper_end, kind.maximum) > limit:
        outcome, reason = "fail", _failure(kind, limit, figure)
    elif figure.margin is None:
        reason = doubt or "It has no margin of error."
    elif doubt is None:
        outcome = "pass"
    return LimitResult(
        name=kind.name,
        title=figure.title,
        limit=limit,
        value=figure.value,
        margin=figure.margin,
        outcome=outcome,
        reason=reason,
    )


def _failure(kind: LimitKind, limit: float, figure: _Figure) -> str:
    reason = "It is over the limit."
    if round(figure.value or 0, _PLACES) <= limit:
        reason = f"With its margin it reaches {written(kind, figure.upper_end)}, which is over the limit."
    if figure.floor is not None and figure.floor > limit:
        reason += f" So is the floor, {written(kind, figure.floor)}, which the public answer alone allows."
    return reason


def _summary(report: Report, results: Sequence[LimitResult]) -> str:
    failed = sum(result.outcome == "fail" for result in results)
    inconclusive = sum(result.outcome == "inconclusive" for result in results)
    if not failed and not inconclusive:
        return f"Run {report.id} passes: every limit holds with its margin."
    counts = {"failed": failed, "could not be confirmed": inconclusive}
    problems = " and ".join(f"{counted(count, 'limit')} {words}" for words, count in counts.items() if count)
    return f"Run {report.id} does not pass: {problems}."


def _notes(report: Report, checked: Sequence[tuple[Target, Outcome]]) -> list[str]:
    """Name the targets that had no limit, and say where a limit that holds shows little."""
    notes = []
    for target in targets(report):
        outcomes = {outcome for each, outcome in checked if each.section is target.section}
        if not outcomes:
            notes.append(f"No limit was set on {target.subject}, which is {target.status or 'not judged'}.")
        elif outcomes == {"pass"} and target.status == "exposed":
            notes.append(f"The limit on {target.subject} is so loose that it holds although the status is exposed.")
    if report.effort == "quick" and any(outcome == "pass" for _, outcome in checked):
        notes.append(
            "A quick audit trains only small attackers, and larger ones may get much more. Attack the run harder "
            "before you rely on a limit that they passed."
        )
    return notes
