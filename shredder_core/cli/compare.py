"""`shredder compare`."""

from pathlib import Path
from typing import Annotated, cast

import typer

from shredder_core.analysis.comparison import DEFAULT_BUDGET, budget_requests
from shredder_core.analysis.gathered_warnings import comparison_warnings
from shredder_core.analysis.ranking import comparison_finding
from shredder_core.cli.jobs import check_all_finished, wait_for_runs
from shredder_core.cli.options import AuditEffortName, CutName, Device, EffortName, Json, ScenarioName, Scheduler
from shredder_core.cli.output import console, print_json, print_table, print_warnings
from shredder_core.scenarios.registry import find_scenario
from shredder_core.system.files import atomic_output
from shredder_core.views.comparison_table import comparison_csv, comparison_latex, comparison_rows


def compare(
    scenario_name: ScenarioName,
    cut: CutName = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A defence to compare. Repeatable. By default, all that suit the scenario."),
    ] = None,
    budget: Annotated[
        str, typer.Option(metavar="POINTS", help="The accuracy that each defence may lose.")
    ] = f"{DEFAULT_BUDGET:g}",
    seeds: Annotated[int, typer.Option(metavar="N", help="Average over seeds 0 to N − 1.")] = 1,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table as CSV.")] = None,
    latex: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table as LaTeX.")] = None,
    effort: EffortName = None,
    audit_effort: AuditEffortName = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Tune defences to the same loss of accuracy, attack each, and print a table."""
    scenario = find_scenario(scenario_name)
    requests = budget_requests(
        scenario, cut=cut, methods=method or (), budget=budget, seeds=seeds, effort=effort, audit_effort=audit_effort
    )
    reports = wait_for_runs(scenario, requests, device, scheduler)
    rows = comparison_rows(reports)
    if as_json:
        print_json(reports)
    elif rows:
        print_table(list(rows[0]), ([cast(str, cell) for cell in row.values()] for row in rows))
        console().print(f"\n{comparison_finding(requests, reports, float(budget))}")
        print_warnings(comparison_warnings(reports))
    if csv:
        with atomic_output(csv) as scratch:
            scratch.write_bytes(comparison_csv(reports))
    if latex:
        with atomic_output(latex) as scratch:
            scratch.write_text(comparison_latex(reports), "utf-8")
    check_all_finished(reports)
