"""Choosing where to cut a network."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from shredder_core.analysis.cut_constraints import check_positive, make_limits, make_link
from shredder_core.analysis.cut_cost import CutCost
from shredder_core.analysis.partition import EDGE_SLOWDOWN, partition
from shredder_core.analysis.scan import SCAN_BUDGET, SCAN_METHOD, scan_requests
from shredder_core.api.jobs import resolve_scenario, run_tasks
from shredder_core.api.methods import method_name
from shredder_core.api.stored_runs import get_run
from shredder_core.runs.results import result_of
from shredder_core.runs.tasks import run_task, timing_task
from shredder_core.spec.methods import Method
from shredder_core.spec.precision import check_precision
from shredder_core.spec.report import Report
from shredder_core.spec.timing import Timing

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset


def cuts(
    scenario: str | nn.Module,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    link: str | float = "wifi",
    round_trip_ms: float | None = None,
    edge_slowdown: float = EDGE_SLOWDOWN,
    precision: str = "float32",
    scan: bool | Iterable[str] = False,
    method: str | Method = SCAN_METHOD,
    budget: float = SCAN_BUDGET,
    max_latency_ms: float | None = None,
    max_loss: float | None = None,
    max_leak: float | None = None,
    effort: str | None = None,
    audit_effort: str | None = None,
    device: str = "auto",
) -> list[CutCost]:
    """Work out each cut's latency and upload, optionally measure what it leaks, and recommend one.

    Args:
        scenario: A scenario's name, or a trained network with its `data`.
        data: As for `run`.
        test_data: As for `run`.
        link: The uplink: "wifi", "lte", "3g", or a speed in megabits a second.
        round_trip_ms: The link's round trip. By default, that of the named link, or else Wi-Fi's.
        edge_slowdown: How many times slower the device is than this machine, which stands for the cloud.
        precision: How values are sent: "float32", "float16" or "8-bit".
        scan: True to run a defence at up to six cuts and measure their leaks, or the names of the cuts to scan.
        method: The scan's defence.
        budget: The points of accuracy that the scan's defence may lose.
        max_latency_ms: Recommend no cut that is slower than this.
        max_loss: Recommend no cut that loses more points of accuracy than this. It needs a scan.
        max_leak: Recommend no cut that leaks more than this, from 0 to 1. It needs a scan.
        effort: The effort of the scan's runs, as for `run`.
        audit_effort: As for `run`.
        device: Where the scan runs. Latency is always timed on the CPU.

    Returns:
        Each cut's costs, in the network's order. The fastest cut within the limits, if there is one, is
        `recommended`, and its `advice` says why.

    Raises:
        ShredderError: If an argument or the data is not valid, or if one of the scan's runs fails.

    Example:
        for cut in shredder_core.cuts("lenet-mnist", link="lte"):
            print(cut.name, cut.bytes, cut.total_ms, cut.recommended)
    """
    uplink = make_link(link, round_trip_ms)
    wire_precision = check_precision(precision)
    slowdown = check_positive(edge_slowdown, "The edge's slowdown") or 1
    limits = make_limits(max_latency_ms, max_loss, max_leak)
    manifest, workload = resolve_scenario(scenario, data, test_data)
    # These are made even with no scan, so that a bad defence or budget is always refused.
    requests = scan_requests(
        manifest,
        cuts=_named_cuts(scan),
        method=method_name(method),
        budget=budget,
        precision=wire_precision,
        effort=effort,
        audit_effort=audit_effort,
    )

    (timing_job,) = run_tasks([timing_task(manifest)], workload, "cpu")
    timing = Timing.model_validate_json(result_of(timing_job))

    scanned: dict[str, Report] = {}
    if scan:
        for job in run_tasks([run_task(request) for request in requests], workload, device):
            result_of(job)  # This raises the error of a run that did not finish.
            report = get_run(job.id)
            scanned[report.cut] = report

    return partition(
        manifest, timing, uplink, edge_slowdown=slowdown, precision=wire_precision, scanned=scanned, limits=limits
    ).cuts


def _named_cuts(scan: bool | Iterable[str]) -> Iterable[str]:
    """Return the cuts that the `scan` argument names. True and False name none."""
    if isinstance(scan, bool):
        return ()
    return [scan] if isinstance(scan, str) else scan
