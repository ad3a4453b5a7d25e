"""The Runs page's table, and the files that it offers to download."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING, NamedTuple

from shredder_core.spec.report import Report
from shredder_core.views.facts import report_facts
from shredder_core.views.status import badge, statuses
from shredder_core.views.wording import MISSING, percent, points, rounded

if TYPE_CHECKING:  # pandas is slow to import, and only a download needs it.
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


class Column(NamedTuple):
    """One column of the table."""

    title: str
    order: str | None
    """The key of a report by which its heading sorts the runs, if it can."""
    text: Callable[[Report], str]
    numeric: bool = False
    is_html: bool = False


def _state(report: Report) -> str:
    return f"queued ({report.queue_position})" if report.queue_position else report.status


def _leak_badges(report: Report) -> str:
    return " ".join(badge(status, name) for name, status in statuses(report)) if report.status == "finished" else ""


def _reconstruction(report: Report) -> str:
    main = report.reconstruction.main
    return main.measure.brief(main.defended) if main else MISSING


def _asked(report: Report) -> str:
    if report.created is None:
        return MISSING
    moment = datetime.fromisoformat(report.created)
    return f"{moment.day} {moment:%b, %H:%M}"


COLUMNS = (
    Column("Run", "id", lambda report: report.id),
    Column("Status", "status", _state),
    Column("Scenario", "scenario", lambda report: report.scenario),
    Column("Cut", "cut", lambda report: report.cut),
    Column("Method", "method", lambda report: report.method),
    Column("Setting", None, lambda report: report.setting),
    Column("Leak", None, _leak_badges, is_html=True),
    Column("Effort", "effort", lambda report: report.effort or MISSING),
    Column("Points lost", "accuracy.loss", lambda report: points(report.accuracy.loss), True),
    Column("MI loss", "mutual_information.loss", lambda report: percent(report.mutual_information.loss), True),
    Column("Attacker", "private.best", lambda report: percent(report.private.best), True),
    Column("Reconstruction", "reconstruction", _reconstruction, True),
    Column("1/SNR", "noise.inverse_snr", lambda report: rounded(report.noise.inverse_snr, 2), True),
    Column("Seed", "seed", lambda report: str(report.seed), True),
    Column("Asked (UTC)", "created", _asked, True),
)


def html_cells(report: Report) -> list[str]:
    """Return the HTML of a run's cell in each of `COLUMNS`."""
    return [column.text(report) if column.is_html else escape(column.text(report)) for column in COLUMNS]


def description(report: Report) -> str:
    """Say in one line what a run was asked to do."""
    return ", ".join(filter(None, [report.scenario, report.cut, report.method, report.setting, f"seed {report.seed}"]))


def side_by_side(report: Report) -> dict[str, str]:
    """Return one run's column in the comparison of two runs."""
    request_facts = {
        "Verdict": report.verdict or "",
        "Scenario": report.scenario,
        "Cut": report.cut,
        "Method": report.method,
        "Seed": str(report.seed),
        "Settings": ", ".join(f"{name}={value}" for name, value in report.settings.items()),
    }
    if report.status != "finished":
        return request_facts | {"Status": report.status}
    return request_facts | report_facts(report)


def as_json(reports: Sequence[Report]) -> str:
    """Write the whole reports as a JSON array."""
    return json.dumps([report.model_dump(mode="json") for report in reports], indent=2)


def as_csv(reports: Sequence[Report]) -> bytes:
    """Write a row for each run, with each of its single values under its JSON path."""
    from shredder_core.views.dataframe import flatten_reports

    return csv_bytes(flatten_reports(reports))


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Write CSV for a spreadsheet: UTF-8 with a byte order mark, and no text that it would run as a formula."""
    return (
        frame.astype(object).map(_quote_formula).rename(columns=_quote_formula).to_csv(index=False).encode("utf-8-sig")
    )


def _quote_formula(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
