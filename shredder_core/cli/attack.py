"""`shredder attack`."""

from typing import Annotated

import typer

from shredder_core.analysis.time_estimate import likelihood_seconds, repeats_seconds
from shredder_core.cli.jobs import wait_for, warn_if_long
from shredder_core.cli.options import Device, Json, RunId
from shredder_core.cli.output import print_facts, print_json, print_table
from shredder_core.runs.results import check_attack_finished, result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import (
    ATTACK,
    LIKELIHOOD,
    REPEATS,
    attack_task,
    attack_tasks,
    likelihood_task,
    repeats_task,
)
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.extra_attacks import DEFAULT_SAMPLES, Likelihood, Recovered, Repeat, Repeats
from shredder_core.spec.report import Report
from shredder_core.views.facts import attack_facts
from shredder_core.views.wording import percent, rounded


def attack(
    run: RunId,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Attack the average of repeated queries of one input.")
    ] = False,
    likelihood: Annotated[
        bool,
        typer.Option(
            "--likelihood", help="Reconstruct pictures by likelihood maximisation, with an untrained image prior."
        ),
    ] = False,
    sample: Annotated[
        list[int] | None, typer.Option(metavar="0..9", help="A sample for --likelihood to reconstruct. Repeatable.")
    ] = None,
    attack_names: Annotated[
        list[str] | None, typer.Option("--attack", metavar="NAME", help="A plug-in attack to run. Repeatable.")
    ] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Run further attacks on a finished run. By default, all that apply."""
    all_attacks = not (repeats or likelihood or sample or attack_names)
    with Store() as store:
        report = store.finished(run)
        if all_attacks:
            tasks = attack_tasks(report)
        else:
            tasks = [attack_task(report, ATTACKS.find(name)) for name in attack_names or ()]
        seconds = 0.0
        if repeats or all_attacks:
            tasks.append(repeats_task(report))
            seconds += repeats_seconds(report)
        if likelihood or sample or (all_attacks and report.labels.kind == "picture"):
            tasks.append(likelihood_task(report, sample or ()))
            seconds += likelihood_seconds(report, len(sample or DEFAULT_SAMPLES))
        warn_if_long(seconds)
        jobs = wait_for(store, tasks, device)
        report = store.report(report.id)
    results = {job.kind: result_of(job) for job in jobs if job.kind != ATTACK}
    repeat_points = Repeats.model_validate_json(results[REPEATS]).points if REPEATS in results else None
    reconstructions = Likelihood.model_validate_json(results[LIKELIHOOD]).samples if LIKELIHOOD in results else None
    if as_json:
        print_json(
            {"id": report.id, "repeats": repeat_points, "likelihood": reconstructions, "attacks": report.attacks}
        )
    else:
        _print_results(report, repeat_points, reconstructions)
    # A plug-in attack that was not asked for by name does not fail the command. Its row says what went wrong.
    for job in jobs:
        if job.kind == ATTACK and attack_names:
            check_attack_finished(job)


def _print_results(report: Report, repeat_points: list[Repeat] | None, reconstructions: list[Recovered] | None) -> None:
    """Print a table for each kind of attack that has results."""
    if repeat_points:
        reconstruction_measure = "Words" if report.labels.kind == "text" else "SSIM"
        rows = [
            [str(point.queries), percent(point.private), rounded(point.words if point.ssim is None else point.ssim)]
            for point in repeat_points
        ]
        print_table(["Queries averaged", "Best attacker", reconstruction_measure], rows)
    if reconstructions:
        rows = [[str(result.sample), rounded(result.clean_ssim), rounded(result.ssim)] for result in reconstructions]
        print_table(["Likelihood maximisation, sample", "SSIM undefended", "SSIM defended"], rows)
    if report.attacks:
        print_facts(attack_facts(report))
