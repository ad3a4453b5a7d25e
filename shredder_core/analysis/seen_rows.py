"""Warning that a budget may have been checked on rows that the network was trained on."""

import math

from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario

_Z95 = 1.959964
# A smaller gap in accuracy between the hold-out and test splits is not worth a warning, however many rows show it.
_MIN_GAP = 0.02


def seen_rows_warnings(report: Report, scenario: Scenario) -> list[str]:
    """Warn if the network does clearly better on the hold-out split than on the test split, or may have seen it."""
    if report.budget is None:
        return []
    holdout = report.budget.holdout_accuracy
    test = report.accuracy.clean
    if holdout is not None and test is not None and _is_clearly_above(holdout, test, scenario.sizes):
        if scenario.trained_here:
            cause = "It was trained on neither, so their inputs differ, and"
        else:
            cause = "It may have been trained on the hold-out's rows, and then"
        return [
            f"With no defence, the network is right {holdout:.1%} of the time on the hold-out split but {test:.1%} on "
            f"the test split. {cause} the budget need not hold on fresh inputs. Go by the loss on the test split."
        ]
    if _holdout_is_unseen(scenario):
        return []
    if scenario.holdout_is_unseen is None:
        remedy = "Add the scenario again, with the rows that it never saw marked as test."
    else:
        remedy = "Give more rows that it never saw, marked as test or as `test_data`."
    return [f"The budget was checked on rows that the network may have been trained on. {remedy}"]


def _holdout_is_unseen(scenario: Scenario) -> bool:
    if scenario.holdout_is_unseen is not None:
        return scenario.holdout_is_unseen
    return scenario.trained_here


def _is_clearly_above(holdout: float, test: float, sizes: dict[str, int]) -> bool:
    """Compare two accuracies by the test for two proportions, with a pooled variance."""
    holdout_rows = sizes["holdout"]
    test_rows = sizes["test"]
    pooled = (holdout * holdout_rows + test * test_rows) / (holdout_rows + test_rows)
    margin = _Z95 * math.sqrt(pooled * (1 - pooled) * (1 / holdout_rows + 1 / test_rows))
    return holdout - test > max(margin, _MIN_GAP)
