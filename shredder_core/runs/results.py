"""Reading the result of a job that has ended."""

import json
from functools import lru_cache

from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Job


def result_of(job: Job) -> str:
    """Return a finished job's result, as JSON. Raise its error if it did not finish."""
    if job.status != "finished" or job.result is None:
        raise ShredderError(job.error or f"The job was {job.status}.")
    return job.result


def seconds_left_in(job: Job) -> float | None:
    """Return an active job's own estimate of the time that it has left, if its result so far has one."""
    return _seconds_left(job.result) if job.active and job.result else None


@lru_cache(maxsize=16)
def _seconds_left(result_so_far: str) -> float | None:
    """This is cached, because the same result is asked about many times a second."""
    seconds: float | None = json.loads(result_so_far).get("seconds_left")
    return seconds


def check_audit_finished(job: Job) -> None:
    """Raise an error if a harder audit did not finish, which says that the run is none the worse for it."""
    if job.status != "finished":
        effort, run_id = job.arguments["effort"], job.arguments["run"]
        reason = job.error or f"It was {job.status}."
        raise ShredderError(f"The {effort} audit did not finish, so run {run_id} keeps its figures. {reason}")


def check_attack_finished(job: Job) -> None:
    """Raise an error that names a plug-in attack whose job did not finish."""
    if job.status != "finished":
        raise ShredderError(f"The attack {job.arguments['attack']['name']} did not finish. {job.error or ''}".strip())
