"""What a report means, in plain words."""

from shredder_core.spec.report import Normalised, Report
from shredder_core.spec.scenario import Scenario

# Below the first share of the way from the floor to the undefended figure, a label counts as hidden.
# Above the second, it counts as exposed.
HIDDEN, EXPOSED = 0.1, 0.5


def conclude(report: Report, scenario: Scenario) -> None:
    """Fill in all that follows from a finished report's measurements."""
    report.normalised = _normalised(report)
    report.warnings = _warnings(report, scenario)
    report.verdict = _verdict(report, scenario)


def exposure(report: Report) -> float | None:
    """Where the best attacker stands between the floor (0) and the undefended figure (1)."""
    private = report.private
    if private.best is None or private.floor is None or private.clean is None:
        return None
    room = private.clean - private.floor
    return (private.best - private.floor) / room if room > (private.ci95 or 0) else None


def _verdict(report: Report, scenario: Scenario) -> str:
    leaks = _label_leak(report, scenario), _input_leak(report)
    leak = ", and ".join(part for part in leaks if part)
    if not report.method_info.defends:
        opening = f"With no defence the network is right {report.accuracy.defended:.1%} of the time"
    else:
        information, lost = report.mutual_information.loss, 100 * (report.accuracy.loss or 0)
        cost = f"{lost:.1f} points of accuracy" if lost >= 0.05 else "no accuracy"
        if (bits := report.mutual_information.upper_bound_bits) is not None:
            opening = (
                f"This defence lets at most {bits:,.{1 if bits < 100 else 0}f} bits through in an average query and "
                f"costs {cost}"
            )
        elif information is None:
            opening = f"This defence costs {cost}"
        else:
            moves = "lowers" if information >= 0 else "raises"
            opening = f"This defence {moves} the papers' MI estimate by {abs(information):.0%} and costs {cost}"
        if report.budget and not report.budget.met:
            opening += f", the nearest it came to the budget of {report.budget.points:g}"
    return f"{opening}; {leak}." if leak else f"{opening}."


def _label_leak(report: Report, scenario: Scenario) -> str:
    private, share = report.private, exposure(report)
    if scenario.private is None or private.best is None or private.floor is None:
        return ""
    name = scenario.private.name
    if private.floor > 0.99:
        return f"the answer itself gives away the {name}, so nothing can hide it"
    figures = f"({private.clean:.0%} undefended, {private.floor:.0%} from the answer alone)"
    if not report.method_info.defends:
        return (
            f"an attacker reads the {name} {private.best:.0%} of the time ({private.floor:.0%} from the answer alone)"
        )
    if share is None or share <= HIDDEN:
        return f"the best attacker gets the {name} right only {private.best:.0%} of the time {figures}"
    return f"the best attacker still reads the {name} {private.best:.0%} of the time {figures}"


def _input_leak(report: Report) -> str:
    reconstruction = report.reconstruction
    if reconstruction.words is not None:
        clean = "" if not report.method_info.defends else f"{reconstruction.clean_words:.0%} undefended, "
        return f"a decoder recovers {reconstruction.words:.0%} of a text's words ({clean}floor {reconstruction.floor_words:.0%})"
    if reconstruction.ssim is None:
        return ""
    clean = "" if not report.method_info.defends else f"{reconstruction.clean_ssim:.2f} undefended, "
    return f"a decoder redraws inputs at SSIM {reconstruction.ssim:.2f} ({clean}floor {reconstruction.floor_ssim:.2f})"


def _warnings(report: Report, scenario: Scenario) -> list[str]:
    warnings, accuracy, budget = [], report.accuracy, report.budget
    loss, margin = 100 * (accuracy.loss or 0), 100 * (accuracy.loss_ci95 or 0)
    if budget and not budget.met:
        reason = f" {budget.shortfall}." if budget.shortfall else ""
        warnings.append(
            f"No setting met the budget of {budget.points:g} points on the hold-out split, so this is the "
            f"nearest.{reason} Try a larger budget or a deeper cut."
        )
    if budget and not budget.conclusive:
        warnings.append(
            f"The data is too small to tell whether the budget of {budget.points:g} points holds: the hold-out "
            f"split has {scenario.sizes['holdout']:,} inputs. The setting was chosen without a margin."
        )
    elif budget and budget.met and loss - margin > budget.points:
        warnings.append(
            f"The budget held on the hold-out split, but the test split lost {loss:.1f} ± {margin:.1f} points."
        )
    if loss <= -0.05:
        cause = (
            "That is within the margin of error."
            if -loss <= margin
            else "It may have learned this data's quirks, such as which classes are common, and harm other data."
        )
        warnings.append(f"The defence raised accuracy by {-loss:.1f} ± {margin:.1f} points. {cause}")
    private = report.private
    if private.clean is not None and private.clean + (private.ci95 or 0) < (private.floor or 0):
        warnings.append(
            f"Even undefended, the attackers ({private.clean:.0%}) do not reach the floor "
            f"({private.floor:.0%}), so they "
            "have too few labelled rows to learn from. Assume that a real one gets at least the floor."
        )
    if report.mutual_information.withheld:
        warnings.append(f"MI loss is withheld. {report.mutual_information.withheld}")
    return warnings


def _normalised(report: Report) -> Normalised:
    def over(value: float | None, clean: float | None) -> float | None:
        return None if value is None or not clean else value / clean

    def drop(value: float | None, clean: float | None) -> float | None:
        ratio = over(value, clean)
        return None if ratio is None else 1 - ratio

    private, reconstruction = report.private, report.reconstruction
    return Normalised(
        accuracy=over(report.accuracy.defended, report.accuracy.clean),
        frozen_misclassification=drop(private.frozen, private.clean),
        best_misclassification=drop(private.best, private.clean),
        ssim_p95_drop=drop(reconstruction.ssim_p95, reconstruction.clean_ssim_p95),
    )
