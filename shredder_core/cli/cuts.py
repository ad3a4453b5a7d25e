"""`shredder cuts`."""

from typing import Annotated

import typer

from shredder_core.analysis import partition
from shredder_core.analysis.cut_constraints import check_positive, make_limits, make_link
from shredder_core.analysis.gathered_warnings import scan_warnings
from shredder_core.analysis.scan import SCAN_BUDGET, SCAN_METHOD, scan_requests
from shredder_core.cli.jobs import check_all_finished, wait_for, wait_for_runs
from shredder_core.cli.options import AuditEffortName, Device, EffortName, Json, PrecisionName, ScenarioName
from shredder_core.cli.output import console, print_json, print_table, print_warnings
from shredder_core.runs.results import result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import timing_task
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.precision import check_precision
from shredder_core.spec.scenario import Scenario
from shredder_core.spec.timing import Timing
from shredder_core.views.cut_table import cut_table


def cuts(
    scenario_name: ScenarioName,
    link: Annotated[
        str, typer.Option(metavar="wifi|lte|3g|MBPS", help="The device's uplink: a name, or Mbit/s.")
    ] = "wifi",
    round_trip: Annotated[
        str | None, typer.Option(metavar="MS", help="The link's round-trip time. By default, a typical one.")
    ] = None,
    edge_slowdown: Annotated[
        str, typer.Option(metavar="FACTOR", help="How many times slower the device is than this machine.")
    ] = f"{partition.EDGE_SLOWDOWN:g}",
    precision: PrecisionName = "float32",
    scan: Annotated[bool, typer.Option("--scan", help="Also learn a defence at each cut, and attack it.")] = False,
    cut: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A cut to scan. Repeatable. By default, up to six.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="The defence that the scan learns.")] = SCAN_METHOD,
    budget: Annotated[
        str, typer.Option(metavar="POINTS", help="The accuracy that the scan's defence may lose.")
    ] = f"{SCAN_BUDGET:g}",
    max_latency: Annotated[
        str | None, typer.Option(metavar="MS", help="Recommend only a cut whose query takes at most this long.")
    ] = None,
    max_loss: Annotated[
        str | None,
        typer.Option(metavar="POINTS", help="Recommend only a scanned cut that loses at most this accuracy."),
    ] = None,
    max_leak: Annotated[
        str | None, typer.Option(metavar="0..1", help="Recommend only a scanned cut that leaks at most this much.")
    ] = None,
    remeasure: Annotated[
        bool, typer.Option("--remeasure", help="Time the network again, instead of using the stored times.")
    ] = False,
    effort: EffortName = None,
    audit_effort: AuditEffortName = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Show what each cut costs, and recommend one."""
    scenario = find_scenario(scenario_name)
    uplink = make_link(link, round_trip)
    wire_precision = check_precision(precision)
    slowdown = check_positive(edge_slowdown, "The edge's slowdown") or 1
    limits = make_limits(max_latency, max_loss, max_leak)
    requests = scan_requests(
        scenario,
        cuts=cut or (),
        method=method,
        budget=budget,
        precision=wire_precision,
        effort=effort,
        audit_effort=audit_effort,
    )
    with Store() as store:
        timing = _time_layers(store, scenario, remeasure=remeasure)
        if scan:
            reports = wait_for_runs(scenario, requests, device)
        else:  # The runs of an earlier scan still count.
            reports = [report for request in requests if (report := store.find(request.id))]
    scanned = {report.cut: report for report in reports}
    result = partition.partition(
        scenario, timing, uplink, edge_slowdown=slowdown, precision=wire_precision, scanned=scanned, limits=limits
    )
    if as_json:
        print_json(result.cuts)
    else:
        print_table(*cut_table(result))
        console().print(
            f"\nAssuming {uplink.mbps:g} Mbit/s, a round trip of {uplink.round_trip_ms:g} ms, and a device "
            f"{slowdown:g} times slower than this machine.\n{result.advice}"
        )
        print_warnings(scan_warnings(reports))
    if scan:
        check_all_finished(reports)


def _time_layers(store: Store, scenario: Scenario, *, remeasure: bool) -> Timing:
    """Return the network's times on this machine, measuring them unless the store has them."""
    task = timing_task(scenario)
    if remeasure:
        store.queue.remove(task.id)
    (job,) = wait_for(store, [task])
    return Timing.model_validate_json(result_of(job))
