"""Reports as a pandas DataFrame and as Plotly figures. Each library is imported when it is first needed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from shredder_core.api.stored_runs import get_run
from shredder_core.errors import ShredderError, quoted
from shredder_core.scenarios.registry import all_scenarios
from shredder_core.spec.report import Report

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotly.graph_objects import Figure


def to_dataframe(reports: Report | str | Iterable[Report | str]) -> DataFrame:
    """Tabulate runs, with one row for each run and one column for each single value.

    The columns are, in this order:

    - What was asked: `id`, `status`, `scenario`, `cut`, `method`, `method_title`, `knob_name`, `knob`, `budget`,
      `seed` and `precision`.
    - `effort` (of the audit), `learning_effort`, and `leak_status`, which is the run's worst status.
    - Every figure, under its path in the report with underscores for dots: `accuracy_loss`, `private_best`,
      `reconstruction_ssim`, `mutual_information_loss`, `budget_met` and so on. Rates are fractions.
    - `other_private_NAME_status` and so on, for each further private label.
    - `settings_NAME` for each setting that any of the runs has.
    - `attacks_NAME_defended`, `_clean`, `_floor`, `_ci95`, `_measure` and `_status` for each plug-in attack.
    - `verdict`, `warnings` (one to a line), `error`, `plugin`, `fingerprint` and `created`.

    Only the columns of further labels, settings and attacks depend on the runs. A figure is a float, which is NaN where
    it does not apply or has not been measured. Text and truth values have pandas' nullable types.

    Args:
        reports: One run or any number of them, as reports or ids. They may be of any scenarios, defences and states.

    Returns:
        A DataFrame whose rows are in the order given.

    Raises:
        ShredderError: If an item is neither a report nor the id of a stored run.

    Example:
        runs = shredder_core.to_dataframe(shredder_core.list_runs())
        runs.groupby(["method", "knob"])[["accuracy_loss", "private_best"]].mean()
    """
    from shredder_core.views.dataframe import tidy_dataframe

    return tidy_dataframe(_as_reports(reports))


def figures(reports: Report | str | Iterable[Report | str]) -> dict[str, Figure]:
    """Draw the dashboard's charts of one run, or of several runs together.

    One run has `attackers`, `trade_off`, `training` and `noise_histogram` (and `noise_histogram_2` if it learned two
    kinds of noise). A list has `trade_off`, and accuracy against each leak: `frontier_attacker`, `frontier_ssim`,
    `frontier_words` and `frontier_mi`. A chart that would have nothing in it is left out.

    Only runs of one scenario and cut can share a chart. If a list has several, each gets its own charts, with names
    such as `lenet-mnist/conv3/trade_off`.

    Args:
        reports: One run or a list of them, as reports or ids. A list's unfinished runs are left out.

    Returns:
        Plotly figures by name. They are made anew on each call, so you may restyle them.

    Raises:
        ShredderError: If an item is neither a report nor the id of a stored run.

    Example:
        reports = shredder_core.sweep("lenet-mnist", methods=["laplace", "shredder"])
        shredder_core.figures(reports)["frontier_attacker"].show()
    """
    from shredder_core.views.chart_sets import comparison_figures, run_figures

    runs = _as_reports(reports)
    published = {scenario.fingerprint: scenario.published for scenario in all_scenarios()}
    if isinstance(reports, Report | str):
        return run_figures(runs[0], published)
    return comparison_figures(runs, published)


def _as_reports(runs: Report | str | Iterable[Report | str]) -> list[Report]:
    """Turn one run or several into a list of reports, looking up any ids in the store."""
    # A report, a string and a dict can all be iterated, but none of them is a list of runs.
    is_list = isinstance(runs, Iterable) and not isinstance(runs, Report | str | Mapping)
    reports: list[Report] = []
    for run in runs if is_list else [runs]:
        if isinstance(run, Report):
            reports.append(run)
        elif isinstance(run, str):
            reports.append(get_run(run))
        else:
            raise ShredderError(f"Give reports or the ids of runs, not {quoted(run)}.")
    return reports
