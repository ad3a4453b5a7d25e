"""Finding the finished jobs that are damaged, so that asking for one again repairs it.

A repair does the job again under its own id. If that does not finish, the job gets its old result back (schema.py).
"""

from collections.abc import Sequence

from pydantic import ValidationError

from shredder_core.errors import ShredderError
from shredder_core.runs.job import Job, Task
from shredder_core.runs.job_reports import effort_of_audit, stored_report
from shredder_core.runs.store import Store, cannot_read_message
from shredder_core.runs.tasks import ATTACK, AUDIT, MEMORISATION, RUN, attack_tasks, audit_task
from shredder_core.spec.effort import harder_efforts
from shredder_core.spec.report import Report
from shredder_core.system.arrays import is_intact

_ALWAYS_HAVE_A_FILE = (RUN, AUDIT, ATTACK, MEMORISATION)
_WHAT_LEARNING_RECORDS = {"settings", "budget", "history", "noise"}


def damage(store: Store, job: Job) -> str | None:
    """Say what is damaged of a job that has finished, if anything is. This reads the whole of its file.

    Raises:
        ShredderError: If the system will not read the file, which says nothing of whether it is damaged.
    """
    if job.damaged or (job.status == "finished" and job.kind in (RUN, AUDIT) and stored_report(job) is None):
        return "Its record in runs.sqlite is damaged."
    if job.status != "finished":
        return None
    path = store.artefacts_file(job.id)
    try:
        if is_intact(path):
            return None
    except OSError as error:
        raise ShredderError(cannot_read_message(path, error)) from error
    if path.exists():
        return f"Its file is damaged ({path.name})."
    return f"Its file is missing ({path.name})." if job.kind in _ALWAYS_HAVE_A_FILE else None


def damaged_ids(store: Store, tasks: Sequence[Task]) -> set[str]:
    """Return the ids of those of the tasks whose jobs have finished, but are damaged."""
    return {job.id for job in store.queue.find_all(task.id for task in tasks) if damage(store, job)}


def all_damage(store: Store) -> dict[str, str]:
    """Read every job and its file, and say what is damaged, by the job's id. An outdated job is no damage."""
    jobs = filter(None, map(store.queue.find, sorted(store.queue.ids())))
    return {job.id: problem for job in jobs if not job.outdated and (problem := damage(store, job))}


def audit_repairs(store: Store, run_id: str) -> list[Task]:
    """Return the task that repairs a finished run's hardest audit if that is damaged, or else no task."""
    audits = [job for job in store.queue.follow_ups(run_id, AUDIT) if job.damaged or job.status == "finished"]
    report = store.find(run_id) if audits else None
    if report is None or report.status != "finished":
        return []
    by_effort = {effort_of_audit(job): job for job in audits}
    for effort in reversed(harder_efforts(report.request.audit_effort)):
        if job := by_effort.get(effort):
            # `audit_task` refuses an effort that the report has already, as it does if only the file is damaged.
            at_own_effort = report.model_copy(update={"effort": report.request.audit_effort})
            return [audit_task(at_own_effort, effort)] if damage(store, job) else []
    return []


def follow_up_repairs(store: Store, run_id: str) -> list[Task]:
    """Return the tasks that repair a finished run's hardest audit and its plug-in attacks, if any is damaged."""
    report = store.find(run_id)
    attacks = attack_tasks(report) if report else []
    damaged = damaged_ids(store, attacks)
    return [*audit_repairs(store, run_id), *(task for task in attacks if task.id in damaged)]


def check_repaired(store: Store, jobs: Sequence[Job]) -> None:
    """Raise an error if the repair of one of the jobs did not finish, since the job itself still reads as finished."""
    problems = [
        f"{job.id} was not repaired, and keeps its figures. {problem} {job.error}"
        for job in jobs
        if job.repair_failed and (problem := damage(store, job))
    ]
    if problems:
        raise ShredderError("\n".join(problems))


def outdate_follow_ups_if_defence_changed(store: Store, run_id: str, new_result: str | None) -> None:
    """Mark every audit and attack of a run as outdated, unless its repair has learned the same defence as before.

    It may learn another on another kind of processor. Call this before the repair ends, while the old result is kept.
    """
    before = _learning_record(store.queue.kept_result(run_id))
    if before is None or before != _learning_record(new_result):
        store.queue.outdate_follow_ups(run_id)


def _learning_record(result: str | None) -> str | None:
    """Return what a run's result says of its defence, or None if it cannot be read."""
    try:
        return Report.model_validate_json(result or "").model_dump_json(include=_WHAT_LEARNING_RECORDS)
    except ValidationError:
        return None
