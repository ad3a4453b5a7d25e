"""What plug-in attacks add to a run's verdict and warnings."""

from collections.abc import Sequence

from shredder_core.spec.report import AttackResult, Report

# SSIM and shares of words have no margin of error here, so differences smaller than this are not remarked on.
_DEFAULT_MARGIN = 0.02


def with_attacks(report: Report, attacks: Sequence[AttackResult]) -> Report:
    """Return a copy of the report with these attacks. Its verdict names any that beat the built-in attackers."""
    if not attacks:
        return report
    sentences = [_stronger_sentence(report, attack) for attack in attacks if beats_the_audit(report, attack)]
    warnings = [
        f"The attack {attack.title} did not finish, so it says nothing about this defence. {attack.error or ''}".strip()
        for attack in attacks
        if not attack.active and attack.status != "finished"
    ]
    verdict = " ".join([report.verdict, *sentences]) if report.verdict else report.verdict
    return report.model_copy(
        update={"attacks": list(attacks), "verdict": verdict, "warnings": [*report.warnings, *warnings]}
    )


def beats_the_audit(report: Report, attack: AttackResult) -> bool:
    """Say whether the attack clearly got more than the built-in attacker with the same target."""
    built_in = _built_in_score(report, attack.measure)
    if attack.defended is None or built_in is None:
        return False
    return attack.defended - built_in > (attack.ci95 or _DEFAULT_MARGIN)


def is_informative(attack: AttackResult) -> bool:
    """Say whether the attack beats the floor with no defence. If it does not, it says nothing about a defence."""
    if attack.clean is None or attack.floor is None:
        return False
    return attack.clean - attack.floor > (attack.ci95 or _DEFAULT_MARGIN)


def strongest_score(report: Report, measure: str) -> float | None:
    """Return the built-in attacker's score, or that of a plug-in attack that clearly beats it."""
    stronger = [attack for attack in report.attacks if attack.measure == measure and beats_the_audit(report, attack)]
    return max((attack.defended or 0 for attack in stronger), default=_built_in_score(report, measure))


def _built_in_score(report: Report, measure: str | None) -> float | None:
    scores = {"accuracy": report.private.best, "ssim": report.reconstruction.ssim, "words": report.reconstruction.words}
    return scores.get(measure or "")


def _stronger_sentence(report: Report, attack: AttackResult) -> str:
    achievements = {
        "accuracy": f"reads the {report.labels.private} {attack.defended:.0%} of the time",
        "ssim": f"redraws inputs at SSIM {attack.defended:.2f}",
        "words": f"recovers {attack.defended:.0%} of a text's words",
    }
    return f"The plug-in attack {attack.title} does better: it {achievements[attack.measure or '']}."
