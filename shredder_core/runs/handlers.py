"""The kinds of task that a worker knows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from shredder_core.audit.plugin_attack import run_plugin_attack
from shredder_core.errors import quoted
from shredder_core.experiment import pipeline
from shredder_core.experiment.extra_attacks import likelihood_maximisation, repeated_queries
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.timing import measure
from shredder_core.ml.devices import choose_device
from shredder_core.runs.queue import ProgressUpdate, Task
from shredder_core.runs.restoring import restore_run
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import ADD, ATTACK, LIKELIHOOD, REPEATS, RUN, TIMING
from shredder_core.runs.worker import JobResult, OnProgress
from shredder_core.scenarios.importing.build import add
from shredder_core.scenarios.registry import MANIFEST, find_scenario
from shredder_core.scenarios.storage import load_workload, workload_for
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.report import AttackResult, Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario


@dataclass(frozen=True)
class JobContext:
    task: Task
    on_progress: OnProgress
    device: str
    workload: Workload | None
    """Live objects, where the scenario cannot be loaded by its name."""
    spare_core: Callable[[], bool]


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _run(job: JobContext) -> JobResult:
    def progress(report: Report) -> None:
        job.on_progress(ProgressUpdate(report.stage, report.progress, report.model_dump_json()))

    def workload() -> Workload:
        if folder := job.task.payload.get("folder"):  # a copy that was sent to a cluster's worker
            manifest = Scenario.model_validate_json(Path(folder, MANIFEST).read_bytes())
            return load_workload(manifest.model_copy(update={"name": request.scenario}), Path(folder))
        return job.workload or workload_for(request)

    request = Request.model_validate(job.task.payload)
    try:
        outcome = pipeline.run(request, workload(), progress, job.device, job.spare_core)
    except (RuntimeError, TypeError) as error:
        # An accelerator may lack the memory or an operation, and the user never asked for it.
        if job.device != "auto" or (device := choose_device()).type == "cpu":
            raise
        outcome = pipeline.run(request, workload(), progress, "cpu")
        outcome.report.warnings.append(f"This ran on the CPU, because {device} failed: {quoted(str(error), 200)}")
    return JobResult("finished", outcome.report.model_dump_json(), artefacts=outcome.artefacts)


def _time(job: JobContext) -> JobResult:
    job.on_progress(ProgressUpdate("Timing each layer", 0.3))
    workload = job.workload or load_workload(find_scenario(job.task.payload["scenario"]))
    return JobResult("finished", measure(workload).model_dump_json())


def _add(job: JobContext) -> JobResult:
    recipe = Recipe.model_validate(job.task.payload)
    return JobResult(
        "finished",
        add(recipe, lambda stage, done: job.on_progress(ProgressUpdate(stage, done)), job.device).model_dump_json(),
    )


def _finished_run(job: JobContext) -> FinishedRun:
    job.on_progress(ProgressUpdate("Restoring the defence", 0))
    with Store() as store:
        return restore_run(store, job.task.payload["run"], job.workload, job.device)


def _repeats(job: JobContext) -> JobResult:
    result = repeated_queries(
        _finished_run(job),
        lambda so_far, stage, done: job.on_progress(ProgressUpdate(stage, done, so_far.model_dump_json())),
    )
    return JobResult("finished", result.model_dump_json())


def _likelihood(job: JobContext) -> JobResult:
    result = likelihood_maximisation(
        _finished_run(job),
        job.task.payload["samples"],
        lambda stage, done: job.on_progress(ProgressUpdate(stage, done)),
    )
    return JobResult("finished", result.model_dump_json())


def _attack(job: JobContext) -> JobResult:
    pending = AttackResult.model_validate(job.task.payload["attack"])
    attack, run = ATTACKS.find_unchanged(pending.name, pending.origin), _finished_run(job)
    result, examples = run_plugin_attack(
        attack,
        pending,
        run.prepared,
        run.defence,
        run.report.seed,
        lambda stage, done: job.on_progress(ProgressUpdate(stage, done)),
    )
    return JobResult("finished", result.model_dump_json(), artefacts=examples)


HANDLERS: dict[str, Callable[[JobContext], JobResult]] = {
    RUN: _run,
    TIMING: _time,
    ADD: _add,
    REPEATS: _repeats,
    LIKELIHOOD: _likelihood,
    ATTACK: _attack,
}
