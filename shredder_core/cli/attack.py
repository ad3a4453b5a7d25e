"""`shredder attack`."""

import sys
from typing import Annotated

import typer

from shredder_core.analysis.time_estimate import likelihood_seconds, repeats_seconds
from shredder_core.cli.jobs import wait_for, warn_if_long
from shredder_core.cli.options import Device, Json, RunId, effort_option
from shredder_core.cli.output import print_facts, print_json, print_report, print_table
from shredder_core.errors import counted
from shredder_core.runs.planning import audit_again_seconds, harder_audit
from shredder_core.runs.results import check_attack_finished, check_audit_finished, result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import (
    ATTACK,
    LIKELIHOOD,
    REPEATS,
    already_audited,
    attack_task,
    attack_tasks,
    likelihood_task,
    repeats_task,
)
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.effort import Effort, check_effort
from shredder_core.spec.extra_attacks import Likelihood, Repeat, Repeats, check_samples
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
    effort_name: Annotated[
        str | None, effort_option("--effort", "Audit the run again at this effort, without learning its defence again.")
    ] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Attack a finished run harder, or run further attacks on it. By default, all further attacks that apply."""
    effort = None if effort_name is None else check_effort(effort_name)
    all_attacks = not (repeats or likelihood or sample or attack_names or effort)
    with Store() as store:
        report = store.finished(run)
        # Whatever can be refused is refused here, before a long audit.
        if all_attacks:
            tasks = attack_tasks(report)
        else:
            tasks = [attack_task(report, ATTACKS.find(name)) for name in attack_names or ()]
        samples = []
        if likelihood or sample or (all_attacks and report.labels.kind == "picture"):
            samples = check_samples(report, sample or ())

        if effort:
            report = _attack_harder(store, report, effort, device)
        seconds = 0.0
        if repeats or all_attacks:
            tasks.append(repeats_task(report))
            seconds += repeats_seconds(report)
        if samples:
            tasks.append(likelihood_task(report, samples, effort))
            seconds += likelihood_seconds(report, len(samples), effort)
        warn_if_long(seconds)
        jobs = wait_for(store, tasks, device) if tasks else []
        report = store.report(report.id)
    results = {job.kind: result_of(job) for job in jobs if job.kind != ATTACK}
    repeat_points = Repeats.model_validate_json(results[REPEATS]).points if REPEATS in results else None
    fitted = Likelihood.model_validate_json(results[LIKELIHOOD]) if LIKELIHOOD in results else None
    if as_json:
        print_json(_as_json(report, repeat_points, fitted))
    else:
        if effort:
            print_report(report)
        _print_results(report, repeat_points, fitted)
        if report.attacks and not effort:  # A printed report has them already.
            print_facts(attack_facts(report))
    # A plug-in attack that was not asked for by name does not fail the command. Its row says what went wrong.
    for job in jobs:
        if job.kind == ATTACK and attack_names:
            check_attack_finished(job)


def _attack_harder(store: Store, report: Report, effort: Effort, device: str) -> Report:
    """Audit the run again, or say that it has this effort already. Return its report as it then stands."""
    task = harder_audit(store, report, effort)
    if task is None:
        print(already_audited(report), file=sys.stderr)
        return report
    warn_if_long(audit_again_seconds(report, effort))
    (job,) = wait_for(store, [task], device)
    check_audit_finished(job)
    return store.report(report.id)


def _as_json(report: Report, repeat_points: list[Repeat] | None, fitted: Likelihood | None) -> dict[str, object]:
    return {
        "id": report.id,
        "effort": report.effort,
        "verdict": report.verdict,
        "private": report.private,
        "reconstruction": report.reconstruction,
        "repeats": repeat_points,
        "likelihood": fitted.samples if fitted else None,
        "likelihood_steps": fitted.steps if fitted else None,
        "attacks": report.attacks,
        "report": report,
    }


def _print_results(report: Report, repeat_points: list[Repeat] | None, fitted: Likelihood | None) -> None:
    """Print a table for each of the two built-in attacks that has results."""
    if repeat_points:
        measure = report.measure
        rows = [
            [str(point.queries), percent(point.private), rounded(getattr(point, measure.name))]
            for point in repeat_points
        ]
        print_table(["Queries averaged", "Best attacker", measure.title], rows)
    if fitted:
        rows = [[str(result.sample), rounded(result.clean_ssim), rounded(result.ssim)] for result in fitted.samples]
        print_table(
            [f"Likelihood maximisation ({counted(fitted.steps, 'step')}), sample", "SSIM undefended", "SSIM defended"],
            rows,
        )
