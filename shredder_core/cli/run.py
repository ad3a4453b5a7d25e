"""`shredder run` and `shredder sweep`."""

from typing import Annotated

import typer

from shredder_core.cli.options import Assignments, Device, Json, PrecisionName, ScenarioName, Scheduler, settings_from
from shredder_core.cli.output import print_json, print_report, print_reports
from shredder_core.cli.waiting import announce, wait_for_runs
from shredder_core.errors import ShredderError
from shredder_core.runs.planning import seconds_left
from shredder_core.runs.store import Store
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import DEFAULT_METHOD
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, make_request, sweep_requests
from shredder_core.spec.scenario import Scenario


def run(
    scenario: ScenarioName,
    cut: Annotated[str | None, typer.Option(help="By default, the end of the convolutions.")] = None,
    method: Annotated[str, typer.Option(help="See `shredder methods`.")] = DEFAULT_METHOD,
    assignments: Assignments = None,
    budget: Annotated[
        str | None, typer.Option(metavar="POINTS", help="Find the strongest setting that loses at most this accuracy.")
    ] = None,
    seed: Annotated[str, typer.Option(metavar="N")] = "0",
    precision: PrecisionName = "float32",
    device: Device = "auto",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Learn a defence, attack it, and report."""
    found = find_scenario(scenario)
    request = make_request(
        found,
        precision=precision,
        cut=cut,
        method=method,
        settings=settings_from(assignments),
        budget=budget,
        seed=seed,
    )
    (report,) = complete(found, [request], device, scheduler)
    insist_on_finished([report])
    (print_json if as_json else print_report)(report)


def sweep(
    scenario: ScenarioName,
    cut: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    values: Annotated[
        str | None, typer.Option(metavar="A,B,…", help="The knob's values. By default, the slider's stops.")
    ] = None,
    assignments: Assignments = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Repeat with seeds 0 to N − 1.")] = 1,
    precision: PrecisionName = "float32",
    device: Device = "auto",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Run a defence at each value of its knob."""
    found = find_scenario(scenario)
    requests = sweep_requests(
        found,
        precision=precision,
        cuts=cut or (),
        methods=method or [DEFAULT_METHOD],
        settings=settings_from(assignments),
        values=None if values is None else [value.strip() for value in values.split(",")],
        seeds=seeds,
    )
    reports = complete(found, requests, device, scheduler)
    (print_json if as_json else print_reports)(reports)
    insist_on_finished(reports)


def complete(scenario: Scenario, requests: list[Request], device: str, scheduler: str | None = None) -> list[Report]:
    with Store() as store:
        if scheduler is None:
            announce(seconds_left(store, scenario, requests))
        return wait_for_runs(store, requests, device, scheduler)


def insist_on_finished(reports: list[Report]) -> None:
    unfinished = [report for report in reports if report.status != "finished"]
    if unfinished:
        raise ShredderError("\n".join(f"Run {r.id}: {r.status}. {r.error or ''}".strip() for r in unfinished))
