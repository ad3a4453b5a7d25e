"""Runs as a table, and as files to download."""

import json
from collections.abc import Sequence

import pandas as pd

from shredder_core.spec.report import Report
from shredder_core.views.wording import report_facts


def _hundred(rate: float | None) -> float | None:
    return None if rate is None else 100 * rate


def table(reports: Sequence[Report]) -> pd.DataFrame:
    frame = pd.DataFrame(
        {
            "Run": report.id,
            "Status": f"queued ({report.queue_position})" if report.queue_position else report.status,
            "Scenario": report.scenario,
            "Cut": report.cut,
            "Method": report.method,
            "Setting": report.setting,
            "Points lost": _hundred(report.accuracy.loss),
            "MI loss": _hundred(report.mutual_information.loss),
            "Attacker": _hundred(report.private.best),
            "SSIM": report.reconstruction.ssim,
            "1/SNR": report.noise.inverse_snr,
            "Seed": report.seed,
            "Asked (UTC)": pd.Timestamp(report.created),
        }
        for report in reports
    )
    return frame.astype(dict.fromkeys(["Points lost", "MI loss", "Attacker", "SSIM", "1/SNR"], float))


def side_by_side(report: Report) -> dict[str, str]:
    """All that a comparison shows of one run."""
    asked = {"Scenario": report.scenario, "Cut": report.cut, "Method": report.method, "Seed": str(report.seed)}
    settings = ", ".join(f"{name}={value}" for name, value in report.settings.items())
    figures = report_facts(report) if report.status == "finished" else {"Status": report.status}
    return {"Verdict": report.verdict or ""} | asked | {"Settings": settings} | figures


def as_json(reports: Sequence[Report]) -> str:
    return json.dumps([report.model_dump(mode="json") for report in reports], indent=2)


def as_csv(reports: Sequence[Report]) -> bytes:
    """A column for each of a report's single values, under its JSON path."""
    left_out = {"request", "labels", "versions", "stage", "progress", "queue_position"}
    frame = pd.json_normalize([report.model_dump(mode="json", exclude=left_out) for report in reports])
    single = [name for name in frame if not any(isinstance(value, list) for value in frame[name])]
    return csv_bytes(frame[single])


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """With the mark that tells a spreadsheet it is UTF-8, and no text that it would run as a formula."""

    def as_text(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    return frame.astype(object).map(as_text).to_csv(index=False).encode("utf-8-sig")
