"""A judged report in plain words: its statuses first, then the figures behind them, then the cost."""

from collections.abc import Sequence

from shredder_core.analysis.accuracy_cost import AccuracyCost
from shredder_core.analysis.cloud_gain import CloudGain
from shredder_core.analysis.rounding import bits_up
from shredder_core.analysis.status import is_unbalanced, reconstruction_evidence, why_untestable
from shredder_core.analysis.targets import Target, targets
from shredder_core.spec.leaks import Private, Reconstruction
from shredder_core.spec.report import Report

_NAMED_COLUMNS = 3
# A column is named only if its R² is above this.
_WELL = 0.1


def verdict_text(report: Report, plugin_sentences: Sequence[str] = ()) -> str:
    """Write the verdict of a report that has its statuses. `plugin_sentences` follow the built-in attackers'."""
    defends = report.method_info.defends
    gain = CloudGain.of(report)
    sentences = [
        _statuses_sentence(report),
        _label_sentence(report.labels.private or "private label", report.private, defends=defends),
        _other_labels_sentence(report),
        _reconstruction_sentence(report.reconstruction, defends=defends),
        "The mask that is sent gives away each text's length." if report.cost.mask_bytes else "",
        *plugin_sentences,
        _accuracy_sentence(report),
        _budget_sentence(report),
        _information_sentence(report),
        gain.sentence() if gain else "",
    ]
    return " ".join(filter(None, sentences))


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    """Write a list as a sentence would: `a, b and c`."""
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)


def describe_statuses(found: Sequence[Target]) -> str:
    """Say how each target stands: `the digit is hidden and reconstruction is reduced`."""
    return join_words([f"{target.subject} is {target.status or 'not judged'}" for target in found])


def _statuses_sentence(report: Report) -> str:
    found = targets(report)
    if not found:
        return "No attack was made."
    if not report.method_info.defends:
        return f"With no defence, {describe_statuses(found)}."
    return f"This defence leaves {join_words([f'{target.subject} {target.status}' for target in found])}."


def _label_sentence(name: str, private: Private, *, defends: bool) -> str:
    """Say how well the best attacker reads the private label, or why that shows nothing."""
    if private.status is None:
        return ""
    if private.best is None or private.floor is None or private.clean is None or why_untestable(private):
        return f"The audit cannot judge the {name}. {private.status_reason}"
    is_leaking = private.status in ("exposed", "reduced")
    verb = ("still reads" if defends else "reads") if is_leaking else "guesses"
    if is_unbalanced(private):
        figures = f"with a balanced accuracy of {_balanced_figures(private, defends=defends)}"
    else:
        margin = f"± {_points(private.ci95)} points; " if private.ci95 is not None else ""
        figures = f"{private.best:.0%} of the time ({margin}{_references(private.clean, private.floor, defends)})"
    return _with_doubt(f"The best attacker {verb} the {name} {figures}", private)


def _balanced_figures(private: Private, *, defends: bool) -> str:
    margin = f" ± {_points(private.balanced_ci95)}" if private.balanced_ci95 is not None else ""
    auc = f" and an AUC of {private.auc:.2f}" if private.auc is not None else ""
    references = _references(private.balanced_clean, private.balanced_floor, defends)
    return f"{private.balanced:.0%}{margin} ({references}){auc}"


def _references(clean: float | None, floor: float | None, defends: bool) -> str:
    parts = [f"{clean:.0%} undefended"] if defends and clean is not None else []
    if floor is not None:
        parts.append(f"{floor:.0%} from the answer alone")
    return ", ".join(parts)


def _other_labels_sentence(report: Report) -> str:
    """Give the balanced accuracy on each further private label that could be judged."""
    figures = [
        f"on the {name} is {_balanced_figures(private, defends=report.method_info.defends)}"
        for name, private in (report.other_private or {}).items()
        if private.status != "inconclusive" and private.balanced is not None
    ]
    return f"Balanced accuracy {'; '.join(figures)}." if figures else ""


def _reconstruction_sentence(scores: Reconstruction, *, defends: bool) -> str:
    """Say how much of the input a decoder recovers, or why that shows nothing."""
    if scores.status is None:
        return ""
    evidence = reconstruction_evidence(scores)
    if evidence is None or scores.main is None:
        return scores.status_reason or ""
    measure = scores.main.measure
    score = measure.format(evidence.defended)
    references = f"{measure.format(evidence.clean)} undefended, " if defends else ""
    references += f"floor {measure.format(evidence.floor)}"
    if scores.ci95 is not None and measure.is_share:
        references = f"± {_points(scores.ci95)} points; {references}"
    elif scores.ci95 is not None:
        score += f" ± {max(scores.ci95, 0.001):.{2 if scores.ci95 >= 0.01 else 3}f}"
    sentence = _with_doubt(f"A decoder {measure.achievement.format(score=score)} ({references})", scores)
    if best := [f"{each.name} ({each.r2:z.2f})" for each in scores.best_columns[:_NAMED_COLUMNS] if each.r2 > _WELL]:
        sentence += f" It does best on {join_words(best)}."
    return sentence


def _with_doubt(clause: str, section: Private | Reconstruction) -> str:
    if section.status == "inconclusive":
        return f"{clause}, but that is no evidence of privacy. {section.status_reason}"
    return f"{clause}."


def _points(margin: float) -> str:
    return f"{100 * margin:.1f}"


def _accuracy_sentence(report: Report) -> str:
    accuracy = report.accuracy
    task = report.task_info
    if accuracy.defended is None:
        return ""
    if not report.method_info.defends:
        margin = f" (± {_points(accuracy.ci95)} points)" if accuracy.ci95 is not None else ""
        return task.clean_score(f"{accuracy.defended:.1%}", margin)
    cost = AccuracyCost.of(report)
    if not task.has_labels:
        return f"The cloud {task.score(f'{accuracy.defended:.1%}')} (± {cost.margin:.1f} points)."
    if cost.is_unknown:
        return f"The test split is too small to tell what the defence costs in {task.noun} ({cost})."
    if cost.may_be_zero:
        return f"The defence costs no measurable {task.noun} ({cost})."
    if cost.points < 0:
        return f"The defence raises {task.noun} by {cost._replace(points=-cost.points)}."
    return f"The defence costs {cost} of {task.noun}."


def _budget_sentence(report: Report) -> str:
    """Say why a budget was missed. That may be so even if the test split shows no loss."""
    budget = report.budget
    if budget is None or budget.met:
        return ""
    allowed = f"the budget of {budget.points:g} point{'' if budget.points == 1 else 's'}"
    trial = report.chosen_trial
    if trial and 100 * trial.loss > budget.points:
        return f"It is over {allowed}: on the rows that judge a budget, it lost {100 * trial.loss:.2f} points."
    if trial and 100 * trial.charge > budget.points:
        return (
            f"It could not be shown to keep {allowed}: on the rows that judge a budget, its loss was "
            f"{100 * trial.loss:z.2f} points, which counts as {100 * trial.charge:.2f} with the margin of error."
        )
    if budget.shortfall:
        return f"It does not count as keeping {allowed}, because it failed a check of its own."
    return f"It could not be shown to keep {allowed}."


def _information_sentence(report: Report) -> str:
    """Give the bound if there is one, or else the papers' estimate with its spread."""
    estimate = report.mutual_information
    if not report.method_info.defends:
        return ""
    if estimate.upper_bound_bits is not None:
        return f"It lets at most {bits_up(estimate.upper_bound_bits)} through in an average query."
    # The estimate is no evidence of privacy, and would be read as some where the attacks gave none.
    if estimate.loss is None or any(target.status == "inconclusive" for target in targets(report)):
        return ""
    spread = "" if estimate.loss_spread is None else f" (spread {100 * estimate.loss_spread:.1f} points)"
    if estimate.loss >= 1:
        return f"It takes the papers' MI estimate to zero or below{spread}, where the estimate measures nothing."
    verb = "lowers" if estimate.loss >= 0 else "raises"
    return f"It {verb} the papers' MI estimate by {abs(estimate.loss):.0%}{spread}."
