"""`shredder cuts`."""

from typing import Annotated

import typer

from shredder_core.analysis import partition
from shredder_core.analysis.scan import SCAN_BUDGET, SCAN_METHOD, scan_requests
from shredder_core.cli.options import Device, Json, PrecisionName, ScenarioName
from shredder_core.cli.output import console, print_json, print_table
from shredder_core.cli.run import complete, insist_on_finished
from shredder_core.cli.waiting import wait_for
from shredder_core.runs.planning import result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import timing_task
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.precision import check_precision
from shredder_core.spec.timing import Timing
from shredder_core.views.wording import cut_table


def cuts(
    scenario: ScenarioName,
    link: Annotated[str, typer.Option(metavar="wifi|lte|3g|MBPS", help="The device's uplink.")] = "wifi",
    round_trip: Annotated[str | None, typer.Option(metavar="MS", help="By default, the link's.")] = None,
    edge_slowdown: Annotated[
        str, typer.Option(metavar="FACTOR", help="How many times slower the device is than this machine.")
    ] = f"{partition.EDGE_SLOWDOWN:g}",
    precision: PrecisionName = "float32",
    scan: Annotated[bool, typer.Option("--scan", help="Also learn a defence at each cut, and attack it.")] = False,
    cut: Annotated[list[str] | None, typer.Option(help="A cut to scan. Repeatable; by default up to six.")] = None,
    method: Annotated[str, typer.Option(help="The scan's defence.")] = SCAN_METHOD,
    budget: Annotated[str, typer.Option(metavar="POINTS", help="The scan's budget.")] = f"{SCAN_BUDGET:g}",
    max_latency: Annotated[str | None, typer.Option(metavar="MS")] = None,
    max_loss: Annotated[str | None, typer.Option(metavar="POINTS")] = None,
    max_leak: Annotated[str | None, typer.Option(metavar="0..1", help="Of the scan's leak measure.")] = None,
    remeasure: Annotated[bool, typer.Option("--remeasure", help="Time the network again.")] = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Give each cut's costs, and recommend one."""
    found, uplink, wire = find_scenario(scenario), partition.make_link(link, round_trip), check_precision(precision)
    slowdown, limits = (
        partition.positive(edge_slowdown, "The edge's slowdown") or 1,
        partition.make_limits(max_latency, max_loss, max_leak),
    )
    requests = scan_requests(found, cuts=cut or (), method=method, budget=budget, precision=wire)
    with Store() as store:
        if remeasure:
            store.queue.remove(timing_task(found).id)
        timing = Timing.model_validate_json(result_of(*wait_for(store, [timing_task(found)])))
        reports = (
            complete(found, requests, device) if scan else list(filter(None, (store.find(r.id) for r in requests)))
        )
    scanned = {report.cut: report for report in reports}
    result = partition.partition(
        found, timing, uplink, edge_slowdown=slowdown, precision=wire, scanned=scanned, limits=limits
    )
    if as_json:
        print_json(result.cuts)
    else:
        print_table(*cut_table(result))
        console().print(
            f"\nAssuming {uplink.mbps:g} Mbit/s, a round trip of {uplink.round_trip_ms:g} ms, and a device "
            f"{slowdown:g} "
            f"times slower than this machine.\n{result.advice}"
        )
    insist_on_finished(reports if scan else [])
