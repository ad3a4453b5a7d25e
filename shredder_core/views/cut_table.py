"""The costs of each cut as a table of text."""

from collections.abc import Sequence
from typing import NamedTuple

from shredder_core.analysis.cut_cost import CutCost
from shredder_core.analysis.partition import Partition
from shredder_core.views.status import StatusCell
from shredder_core.views.wording import MISSING, format_bytes, format_count, format_shape, percent, rounded


class TextTable(NamedTuple):
    """A table whose cells are already formatted."""

    columns: list[str]
    rows: list[list[str]]


def cut_table(result: Partition) -> TextTable:
    """Tabulate the cuts between the baselines of cloud only and device only, with a scan's figures if it has any."""
    columns = ["Cut", "Sends", "Bytes", "Edge operations", "Edge ms", "Upload ms", "Cloud ms", "Total ms"]
    is_scanned = any(cut.run for cut in result.cuts)
    subjects = dict.fromkeys(subject for cut in result.cuts for subject in cut.statuses)
    if is_scanned:
        measure = next((cut.leak_measure for cut in result.cuts if cut.leak_measure), "Leak")
        columns += ["Points lost", "Cloud adds", "MI loss", f"{measure}, undefended", "Defended"]
        columns += [*(f"Status of {subject}" for subject in subjects), "Effort"]

    cloud_only_times = _time_cells(0, result.input_upload_ms, result.whole_ms)
    rows = [["cloud only", "the input", format_bytes(result.input_bytes), "0", *cloud_only_times]]
    for cut in result.cuts:
        name = f"{cut.name} *" if cut.recommended else cut.name
        row = [name, format_shape(cut.shape), format_bytes(cut.bytes), format_count(cut.edge_operations)]
        row += _time_cells(cut.edge_ms, cut.upload_ms, cut.cloud_ms)
        if is_scanned:
            row += [rounded(cut.points_lost, 2), _cloud_gain_cell(cut), percent(cut.mi_loss)]
            row += [rounded(cut.clean_leak), rounded(cut.leak)]
            row += [StatusCell.of(cut.statuses[each]) if each in cut.statuses else MISSING for each in subjects]
            row.append(cut.effort or MISSING)
        rows.append(row)
    first = result.cuts[0]
    all_operations = format_count(first.edge_operations + first.cloud_operations)
    rows.append(["device only", "nothing", format_bytes(0), all_operations, *_time_cells(first.edge_only_ms, 0, 0)])

    # The baselines have no figures from the scan.
    return TextTable(columns, [row + [""] * (len(columns) - len(row)) for row in rows])


def status_rows(cuts: Sequence[CutCost]) -> list[dict[str, str]]:
    """Return a row for each scanned cut, with its audit's effort and the status of each target."""
    subjects = dict.fromkeys(subject for cut in cuts for subject in cut.statuses)
    return [
        {
            "Cut": f"{cut.name} ★" if cut.recommended else cut.name,
            "Effort": cut.effort or MISSING,
            **{f"Status of {subject}": StatusCell.of(cut.statuses.get(subject)) for subject in subjects},
            "Points lost": f"{rounded(cut.points_lost, 2)} ± {rounded(cut.points_margin, 2)}",
            "Device only": percent(cut.device_only),
            "Cloud adds": _cloud_gain_cell(cut),
        }
        for cut in cuts
    ]


def _cloud_gain_cell(cut: CutCost) -> str:
    """Give the most that the cloud adds to the device alone, in points."""
    if cut.cloud_gain is None:
        return MISSING
    return "nothing" if cut.send_nothing else f"≤ {cut.cloud_gain:.1f} ± {rounded(cut.cloud_gain_margin, 1)}"


def _time_cells(edge_ms: float, upload_ms: float, cloud_ms: float) -> list[str]:
    total_ms = edge_ms + upload_ms + cloud_ms
    return [f"{value:,.2f}" for value in (edge_ms, upload_ms, cloud_ms, total_ms)]
