"""`shredder run` and `shredder sweep`."""

from typing import Annotated

import typer

from shredder_core.cli.jobs import check_all_finished, wait_for_runs
from shredder_core.cli.options import (
    Assignments,
    AuditEffortName,
    CutName,
    Device,
    EffortName,
    Json,
    PrecisionName,
    ScenarioName,
    Scheduler,
    parse_settings,
)
from shredder_core.cli.output import print_json, print_report, print_reports
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import DEFAULT_METHOD
from shredder_core.spec.request import make_request, sweep_requests


def run(
    scenario_name: ScenarioName,
    cut: CutName = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="The defence: a name that `shredder methods` lists.")
    ] = DEFAULT_METHOD,
    assignments: Assignments = None,
    budget: Annotated[
        str | None, typer.Option(metavar="POINTS", help="Find the strongest setting that loses at most this accuracy.")
    ] = None,
    seed: Annotated[str, typer.Option(metavar="N", help="The same seed gives the same figures.")] = "0",
    precision: PrecisionName = "float32",
    effort: EffortName = None,
    audit_effort: AuditEffortName = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Learn a defence, attack it, and report."""
    scenario = find_scenario(scenario_name)
    request = make_request(
        scenario,
        precision=precision,
        cut=cut,
        method=method,
        settings=parse_settings(assignments),
        budget=budget,
        seed=seed,
        effort=effort,
        audit_effort=audit_effort,
    )
    (report,) = wait_for_runs(scenario, [request], device, scheduler)
    check_all_finished([report])
    if as_json:
        print_json(report)
    else:
        print_report(report)


def sweep(
    scenario_name: ScenarioName,
    cut: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Where to cut the network. Repeatable. By default, the scenario's own cut."),
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"A defence. Repeatable. By default, {DEFAULT_METHOD}.")
    ] = None,
    values: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,…", help="The values of the knob to try. By default, those of the dashboard's slider."
        ),
    ] = None,
    assignments: Assignments = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Repeat with seeds 0 to N − 1.")] = 1,
    precision: PrecisionName = "float32",
    effort: EffortName = None,
    audit_effort: AuditEffortName = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Run a defence at each value of its knob (its main setting)."""
    scenario = find_scenario(scenario_name)
    requests = sweep_requests(
        scenario,
        precision=precision,
        cuts=cut or (),
        methods=method or [DEFAULT_METHOD],
        settings=parse_settings(assignments),
        values=None if values is None else [value.strip() for value in values.split(",")],
        seeds=seeds,
        effort=effort,
        audit_effort=audit_effort,
    )
    reports = wait_for_runs(scenario, requests, device, scheduler)
    if as_json:
        print_json(reports)
    else:
        print_reports(reports)
    check_all_finished(reports)
