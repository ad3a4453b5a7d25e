"""The costs of each cut as a table of text."""

from collections.abc import Sequence
from typing import NamedTuple

from shredder_core.analysis.cut_cost import CutCost, format_judged_leak, format_judged_points
from shredder_core.analysis.partition import Partition
from shredder_core.views.status import StatusCell
from shredder_core.views.wording import MISSING, format_bytes, format_count, format_shape, percent, rounded


class TextTable(NamedTuple):
    """A table whose cells are already formatted."""

    columns: list[str]
    rows: list[list[str]]


def cut_table(result: Partition) -> TextTable:
    """Tabulate the cuts between the baselines of cloud only and device only, with a scan's figures if it has any."""
    first = result.cuts[0]
    all_operations = first.edge_operations + first.cloud_operations
    cloud_only = _cost_cells("the input", result.input_bytes, 0, (0, result.input_upload_ms, result.whole_ms))
    rows = [{"Cut": "cloud only"} | cloud_only]
    is_scanned = any(cut.run for cut in result.cuts)
    measure = next((cut.leak_measure for cut in result.cuts if cut.leak_measure), "Leak")
    subjects = dict.fromkeys(subject for cut in result.cuts for subject in cut.statuses)
    for cut in result.cuts:
        row = {"Cut": f"{cut.name} *" if cut.recommended else cut.name}
        if is_scanned:  # The table is wider than a screen, so what the scan is for comes first.
            row |= {
                f"{measure}, undefended": rounded(cut.clean_leak),
                "Defended": rounded(cut.leak),
                "Leak that decides": _judged_leak_cell(cut),
                "Points lost": rounded(cut.points_lost, 2),
                "Points that decide": _judged_points_cell(cut),
            }
        times = (cut.edge_ms, cut.upload_ms, cut.cloud_ms)
        row |= _cost_cells(format_shape(cut.shape), cut.bytes, cut.edge_operations, times)
        if is_scanned:
            row |= {"Cloud adds": _cloud_gain_cell(cut), "MI loss": percent(cut.mi_loss)}
            for subject in subjects:
                row[f"Status of {subject}"] = (
                    StatusCell.of(cut.statuses[subject]) if subject in cut.statuses else MISSING
                )
            row["Effort"] = cut.effort or MISSING
        rows.append(row)
    rows.append({"Cut": "device only"} | _cost_cells("nothing", 0, all_operations, (first.edge_only_ms, 0, 0)))

    # The baselines have no figures from the scan.
    columns = list(rows[1])
    return TextTable(columns, [[row.get(column, "") for column in columns] for row in rows])


def status_rows(cuts: Sequence[CutCost]) -> list[dict[str, str]]:
    """Return a row for each scanned cut: its figures beside those that are held against the limits, and statuses."""
    subjects = dict.fromkeys(subject for cut in cuts for subject in cut.statuses)
    any_rejected = any(cut.broken_limit for cut in cuts)
    return [
        {
            "Cut": f"{cut.name} ★" if cut.recommended else cut.name,
            "Effort": cut.effort or MISSING,
            "Leak, undefended": rounded(cut.clean_leak),
            "Leak, defended": rounded(cut.leak),
            "Leak that decides (validation + margin)": _judged_leak_cell(cut),
            "Points lost": f"{rounded(cut.points_lost, 2)} ± {rounded(cut.points_margin, 2)}",
            "Points that decide (hold-out + margin)": _judged_points_cell(cut),
            **({"Limits": cut.broken_limit or "kept"} if any_rejected else {}),
            **{f"Status of {subject}": StatusCell.of(cut.statuses.get(subject)) for subject in subjects},
            "Device only": percent(cut.device_only),
            "Cloud adds": _cloud_gain_cell(cut),
        }
        for cut in cuts
    ]


def _judged_leak_cell(cut: CutCost) -> str:
    return MISSING if cut.judged_leak is None else format_judged_leak(cut.judged_leak)


def _judged_points_cell(cut: CutCost) -> str:
    return MISSING if cut.judged_points is None else format_judged_points(cut.judged_points)


def _cloud_gain_cell(cut: CutCost) -> str:
    """Give the most that the cloud adds to the device alone, in points."""
    if cut.cloud_gain is None:
        return MISSING
    return "nothing" if cut.send_nothing else f"≤ {cut.cloud_gain:.1f} ± {rounded(cut.cloud_gain_margin, 1)}"


def _cost_cells(sends: str, byte_count: int, operations: int, times_ms: tuple[float, float, float]) -> dict[str, str]:
    """Give what is sent, the edge's work, and the times on the edge, on the link and in the cloud."""
    times = zip(("Edge ms", "Upload ms", "Cloud ms", "Total ms"), (*times_ms, sum(times_ms)), strict=True)
    cells = {"Sends": sends, "Bytes": format_bytes(byte_count), "Edge operations": format_count(operations)}
    return cells | {column: f"{value:,.2f}" for column, value in times}
