"""The Runs page's table, and the files that it offers to download."""

import json
from collections.abc import Sequence

import pandas as pd

from shredder_core.spec.report import Report
from shredder_core.views.dataframe import flatten_reports
from shredder_core.views.facts import report_facts
from shredder_core.views.status import status_style, statuses
from shredder_core.views.wording import as_percentage

_NUMERIC_COLUMNS = ("Points lost", "MI loss", "Attacker", "SSIM", "1/SNR")
_FORMULA_STARTS = ("=", "+", "-", "@")


def table(reports: Sequence[Report]) -> pd.DataFrame:
    """Tabulate the runs' headline figures under headings for people to read."""
    frame = pd.DataFrame(
        {
            "Run": report.id,
            "Status": f"queued ({report.queue_position})" if report.queue_position else report.status,
            "Scenario": report.scenario,
            "Cut": report.cut,
            "Method": report.method,
            "Setting": report.setting,
            "Leak": list(leak_colours(report)),
            "Effort": report.effort,
            "Points lost": as_percentage(report.accuracy.loss),
            "MI loss": as_percentage(report.mutual_information.loss),
            "Attacker": as_percentage(report.private.best),
            "SSIM": report.reconstruction.ssim,
            "1/SNR": report.noise.inverse_snr,
            "Seed": report.seed,
            "Asked (UTC)": pd.Timestamp(report.created),
        }
        for report in reports
    )
    return frame.astype(dict.fromkeys(_NUMERIC_COLUMNS, float))


def leak_colours(report: Report) -> dict[str, str]:
    """Give a finished run's statuses in words, such as `digit hidden`, each with its colour."""
    if report.status != "finished":
        return {}
    styles = [(name, status_style(status)) for name, status in statuses(report)]
    return {f"{name} {style.word}": style.colour for name, style in styles}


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
