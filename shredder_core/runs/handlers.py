"""The function that carries out each kind of task. This imports torch, so only a worker uses it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from shredder_core.audit.plugin_attack import run_plugin_attack
from shredder_core.errors import quoted
from shredder_core.experiment import pipeline
from shredder_core.experiment.activation_maps import activation_maps
from shredder_core.experiment.auditing import baseline_of
from shredder_core.experiment.extra_attacks import likelihood_maximisation, repeated_queries
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.timing import measure_timing
from shredder_core.language_models.corpora import load_corpus
from shredder_core.language_models.request import MemorisationRequest
from shredder_core.language_models.result import MemorisationResult
from shredder_core.ml.devices import choose_device, is_device_failure
from shredder_core.runs.memorisation_jobs import MODEL_PREFIX
from shredder_core.runs.queue import ProgressUpdate, Task
from shredder_core.runs.restoring import restore_run
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import ADD, ATTACK, AUDIT, LIKELIHOOD, MEMORISATION, REPEATS, RUN, TIMING
from shredder_core.runs.worker import JobResult, OnProgress
from shredder_core.scenarios.importing.build import build_scenario
from shredder_core.scenarios.registry import MANIFEST, find_scenario
from shredder_core.scenarios.storage import load_workload, workload_for
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.extra_attacks import Repeats
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.report import AttackResult, Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario
from shredder_core.system.arrays import add_prefix


@dataclass(frozen=True)
class JobContext:
    """All that a handler is given."""

    task: Task
    on_progress: OnProgress
    device: str
    workload: Workload | None
    """The live network and data, if the scenario cannot be loaded by its name."""
    spare_core: Callable[[], bool]
    """Says whether the machine has a core to spare at the moment."""

    def report_stage(self, stage: str, progress: float) -> None:
        """Report progress that comes with no partial result."""
        self.on_progress(ProgressUpdate(stage, progress))

    def report_figures(self, report: Report) -> None:
        """Report progress with the figures so far."""
        self.on_progress(ProgressUpdate(report.stage, report.progress, report.model_dump_json()))


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Give torch `count` threads for the length of the block."""
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


def _run_experiment(job: JobContext) -> JobResult:
    """Learn a defence and attack it."""
    request = Request.model_validate(job.task.payload)

    def run(job: JobContext) -> pipeline.RunResult:
        return pipeline.run(request, _workload(job, request), job.report_figures, job.device, job.spare_core)

    return _with_cpu_fallback(job, run)


def _audit_again(job: JobContext) -> JobResult:
    """Attack a finished run's defence at a higher effort."""

    def audit(job: JobContext) -> pipeline.RunResult:
        run = _restore_attacked_run(job)
        return pipeline.audit_again(run, job.task.payload["effort"], job.report_figures, job.spare_core)

    return _with_cpu_fallback(job, audit)


def _with_cpu_fallback(job: JobContext, work: Callable[[JobContext], pipeline.RunResult]) -> JobResult:
    """Do work that gives a report. If an accelerator fails that the user never asked for, start again on the CPU."""
    try:
        outcome = work(job)
    except Exception as error:
        if job.device != "auto" or not is_device_failure(error) or (device := choose_device()).type == "cpu":
            raise
        outcome = work(replace(job, device="cpu", spare_core=lambda: False))  # Forking is unsafe once CUDA has started.
        outcome.report.warnings.append(f"This ran on the CPU, because {device} failed: {quoted(str(error), 200)}")
    return JobResult("finished", outcome.report.model_dump_json(), artefacts=outcome.artefacts)


def _workload(job: JobContext, request: Request) -> Workload:
    """Return a run's network and data: from a copy that was sent to a cluster's worker, live, or by name."""
    if folder := job.task.payload.get("folder"):
        scenario = Scenario.model_validate_json(Path(folder, MANIFEST).read_bytes())
        return load_workload(scenario.model_copy(update={"name": request.scenario}), Path(folder))
    return job.workload or workload_for(request, progress=job.report_stage)


def _time_layers(job: JobContext) -> JobResult:
    workload = job.workload or load_workload(find_scenario(job.task.payload["scenario"]), progress=job.report_stage)
    job.report_stage("Timing each layer", 0.3)
    timing = measure_timing(workload)
    return JobResult(
        "finished", timing.model_dump_json(), artefacts=add_prefix("activation", activation_maps(workload))
    )


def _add_scenario(job: JobContext) -> JobResult:
    scenario = build_scenario(Recipe.model_validate(job.task.payload), job.report_stage, job.device)
    return JobResult("finished", scenario.model_dump_json())


def _average_repeats(job: JobContext) -> JobResult:
    def on_progress(so_far: Repeats, stage: str, progress: float) -> None:
        job.on_progress(ProgressUpdate(stage, progress, so_far.model_dump_json()))

    result = repeated_queries(_restore_attacked_run(job), on_progress)
    return JobResult("finished", result.model_dump_json())


def _maximise_likelihood(job: JobContext) -> JobResult:
    payload = job.task.payload
    run = _restore_attacked_run(job)
    result = likelihood_maximisation(run, payload["samples"], job.report_stage, payload["effort"])
    return JobResult("finished", result.model_dump_json())


def _attack_with_plugin(job: JobContext) -> JobResult:
    pending = AttackResult.model_validate(job.task.payload["attack"])
    attack = ATTACKS.find_same_revision(pending.name, pending.origin)
    run = _restore_attacked_run(job)
    result, examples = run_plugin_attack(
        attack, pending, run.prepared, baseline_of(run), run.defence, run.report.seed, job.report_stage
    )
    return JobResult("finished", result.model_dump_json(), artefacts=examples)


def _train_language_model(job: JobContext) -> JobResult:
    # Opacus and scikit-learn take seconds to import, which no other job should wait for.
    from shredder_core.language_models.experiment import train_and_measure

    def on_result(so_far: MemorisationResult, stage: str, progress: float) -> None:
        job.on_progress(ProgressUpdate(stage, progress, so_far.model_dump_json()))

    request = MemorisationRequest.model_validate(job.task.payload)
    job.report_stage("Reading the texts", 0)
    result, model = train_and_measure(request, load_corpus(request.corpus), on_result, job.device)
    return JobResult("finished", result.model_dump_json(), artefacts=add_prefix(MODEL_PREFIX, model))


def _restore_attacked_run(job: JobContext) -> FinishedRun:
    job.report_stage("Restoring the defence", 0)
    with Store() as store:
        return restore_run(store, job.task.payload["run"], job.workload, job.device)


HANDLERS: dict[str, Callable[[JobContext], JobResult]] = {
    RUN: _run_experiment,
    AUDIT: _audit_again,
    TIMING: _time_layers,
    ADD: _add_scenario,
    REPEATS: _average_repeats,
    LIKELIHOOD: _maximise_likelihood,
    ATTACK: _attack_with_plugin,
    MEMORISATION: _train_language_model,
}
