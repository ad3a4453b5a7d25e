"""Reading the result of a job that has ended."""

from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Job


def result_of(job: Job) -> str:
    """Return a finished job's result, as JSON. Raise its error if it did not finish."""
    if job.status != "finished" or job.result is None:
        raise ShredderError(job.error or f"The job was {job.status}.")
    return job.result


def check_attack_finished(job: Job) -> None:
    """Raise an error that names a plug-in attack whose job did not finish."""
    if job.status != "finished":
        raise ShredderError(f"The attack {job.arguments['attack']['name']} did not finish. {job.error or ''}".strip())
