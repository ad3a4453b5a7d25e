"""What plug-in attacks add to a run's statuses, verdict and warnings."""

from collections.abc import Sequence

from shredder_core.analysis.status import Evidence, judge, why_untestable
from shredder_core.analysis.targets import worst
from shredder_core.analysis.verdict_text import verdict_text
from shredder_core.spec.leaks import Private, Reconstruction
from shredder_core.spec.measures import INPUT_MEASURES
from shredder_core.spec.report import AttackResult, Report

# Reconstructions' scores have no margin of error here, so differences smaller than this are not remarked on.
_DEFAULT_MARGIN = 0.02


def with_attacks(report: Report, attacks: Sequence[AttackResult]) -> Report:
    """Return a copy of the report with these attacks. Any that beat the built-in attackers count in its verdict."""
    if not attacks:
        return report
    warnings = [
        f"The attack {attack.title} did not finish, so it says nothing about this defence. {attack.error or ''}".strip()
        for attack in attacks
        if not attack.active and attack.status != "finished"
    ]
    report = report.model_copy(
        update={
            "attacks": list(attacks),
            "warnings": [*report.warnings, *warnings],
            "private": report.private.model_copy(),
            "reconstruction": report.reconstruction.model_copy(),
        }
    )
    stronger = [attack for attack in attacks if beats_the_audit(report, attack)]
    if not stronger or not report.verdict:
        return report
    sentences = [_stronger_sentence(report, attack) for attack in stronger]
    status_changes = [_worsen_status(report, attack) for attack in stronger]
    if any(status_changes):
        report.verdict = verdict_text(report, sentences)
    else:
        report.verdict = " ".join([report.verdict, *sentences])
    return report


def beats_the_audit(report: Report, attack: AttackResult) -> bool:
    """Say whether the attack clearly got more than both the floor and the built-in attacker of its target."""
    built_in = _built_in_score(report, attack.measure)
    if attack.defended is None or built_in is None:
        return False
    # On a rare class, naming the commonest class every time has a better plain accuracy than a real attack does.
    return attack.defended - max(built_in, attack.floor or 0) > (attack.ci95 or _DEFAULT_MARGIN)


def is_informative(attack: AttackResult) -> bool:
    """Say whether the attack beats the floor with no defence. If it does not, it says nothing about a defence."""
    if attack.clean is None or attack.floor is None:
        return False
    return attack.clean - attack.floor > (attack.ci95 or _DEFAULT_MARGIN)


def first_measure(report: Report) -> str:
    """Name the measure of `report.leaks[0]` as a plug-in attack's result does."""
    if report.private.best is not None:
        return "accuracy"
    return report.measure.name


def strongest_score(report: Report, measure: str) -> float | None:
    """Return the built-in attacker's score, or that of a plug-in attack that clearly beats it."""
    stronger = [attack for attack in report.attacks if attack.measure == measure and beats_the_audit(report, attack)]
    return max((attack.defended or 0 for attack in stronger), default=_built_in_score(report, measure))


def _worsen_status(report: Report, attack: AttackResult) -> bool:
    """Judge a target by an attack that beats the audit, if that is no kinder. Return whether its status changed."""
    section: Private | Reconstruction = report.private if attack.measure == "accuracy" else report.reconstruction
    status = section.status
    if status is None or attack.defended is None or attack.floor is None:
        return False
    if isinstance(section, Private) and why_untestable(section):
        return False
    main = report.reconstruction.main
    built_in_clean = report.private.clean if attack.measure == "accuracy" else main and main.clean
    clean = max(attack.clean or 0, built_in_clean or 0)
    margin = attack.ci95 or section.ci95 or _DEFAULT_MARGIN
    judgement = judge(Evidence(attack.floor, clean, attack.defended, margin, margin))
    if judgement.status == status:
        if (judgement.share or 0) > (section.share or 0):
            judgement.write_to(section)
        return False
    if worst([status, judgement.status]) == status:
        return False
    judgement.write_to(section)
    return True


def _built_in_score(report: Report, measure: str | None) -> float | None:
    if measure in INPUT_MEASURES:
        return getattr(report.reconstruction, measure)
    return report.private.best if measure else None


def _stronger_sentence(report: Report, attack: AttackResult) -> str:
    achievement = f"reads the {report.labels.private} {attack.defended:.0%} of the time"
    if measure := INPUT_MEASURES.get(attack.measure or ""):
        achievement = measure.achievement.format(score=measure.format(attack.defended or 0))
    return f"The plug-in attack {attack.title} does better: it {achievement}."
