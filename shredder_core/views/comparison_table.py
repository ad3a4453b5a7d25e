"""Defences at one budget as a table, for a page, a terminal, a spreadsheet or a paper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shredder_core.analysis.comparison import Spread, by_method
from shredder_core.analysis.status import is_unbalanced
from shredder_core.analysis.targets import targets, worst
from shredder_core.errors import counted
from shredder_core.spec.measures import INPUT_MEASURES, InputMeasure
from shredder_core.spec.report import AttackResult, Report
from shredder_core.views.latex import latex_tables
from shredder_core.views.run_table import csv_bytes
from shredder_core.views.status import StatusCell
from shredder_core.views.wording import MISSING, as_percentage, bound, format_bytes, format_count

Row = dict[str, object]


@dataclass(frozen=True)
class _Column:
    """A numeric column: how to read a run's value, and how to write it."""

    title: str
    value: Callable[[Report], float | None]
    format: Callable[[float], str]
    shows_deviation: bool = True


def _signed_count(count: float) -> str:
    return ("−" if count < 0 else "") + format_count(abs(count))


def _device_only_loss(run: Report) -> float | None:
    accuracy = run.accuracy
    return None if accuracy.device_only is None else 100 * ((accuracy.clean or 0) - accuracy.device_only)


def _input_column(measure: InputMeasure) -> _Column:
    def score(run: Report) -> float | None:
        value = getattr(run.reconstruction, measure.name)
        return None if value is None else measure.factor * value

    return _Column(measure.axis_title, score, ("{:.1f}" if measure.is_share else "{:z.3f}").format)


_RESULT_COLUMNS = (
    _Column("Points lost", lambda run: as_percentage(run.accuracy.loss), "{:z.2f}".format),
    _Column("Best attacker (%)", lambda run: as_percentage(run.private.best), "{:.1f}".format),
    *map(_input_column, INPUT_MEASURES.values()),
    _Column("MI loss (%)", lambda run: as_percentage(run.mutual_information.loss), "{:z.0f}".format),
    _Column("Bound (bits)", lambda run: run.mutual_information.upper_bound_bits, bound),
)
_UNBALANCED_COLUMNS = (
    _Column("Balanced accuracy (%)", lambda run: as_percentage(run.private.balanced), "{:.1f}".format),
    _Column("AUC", lambda run: run.private.auc, "{:.3f}".format),
)
_COST_COLUMNS = (
    _Column("Device-only loss", _device_only_loss, "{:z.2f}".format, shows_deviation=False),
    _Column("Trained parameters", lambda run: run.cost.trainable_parameters, format_count, shows_deviation=False),
    _Column("Stored bytes", lambda run: run.noise.stored_bytes, format_bytes, shows_deviation=False),
    _Column("Extra edge operations", lambda run: run.cost.edge_operations, _signed_count, shows_deviation=False),
    _Column("Seconds to learn", lambda run: run.seconds.learn, "{:.0f}".format, shows_deviation=False),
)
_DETAIL_TITLES = {
    *("Setting", "Effort", "MI loss (%)", "Bound (bits)", "Retrains", "Private labels"),
    *(column.title for column in _COST_COLUMNS),
}
_OVER_BUDGET = "over budget"
_NOT_TUNED = "not tuned"


def comparison_rows(reports: Sequence[Report], *, exact: bool = False) -> list[Row]:
    """Return a row for each defence, averaged over its seeds, and then a row for the floor.

    Cells are formatted text, or with `exact` they are numbers, each deviation has a column of its own, and further
    columns say what was asked, so that the table can be read on its own.
    """
    groups = list(by_method(reports).values())
    if not groups:
        return []
    finished = [run for runs in groups for run in runs]
    unbalanced = _UNBALANCED_COLUMNS if any(is_unbalanced(run.private) for run in finished) else ()
    columns = [*_RESULT_COLUMNS[:2], *unbalanced, *_RESULT_COLUMNS[2:], *_attack_columns(reports)]
    result_columns = _with_values(columns, finished)
    status_titles = [target.title for run in finished for target in targets(run) if target.status]
    cost_columns = _with_values(_COST_COLUMNS, finished)
    cells = _number_cells if exact else _text_cells

    rows: list[Row] = []
    for runs in groups:
        method = runs[0].method_info
        rows.append(
            {
                "Defence": method.title,
                "Setting": _describe_setting(runs),
                **_status_cells(status_titles, runs),
                **cells(result_columns, runs),
                "Retrains": "yes" if method.retrains else "no",
                "Private labels": "yes" if method.uses_private_label(runs[0].settings) else "no",
                **cells(cost_columns, runs),
                **(_request_cells(runs) if exact else {}),
            }
        )
    blank_row: Row = dict.fromkeys(rows[0], None if exact else MISSING)
    rows.append(blank_row | {"Defence": "Floor"} | cells(result_columns, [_floor_report(finished[0])]))
    return rows


def _request_cells(runs: Sequence[Report]) -> Row:
    request = runs[0].request
    return {
        "Scenario": request.scenario,
        "Cut": request.cut,
        "Precision": ", ".join(dict.fromkeys(run.request.precision for run in runs)),
        "Budget (points)": request.budget,
        "Seeds": len(runs),
        "Runs": " ".join(run.id for run in runs),
    }


def _status_cells(titles: Sequence[str], runs: Sequence[Report]) -> Row:
    """Give each target's worst status over the seeds, and the efforts of their audits. No titles give no cells."""
    if not titles:
        return {}
    statuses = [{target.title: target.status for target in targets(run)} for run in runs]
    cells: Row = {title: StatusCell.of(worst(each.get(title) for each in statuses)) for title in titles}
    return cells | {"Effort": ", ".join(dict.fromkeys(run.effort or "unknown" for run in runs))}


def _with_values(columns: Sequence[_Column], runs: Sequence[Report]) -> list[_Column]:
    """Keep the columns in which at least one of the runs has a value."""
    return [column for column in columns if any(column.value(run) is not None for run in runs)]


def _attack_columns(reports: Sequence[Report]) -> list[_Column]:
    """Make a column for each plug-in attack that has finished on any of the runs."""
    attacks = {attack.name: attack for report in reports for attack in report.attacks if attack.status == "finished"}
    return [_attack_column(attacks[name]) for name in sorted(attacks)]


def _attack_column(example: AttackResult) -> _Column:
    def score(report: Report) -> float | None:
        return next((attack.defended for attack in report.attacks if attack.name == example.name), None)

    measure = INPUT_MEASURES.get(example.measure or "")
    if measure and not measure.is_share:
        return _Column(f"{example.title} ({measure.title})", score, "{:.3f}".format)
    return _Column(f"{example.title} (%)", lambda report: as_percentage(score(report)), "{:.1f}".format)


def _number_cells(columns: Sequence[_Column], runs: Sequence[Report]) -> Row:
    cells: Row = {}
    for column in columns:
        spread = Spread.of(map(column.value, runs))
        cells[column.title] = spread.mean if spread else None
        if column.shows_deviation and len(runs) > 1:
            cells[f"{column.title}, sd"] = spread.deviation if spread else None
    return cells


def _text_cells(columns: Sequence[_Column], runs: Sequence[Report]) -> Row:
    cells: Row = {}
    for column in columns:
        spread = Spread.of(map(column.value, runs))
        if spread is None:
            cells[column.title] = MISSING
        elif column.shows_deviation and len(runs) > 1:
            cells[column.title] = f"{column.format(spread.mean)} ± {column.format(spread.deviation)}"
        else:
            cells[column.title] = column.format(spread.mean)
    return cells


def _describe_setting(runs: Sequence[Report]) -> str:
    """Give the knob's value, or its range if the seeds chose different ones, and say if any missed the budget."""
    method = runs[0].method_info
    if method.knob is None:
        return f"no knob, so {_NOT_TUNED} to the budget" if method.defends else MISSING
    text = MISSING
    if knobs := [run.knob for run in runs if run.knob is not None]:
        lowest = f"{min(knobs):g}"
        highest = f"{max(knobs):g}"
        span = lowest if lowest == highest else f"{lowest}–{highest}"
        text = f"{method.symbol} = {span}"
    if any(run.budget and not run.budget.met for run in runs):
        text += f" ({_OVER_BUDGET})"
    return text


def _floor_report(report: Report) -> Report:
    """Make a report whose leaks are this run's floors, so that the same columns can read them."""
    floor = Report.pending(report.request)
    floor.private.best = report.private.floor
    floor.private.balanced = report.private.balanced_floor
    if main := report.reconstruction.main:
        setattr(floor.reconstruction, main.measure.name, main.floor)
    floor.attacks = [attack.model_copy(update={"defended": attack.floor}) for attack in report.attacks]
    return floor


def split_rows(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Divide the text of `comparison_rows` into a table of the figures that decide, and one of settings and costs.

    Both start with the defence. In the first, its name says if its row is no fair comparison. The second has no floor.
    """
    main = [{title: cell for title, cell in row.items() if title not in _DETAIL_TITLES} for row in rows]
    for main_row, row in zip(main, rows, strict=True):
        caveats = [caveat for caveat in (_OVER_BUDGET, _NOT_TUNED) if caveat in str(row.get("Setting"))]
        main_row["Defence"] = f"{row['Defence']} ({caveats[0]})" if caveats else row["Defence"]
    details = [
        {title: cell for title, cell in row.items() if title == "Defence" or title in _DETAIL_TITLES}
        for row in rows[:-1]
    ]
    return main, details


def comparison_csv(reports: Sequence[Report]) -> bytes:
    """Write the comparison for a spreadsheet, with unrounded numbers and with what was asked of each defence."""
    import pandas as pd  # slow to import, and most commands never need it

    return csv_bytes(pd.DataFrame(comparison_rows(reports, exact=True)))


def comparison_latex(reports: Sequence[Report]) -> str:
    """Write the comparison as LaTeX tables, under a caption that says what was compared."""
    groups = list(by_method(reports).values())
    if not groups:
        return ""
    run = groups[-1][0]  # The undefended run, which has no budget, comes first.
    conditions = [f"Defences of {run.scenario}, cut after {run.cut} and sent as {run.request.precision}"]
    if run.request.budget is not None:
        conditions.append(f"each allowed to lose {counted(run.request.budget, 'point')} of {run.task_info.noun}")
    seeds = max(map(len, groups))
    spread = f" Each is the mean ± the standard deviation over {counted(seeds, 'seed')}." if seeds > 1 else ""
    return as_latex(comparison_rows(reports), f"{', '.join(conditions)}.", spread)


def as_latex(rows: Sequence[Row], subject: str = "Defences at one budget.", note: str = "") -> str:
    """Write the text of `comparison_rows` as the two tables of `split_rows`, for pdflatex with booktabs."""
    if not rows:
        return ""
    main, details = split_rows(rows)
    caption = (
        f"{subject} The figures are from the test split.{note} "
        "The floor is what an attacker gets from the public answer alone."
    )
    return latex_tables(main, caption) + "\n" + latex_tables(details, "The same defences' settings and costs.")
