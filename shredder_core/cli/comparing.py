"""`shredder compare` and `shredder attack`."""

from pathlib import Path
from typing import Annotated

import typer

from shredder_core.analysis.comparison import DEFAULT_BUDGET, budget_requests
from shredder_core.analysis.time_estimate import likelihood_seconds, repeats_seconds
from shredder_core.cli.options import Device, Json, RunId, ScenarioName, Scheduler
from shredder_core.cli.output import print_json, print_table
from shredder_core.cli.running import complete, insist_on_finished
from shredder_core.cli.waiting import announce, wait_for
from shredder_core.runs.planning import result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import likelihood_task, repeats_task
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.extra_attacks import DEFAULT_SAMPLES, Likelihood, Repeats
from shredder_core.system.files import atomic_output
from shredder_core.views.comparison_table import as_latex, comparison_rows
from shredder_core.views.wording import percent, rounded


def compare(
    scenario: ScenarioName,
    cut: Annotated[str | None, typer.Option(help="By default, the end of the convolutions.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Repeatable. By default, all that suit.")] = None,
    budget: Annotated[str, typer.Option(metavar="POINTS")] = f"{DEFAULT_BUDGET:g}",
    seeds: Annotated[int, typer.Option(metavar="N", help="Average over seeds 0 to N − 1.")] = 1,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table as CSV.")] = None,
    latex: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table as LaTeX.")] = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Tune defences to one budget of accuracy, attack each, and tabulate."""
    found = find_scenario(scenario)
    reports = complete(
        found, budget_requests(found, cut=cut, methods=method or (), budget=budget, seeds=seeds), device, scheduler
    )
    rows = comparison_rows(reports)
    if as_json:
        print_json(reports)
    elif rows:
        print_table(list(rows[0]), ([str(cell) for cell in row.values()] for row in rows))
    if csv:
        import pandas as pd  # half a second that other commands can save

        from shredder_core.views.run_table import csv_bytes

        with atomic_output(csv) as scratch:
            scratch.write_bytes(csv_bytes(pd.DataFrame(comparison_rows(reports, exact=True))))
    if latex:
        with atomic_output(latex) as scratch:
            scratch.write_text(as_latex(rows), "utf-8")
    insist_on_finished(reports)


def attack(
    run: RunId,
    repeats: Annotated[bool, typer.Option("--repeats", help="Average repeated queries of one input.")] = False,
    likelihood: Annotated[bool, typer.Option("--likelihood", help="Fit an untrained image prior.")] = False,
    sample: Annotated[list[int] | None, typer.Option(metavar="0..9", help="For --likelihood. Repeatable.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Make the costlier attacks on a finished run. By default, all that apply."""
    with Store() as store:
        report, both = store.finished(run), not (repeats or likelihood or sample)
        tasks = {"repeats": repeats_task(report)} if repeats or both else {}
        if likelihood or sample or (both and report.labels.kind == "picture"):
            tasks["likelihood"] = likelihood_task(report, sample or ())
        seconds = repeats_seconds(report) * ("repeats" in tasks)
        announce(seconds + (likelihood_seconds(report, len(sample or DEFAULT_SAMPLES)) if "likelihood" in tasks else 0))
        results = dict(zip(tasks, map(result_of, wait_for(store, list(tasks.values()), device)), strict=True))
    points = Repeats.model_validate_json(results["repeats"]).points if "repeats" in results else None
    samples = Likelihood.model_validate_json(results["likelihood"]).samples if "likelihood" in results else None
    if as_json:
        return print_json({"id": report.id, "repeats": points, "likelihood": samples})
    if points:
        rows = ([str(p.queries), percent(p.private), rounded(p.words if p.ssim is None else p.ssim)] for p in points)
        print_table(["Queries averaged", "Best attacker", "SSIM" if report.labels.kind != "text" else "Words"], rows)
    if samples:
        print_table(
            ["Likelihood maximisation, sample", "SSIM undefended", "SSIM defended"],
            ([str(found.sample), rounded(found.clean_ssim), rounded(found.ssim)] for found in samples),
        )
