"""Reports flattened into DataFrames, with one row for each run."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args, get_origin

import pandas as pd
from pydantic import BaseModel

from shredder_core.analysis.targets import worst_status
from shredder_core.spec.leaks import Private
from shredder_core.spec.report import AttackResult, Report

# The report's groups of figures, in the order of their columns.
_FIGURE_GROUPS = (
    "accuracy",
    "private",
    "reconstruction",
    "mutual_information",
    "noise",
    "normalised",
    "fairness",
    "geometry",
    "cost",
    "budget",
    "seconds",
)
_ATTACK_FIELDS = ("defended", "clean", "floor", "ci95", "measure", "status")
_NOT_FLATTENED: dict[str, Any] = {
    **dict.fromkeys(["labels", "versions", "stage", "progress", "seconds_left", "queue_position"], True),
    # The report repeats these. The rest of the request, such as the precision, is nowhere else.
    "request": {"scenario", "cut", "method", "settings", "seed", "plugin"},
}
_NUMBER = "float64"
_TEXT = "string"
_BOOLEAN = "boolean"


def flatten_reports(reports: Sequence[Report]) -> pd.DataFrame:
    """Give each of the reports' single values a column, named by its JSON path, such as `accuracy.loss`."""
    frame = pd.json_normalize(
        [_split_intervals(report.model_dump(mode="json", exclude=_NOT_FLATTENED)) for report in reports]
    )
    return frame[[path for path in frame if not any(isinstance(value, list) for value in frame[path])]]


def _split_intervals(report: dict[str, Any]) -> dict[str, Any]:
    """Replace each `share_interval` of a dumped report by its two ends, `share_low` and `share_high`."""
    for section in (report["private"], report["reconstruction"], *(report["other_private"] or {}).values()):
        section["share_low"], section["share_high"] = section.pop("share_interval") or (None, None)
    return report


def tidy_dataframe(reports: Sequence[Report]) -> pd.DataFrame:
    """Build the DataFrame that `shredder_core.to_dataframe` describes."""
    flat = flatten_reports(reports)
    columns = (
        _request_columns(reports)
        | _figure_columns(flat)
        | _other_private_columns(reports, flat)
        | _setting_columns(reports)
        | _attack_columns(reports)
        | _remark_columns(reports)
    )
    return pd.DataFrame(columns)


def _request_columns(reports: Sequence[Report]) -> dict[str, pd.Series]:
    return {
        "id": pd.Series([report.id for report in reports], dtype=_TEXT),
        "status": pd.Series([report.status for report in reports], dtype=_TEXT),
        "scenario": pd.Series([report.scenario for report in reports], dtype=_TEXT),
        "cut": pd.Series([report.cut for report in reports], dtype=_TEXT),
        "method": pd.Series([report.method for report in reports], dtype=_TEXT),
        "method_title": pd.Series([report.method_info.title for report in reports], dtype=_TEXT),
        "knob_name": pd.Series([report.method_info.knob for report in reports], dtype=_TEXT),
        "knob": pd.Series([report.knob for report in reports], dtype=_NUMBER),
        "budget": pd.Series([report.request.budget for report in reports], dtype=_NUMBER),
        "seed": pd.Series([report.seed for report in reports], dtype="int64"),
        "precision": pd.Series([report.request.precision for report in reports], dtype=_TEXT),
        "effort": pd.Series([report.effort for report in reports], dtype=_TEXT),
        "learning_effort": pd.Series([report.request.effort for report in reports], dtype=_TEXT),
        "leak_status": pd.Series([worst_status(report) for report in reports], dtype=_TEXT),
    }


def _figure_columns(flat: pd.DataFrame) -> dict[str, pd.Series]:
    """Make a column for every figure that a report can hold, whether or not any of these runs has it."""
    dtypes: dict[str, str] = {}
    for group in _FIGURE_GROUPS:
        dtypes |= _dtypes(group, Report.model_fields[group].annotation)
    del dtypes["budget.points"]  # the column `budget` has it, for unfinished runs too
    figures = flat.reindex(columns=list(dtypes)).astype(dtypes)
    return {path.replace(".", "_"): figures[path] for path in dtypes}


def _other_private_columns(reports: Sequence[Report], flat: pd.DataFrame) -> dict[str, pd.Series]:
    """Make the columns of `private` again for each further private label that any of the runs has."""
    columns: dict[str, pd.Series] = {}
    for name, column in _snake_case({name for report in reports for name in report.other_private or {}}).items():
        prefix = f"other_private.{name}"
        dtypes = _dtypes(prefix, Private)
        figures = flat.reindex(columns=list(dtypes)).astype(dtypes)
        columns |= {f"other_private_{column}_{path.removeprefix(f'{prefix}.')}": figures[path] for path in dtypes}
    return columns


def _dtypes(path: str, annotation: Any) -> dict[str, str]:
    """Map the path of each single value in a field of this type to its column's dtype. Lists are left out."""
    if get_origin(annotation) is list:
        return {}
    if path.endswith(".share_interval"):
        return {f"{path.removesuffix('interval')}{end}": _NUMBER for end in ("low", "high")}
    options = get_args(annotation) or (annotation,)
    model = next((option for option in options if isinstance(option, type) and issubclass(option, BaseModel)), None)
    if model:
        dtypes: dict[str, str] = {}
        for name, field in model.model_fields.items():
            dtypes |= _dtypes(f"{path}.{name}", field.annotation)
        return dtypes
    if bool in options:
        return {path: _BOOLEAN}
    if int in options or float in options:
        return {path: _NUMBER}
    return {path: _TEXT}


def _setting_columns(reports: Sequence[Report]) -> dict[str, pd.Series]:
    """Make a column for each setting. It holds text if any defence gives that setting a string."""
    columns = {}
    for name, column in _snake_case({name for report in reports for name in report.settings}).items():
        values = [report.settings.get(name) for report in reports]
        is_text = any(isinstance(value, str) for value in values)
        columns[f"settings_{column}"] = pd.Series(values, dtype=_TEXT if is_text else _NUMBER)
    return columns


def _attack_columns(reports: Sequence[Report]) -> dict[str, pd.Series]:
    """Make columns for each plug-in attack that any of the runs has faced."""
    rows_by_attack: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    for row, report in enumerate(reports):
        for attack in report.attacks:
            rows_by_attack[attack.name][row] = attack.model_dump()
    columns = {}
    for name, column in _snake_case(set(rows_by_attack)).items():
        results = [rows_by_attack[name].get(row, {}) for row in range(len(reports))]
        for field in _ATTACK_FIELDS:
            dtype = _dtypes(field, AttackResult.model_fields[field].annotation)[field]
            columns[f"attacks_{column}_{field}"] = pd.Series([result.get(field) for result in results], dtype=dtype)
    return columns


def _remark_columns(reports: Sequence[Report]) -> dict[str, pd.Series]:
    origins = [report.request.origin for report in reports]
    created = pd.Series([report.created for report in reports], dtype=_TEXT)
    return {
        "verdict": pd.Series([report.verdict for report in reports], dtype=_TEXT),
        "warnings": pd.Series(["\n".join(report.warnings) or None for report in reports], dtype=_TEXT),
        "error": pd.Series([report.error for report in reports], dtype=_TEXT),
        "plugin": pd.Series([origin.source if origin else None for origin in origins], dtype=_TEXT),
        "fingerprint": pd.Series([report.request.fingerprint for report in reports], dtype=_TEXT),
        "created": pd.to_datetime(created, utc=True, format="ISO8601").dt.as_unit("us"),
    }


def _snake_case(names: set[str]) -> dict[str, str]:
    """Map names, in sorted order, to their spelling with underscores. A name keeps its hyphens if that would clash."""
    spellings = [name.replace("-", "_") for name in sorted(names)]
    return {
        name: spelling if spellings.count(spelling) == 1 else name
        for name, spelling in zip(sorted(names), spellings, strict=True)
    }
