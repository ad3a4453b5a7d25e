"""The jobs that train language models: how long they take, their results, and deleting them."""

from collections.abc import Sequence
from functools import lru_cache

from pydantic import ValidationError

from shredder_core.errors import ShredderError
from shredder_core.language_models import corpora
from shredder_core.language_models.corpus import WORDS_BY_EFFORT
from shredder_core.language_models.methods import TRAINING_METHODS
from shredder_core.language_models.request import MemorisationRequest
from shredder_core.language_models.result import MemorisationResult
from shredder_core.runs.queue import Job, Task
from shredder_core.runs.repair import damage
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import MEMORISATION, memorisation_task
from shredder_core.system import cores
from shredder_core.system.arrays import Arrays

MODEL_PREFIX = "model"
"""The prefix of a job's artefacts."""
# These were measured on one core of a server. Early stopping usually saves a third of the estimate.
_SECONDS_PER_WORD = 6.5e-5
_MEASURING_EPOCHS = 2


def training_seconds(request: MemorisationRequest) -> float:
    """Estimate how long one model takes."""
    words = WORDS_BY_EFFORT[request.effort]
    if request.corpus != corpora.SPEECHES:
        words = min(words, corpora.load_corpus(request.corpus).word_count)
    plain_epochs = request.settings["epochs"] * TRAINING_METHODS[request.method].relative_cost
    return float(_SECONDS_PER_WORD * words * (plain_epochs + _MEASURING_EPOCHS))


def seconds_left(store: Store, requests: Sequence[MemorisationRequest]) -> float:
    """Estimate how long it takes to train those of the models that the store lacks."""
    finished = {job.id for job in store.queue.find_all(each.id for each in requests) if job.status == "finished"}
    times = [training_seconds(request) for request in requests if request.id not in finished]
    return max([sum(times) / cores.slot_count(), *times])


def tasks_for(store: Store, requests: Sequence[MemorisationRequest]) -> list[Task]:
    """Return the requests' tasks. A finished job whose result or model is damaged is deleted, so that it runs again."""
    for job in store.queue.find_all(request.id for request in requests):
        if job.status == "finished" and not _is_intact(store, job):
            store.delete(job.id)
    return [memorisation_task(request) for request in requests]


def result_so_far(job: Job) -> MemorisationResult | None:
    """Return what a job has measured. None if that is nothing yet, or if its row is damaged."""
    return _parse_result(job.result) if job.result else None


def finished_results(jobs: Sequence[Job]) -> list[MemorisationResult]:
    """Return the jobs' results, or raise one error with the reason of each job that did not finish."""
    if problems := [problem(job) for job in jobs if job.status != "finished"]:
        raise ShredderError("\n".join(problems))
    return [MemorisationResult.model_validate_json(job.result or "") for job in jobs]


def problem(job: Job) -> str:
    """Say why a job that has ended gave no model."""
    title = TRAINING_METHODS[job.arguments["method"]].title
    return f"{title} did not finish. {job.error or f'It was {job.status}.'}"


def model_arrays(store: Store, job_id: str) -> Arrays:
    """Return the arrays of a finished job's model."""
    try:
        return store.artefacts(job_id, MODEL_PREFIX)
    except ShredderError as error:
        raise ShredderError(f"The file of {job_id} is missing or damaged. Training it again repairs that.") from error


def remove_table(store: Store, corpus_id: str) -> None:
    """Remove a table's texts, and every model that was trained on them."""
    jobs = [job for job in store.queue.jobs(MEMORISATION) if job.arguments["corpus"] == corpus_id]
    if any(job.active for job in jobs):
        raise ShredderError("Models are being trained on this table. Stop them first.")
    for job in jobs:
        store.delete(job.id)
    corpora.remove_table(corpus_id)


def _is_intact(store: Store, job: Job) -> bool:
    return damage(store, job) is None and result_so_far(job) is not None


@lru_cache(maxsize=32)
def _parse_result(text: str) -> MemorisationResult | None:
    """This is cached, because a whole class may be watching the same job."""
    try:
        return MemorisationResult.model_validate_json(text)
    except ValidationError:
        return None
