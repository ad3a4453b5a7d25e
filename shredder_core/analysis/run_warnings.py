"""Reasons to be careful with a run's figures."""

from collections.abc import Sequence

from shredder_core.analysis.accuracy_cost import NEGLIGIBLE_POINTS, AccuracyCost
from shredder_core.analysis.seen_rows import seen_rows_warnings
from shredder_core.analysis.status import NEGLIGIBLE_GAIN, Evidence, label_evidence, reconstruction_evidence
from shredder_core.analysis.targets import Target, targets
from shredder_core.errors import counted, short_list
from shredder_core.spec.audit_plan import is_small, why_no_second_pass
from shredder_core.spec.leaks import Private
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import INPUT_CUT, Scenario

MI_WITHHELD = "MI loss is withheld."
_NEAR_CHANCE = "near chance"
# A network is near chance unless it closes this share of the gap between guessing and a perfect score.
_MIN_SHARE_OF_GAP = 0.1
# A margin on the cost in accuracy of more points than this is remarked on, however large the cost is.
_WIDE_MARGIN = 3.0


def run_warnings(report: Report, scenario: Scenario, not_finite: Sequence[str] = ()) -> list[str]:
    """List a judged report's warnings. `not_finite` has the paths of figures that were dropped from it."""
    warnings = [
        *_budget_warnings(report, scenario),
        *seen_rows_warnings(report, scenario),
        *scenario_warnings(scenario),
        *_crop_warnings(scenario),
        *_accuracy_warnings(report, scenario),
        *_empty_edge_warnings(report),
    ]
    for target in targets(report):
        warnings += _attacker_warnings(target)
    warnings += _small_attacker_warnings(report, scenario)
    if report.mutual_information.withheld:
        warnings.append(f"{MI_WITHHELD} {report.mutual_information.withheld}")
    if not_finite:
        warnings.append(
            f"Some figures overflowed or were undefined, and are left out: {short_list(not_finite)}. Look for huge "
            "values in the inputs."
        )
    return warnings


def scenario_warnings(scenario: Scenario) -> list[str]:
    """Warn if the scenario's network does hardly better than guessing."""
    # The notice was written with the test labels at hand, so it knows the commonest class's share.
    if notices := [notice.removeprefix("Warning: ") for notice in scenario.notices if _NEAR_CHANCE in notice]:
        return [notice[0].upper() + notice[1:] for notice in notices]
    chance = 1 / len(scenario.public.classes)
    if scenario.outputs or scenario.clean_accuracy > chance + _MIN_SHARE_OF_GAP * (1 - chance):
        return []
    return [
        f"The clean accuracy, {scenario.clean_accuracy:.1%}, is {_NEAR_CHANCE} ({chance:.1%}), so no privacy figure "
        "will mean much."
    ]


def _empty_edge_warnings(report: Report) -> list[str]:
    """Warn if a defence that works by retraining the edge was given none."""
    if not (report.method_info.retrains and report.cut == INPUT_CUT and not report.cost.clean_edge_operations):
        return []
    return [f"{report.method_info.title} retrains the edge's layers, and at the input there are none. Cut later."]


def _crop_warnings(scenario: Scenario) -> list[str]:
    """Warn that crops of one photograph are not independent inputs."""
    if scenario.photographs is None:
        return []
    return [
        f"The {scenario.sizes['test']:,} test inputs are crops of only "
        f"{counted(len(scenario.photographs.test), 'photograph')}. "
        "Margins and statuses hold for other crops of those, and not for photographs in general."
    ]


def _budget_warnings(report: Report, scenario: Scenario) -> list[str]:
    """Warn if the budget was missed, could not be checked, or held only on the held-out rows."""
    budget = report.budget
    if budget is None:
        return []
    warnings = []
    if not budget.met:
        remedy = "Try a larger budget, more effort or a deeper cut."
        if budget.shortfall:
            remedy = f"{budget.shortfall}. Try other settings, or another cut."
        warnings.append(
            f"No setting met the budget of {counted(budget.points, 'point')}, so this run's figures are not those of a "
            f"defence within it. {remedy}"
        )
    cost = AccuracyCost.of(report)
    if not budget.conclusive:
        warnings.append(
            f"The data is too small to tell whether the budget of {counted(budget.points, 'point')} holds: it was "
            f"judged on {budget.rows or scenario.sizes['holdout']:,} held-out inputs, without a full margin of error."
        )
    elif budget.met and cost.points - cost.margin > budget.points:
        warnings.append(f"The budget held on the held-out rows, but the test split lost {cost}.")
    return warnings


def _accuracy_warnings(report: Report, scenario: Scenario) -> list[str]:
    """Warn if the cost in accuracy is too uncertain to use, or is a gain."""
    cost = AccuracyCost.of(report)
    if not report.method_info.defends:
        return []
    if cost.margin > _WIDE_MARGIN:
        return [
            f"The cost in {report.task_info.noun} is uncertain: on {scenario.sizes['test']:,} test inputs, it may "
            f"be anything from {cost.points - cost.margin:z.1f} to {cost.points + cost.margin:z.1f} points."
        ]
    if -cost.points < NEGLIGIBLE_POINTS:
        return []
    if cost.may_be_zero:
        cause = "That is within the margin of error."
    else:
        cause = "It may have learned this data's quirks, such as which classes are common, and harm other data."
    return [f"The defence raised {report.task_info.noun} by {cost._replace(points=-cost.points)}. {cause}"]


def _attacker_warnings(target: Target) -> list[str]:
    """Warn of signs that the attackers of one target are weaker than a real one would be."""
    section = target.section
    if isinstance(section, Private):
        evidence = label_evidence(section)
        attackers = f"attackers of {target.subject}"
        score_format = "z.0%"
        outdone_clean = section.outdone_clean
    else:
        evidence = reconstruction_evidence(section)
        attackers = "decoders"
        score_format = "z.0%" if section.main and section.main.measure.is_share else "z.2f"
        outdone_clean = None
    if evidence is None:
        return []

    warnings = []
    if outdone_clean is not None or evidence.clean_is_outdone:
        warnings.append(_outdone_warning(evidence, attackers, score_format, outdone_clean))
    elif -evidence.clean_gain > max(evidence.clean_margin, NEGLIGIBLE_GAIN):
        warnings.append(
            f"Even undefended, the {attackers} ({evidence.clean:{score_format}}) do not reach the floor "
            f"({evidence.floor:{score_format}}). Assume that a real one gets at least the floor."
        )
    if evidence.few_rows is not None:
        warnings.append(
            f"The {attackers} had in effect {counted(evidence.few_rows, 'input')} to learn from, which is very few. "
            "One with more data may get much more."
        )
    return warnings


def _small_attacker_warnings(report: Report, scenario: Scenario) -> list[str]:
    """Warn if good news rests on small attackers alone, which a defence can fool far more than residual ones."""
    if report.effort is None or not why_no_second_pass(scenario, report.effort):
        return []
    # On a small scenario the small attackers get nearly all there is, so one that is left at the floor is believed.
    doubtful = ("reduced",) if is_small(scenario) else ("reduced", "hidden")
    subjects = [target.subject for target in targets(report) if target.status in doubtful]
    if not subjects:
        return []
    return [
        f"Only small attackers were trained against {' and '.join(subjects)}, and larger ones may get much more. "
        "Attack the run harder before you rely on it."
    ]


def _outdone_warning(evidence: Evidence, attackers: str, score_format: str, replaced_clean: float | None) -> str:
    clean = evidence.clean if replaced_clean is None else replaced_clean
    opening = (
        f"The {attackers} did better with the defence ({evidence.defended:{score_format}}) than without it "
        f"({clean:{score_format}})."
    )
    if replaced_clean is None:
        return f"{opening} Either the undefended attack is too weak, or the defence makes the leak easier to use."
    return (
        f"{opening} This defence cannot add information, so the undefended attack was too weak, and its figures "
        "have been raised to match. A stronger one may get more of both."
    )
