"""What a report means, in plain words."""

from shredder_core.analysis.seen_rows import seen_rows_warnings
from shredder_core.spec.report import Normalised, Report
from shredder_core.spec.scenario import Scenario

HIDDEN = 0.1
"""The private label counts as hidden if its `exposure` is no more than this."""
EXPOSED = 0.5
"""The private label counts as exposed if its `exposure` is at least this."""
# A change in accuracy of fewer points than this would be written as 0.0.
_NEGLIGIBLE_POINTS = 0.05
# With a floor above this, the public answer all but names the private label.
_REVEALING_FLOOR = 0.99


def conclude(report: Report, scenario: Scenario) -> None:
    """Fill in a finished report's normalised figures, warnings and verdict from its measurements."""
    report.normalised = _normalised(report)
    report.warnings = [
        *_budget_warnings(report, scenario),
        *seen_rows_warnings(report, scenario),
        *_measurement_warnings(report),
    ]
    report.verdict = _verdict(report, scenario)


def exposure(report: Report) -> float | None:
    """Place the best attacker between the floor (0) and the undefended attacker (1).

    Return None if there is no private label, or if those two are within the margin of error of each other.
    """
    private = report.private
    if private.best is None or private.floor is None or private.clean is None:
        return None
    undefended_gain = private.clean - private.floor
    if undefended_gain <= (private.ci95 or 0):
        return None
    return (private.best - private.floor) / undefended_gain


def _verdict(report: Report, scenario: Scenario) -> str:
    """Say in one sentence what the defence costs, and what still leaks."""
    opening = _opening_clause(report)
    leaks = ", and ".join(filter(None, [_private_label_clause(report, scenario), _reconstruction_clause(report)]))
    return f"{opening}; {leaks}." if leaks else f"{opening}."


def _opening_clause(report: Report) -> str:
    """Say what the defence does to the information that is sent, and what it costs in accuracy."""
    if not report.method_info.defends:
        return f"With no defence the network is right {report.accuracy.defended:.1%} of the time"

    points_lost = _points_lost(report)
    cost = f"{points_lost:.1f} points of accuracy" if points_lost >= _NEGLIGIBLE_POINTS else "no accuracy"
    bits = report.mutual_information.upper_bound_bits
    mi_loss = report.mutual_information.loss
    if bits is not None:
        digits = 1 if bits < 100 else 0
        clause = f"This defence lets at most {bits:,.{digits}f} bits through in an average query and costs {cost}"
    elif mi_loss is not None:
        verb = "lowers" if mi_loss >= 0 else "raises"
        clause = f"This defence {verb} the papers' MI estimate by {abs(mi_loss):.0%} and costs {cost}"
    else:
        clause = f"This defence costs {cost}"
    if report.budget and not report.budget.met:
        clause += f", the nearest it came to the budget of {report.budget.points:g}"
    return clause


def _private_label_clause(report: Report, scenario: Scenario) -> str:
    """Say how often an attacker reads the private label. Empty if there is none."""
    private = report.private
    if scenario.private is None or private.best is None or private.floor is None:
        return ""
    name = scenario.private.name
    if private.floor > _REVEALING_FLOOR:
        return f"the answer itself gives away the {name}, so nothing can hide it"
    floor = f"{private.floor:.0%} from the answer alone"
    if not report.method_info.defends:
        return f"an attacker reads the {name} {private.best:.0%} of the time ({floor})"
    rate = f"{private.best:.0%} of the time ({private.clean:.0%} undefended, {floor})"
    exposed_share = exposure(report)
    if exposed_share is None or exposed_share <= HIDDEN:
        return f"the best attacker gets the {name} right only {rate}"
    return f"the best attacker still reads the {name} {rate}"


def _reconstruction_clause(report: Report) -> str:
    """Say how much of the input a decoder recovers. Empty if the inputs are neither pictures nor texts."""
    scores = report.reconstruction
    defends = report.method_info.defends
    if scores.words is not None:
        clean = f"{scores.clean_words:.0%} undefended, " if defends else ""
        return f"a decoder recovers {scores.words:.0%} of a text's words ({clean}floor {scores.floor_words:.0%})"
    if scores.ssim is not None:
        clean = f"{scores.clean_ssim:.2f} undefended, " if defends else ""
        return f"a decoder redraws inputs at SSIM {scores.ssim:.2f} ({clean}floor {scores.floor_ssim:.2f})"
    return ""


def _budget_warnings(report: Report, scenario: Scenario) -> list[str]:
    """Warn if the budget was missed, could not be checked, or held only on the hold-out split."""
    budget = report.budget
    if budget is None:
        return []
    warnings = []
    if not budget.met:
        reason = f" {budget.shortfall}." if budget.shortfall else ""
        warnings.append(
            f"No setting met the budget of {budget.points:g} points on the hold-out split, so this is the "
            f"nearest.{reason} Try a larger budget or a deeper cut."
        )
    points_lost = _points_lost(report)
    margin = _points_margin(report)
    if not budget.conclusive:
        warnings.append(
            f"The data is too small to tell whether the budget of {budget.points:g} points holds: the hold-out "
            f"split has {scenario.sizes['holdout']:,} inputs. The setting was chosen without a margin."
        )
    elif budget.met and points_lost - margin > budget.points:
        warnings.append(
            f"The budget held on the hold-out split, but the test split lost {points_lost:.1f} ± {margin:.1f} points."
        )
    return warnings


def _measurement_warnings(report: Report) -> list[str]:
    """Warn of figures that are surprising, or that say less than they seem to."""
    warnings = []
    points_gained = -_points_lost(report)
    margin = _points_margin(report)
    if points_gained >= _NEGLIGIBLE_POINTS:
        if points_gained <= margin:
            cause = "That is within the margin of error."
        else:
            cause = "It may have learned this data's quirks, such as which classes are common, and harm other data."
        warnings.append(f"The defence raised accuracy by {points_gained:.1f} ± {margin:.1f} points. {cause}")
    private = report.private
    if private.clean is not None and private.clean + (private.ci95 or 0) < (private.floor or 0):
        warnings.append(
            f"Even undefended, the attackers ({private.clean:.0%}) do not reach the floor ({private.floor:.0%}), so "
            "they have too few labelled rows to learn from. Assume that a real one gets at least the floor."
        )
    if report.mutual_information.withheld:
        warnings.append(f"MI loss is withheld. {report.mutual_information.withheld}")
    return warnings


def _points_lost(report: Report) -> float:
    return 100 * (report.accuracy.loss or 0)


def _points_margin(report: Report) -> float:
    return 100 * (report.accuracy.loss_ci95 or 0)


def _normalised(report: Report) -> Normalised:
    return Normalised(
        accuracy=_ratio(report.accuracy.defended, report.accuracy.clean),
        frozen_misclassification=_relative_drop(report.private.frozen, report.private.clean),
        best_misclassification=_relative_drop(report.private.best, report.private.clean),
        ssim_p95_drop=_relative_drop(report.reconstruction.ssim_p95, report.reconstruction.clean_ssim_p95),
    )


def _ratio(defended: float | None, clean: float | None) -> float | None:
    return None if defended is None or not clean else defended / clean


def _relative_drop(defended: float | None, clean: float | None) -> float | None:
    ratio = _ratio(defended, clean)
    return None if ratio is None else 1 - ratio
