"""`shredder attack`."""

from typing import Annotated

import typer

from shredder_core.analysis.time_estimate import likelihood_seconds, repeats_seconds
from shredder_core.cli.options import Device, Json, RunId
from shredder_core.cli.output import print_json, print_table
from shredder_core.cli.waiting import announce, wait_for
from shredder_core.runs.planning import check_attack_finished, result_of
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
from shredder_core.views.wording import attack_facts, percent, rounded


def attack(
    run: RunId,
    repeats: Annotated[bool, typer.Option("--repeats", help="Average repeated queries of one input.")] = False,
    likelihood: Annotated[bool, typer.Option("--likelihood", help="Fit an untrained image prior.")] = False,
    sample: Annotated[list[int] | None, typer.Option(metavar="0..9", help="For --likelihood. Repeatable.")] = None,
    names: Annotated[
        list[str] | None, typer.Option("--attack", metavar="NAME", help="A plug-in attack. Repeatable.")
    ] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Make the costlier attacks and the plug-in attacks on a finished run. By default, all that apply."""
    everything = not (repeats or likelihood or sample or names)
    with Store() as store:
        report = store.finished(run)
        tasks = attack_tasks(report) if everything else [attack_task(report, ATTACKS.find(n)) for n in names or ()]
        seconds = 0.0
        if repeats or everything:
            tasks.append(repeats_task(report))
            seconds += repeats_seconds(report)
        if likelihood or sample or (everything and report.labels.kind == "picture"):
            tasks.append(likelihood_task(report, sample or ()))
            seconds += likelihood_seconds(report, len(sample or DEFAULT_SAMPLES))
        announce(seconds)
        jobs = wait_for(store, tasks, device)
        report = store.report(report.id)
    results = {job.kind: result_of(job) for job in jobs if job.kind != ATTACK}
    points = Repeats.model_validate_json(results[REPEATS]).points if REPEATS in results else None
    samples = Likelihood.model_validate_json(results[LIKELIHOOD]).samples if LIKELIHOOD in results else None
    if as_json:
        print_json({"id": report.id, "repeats": points, "likelihood": samples, "attacks": report.attacks})
    else:
        _print_results(report, points, samples)
    # A plug-in attack that was not asked for by name does not fail the command. Its row says what went wrong.
    for job in jobs:
        if job.kind == ATTACK and names:
            check_attack_finished(job)


def _print_results(report: Report, points: list[Repeat] | None, samples: list[Recovered] | None) -> None:
    if points:
        rows = ([str(p.queries), percent(p.private), rounded(p.words if p.ssim is None else p.ssim)] for p in points)
        print_table(["Queries averaged", "Best attacker", "SSIM" if report.labels.kind != "text" else "Words"], rows)
    if samples:
        print_table(
            ["Likelihood maximisation, sample", "SSIM undefended", "SSIM defended"],
            ([str(found.sample), rounded(found.clean_ssim), rounded(found.ssim)] for found in samples),
        )
    if report.attacks:
        print_table(["", ""], attack_facts(report).items())
