"""The jobs that add scenarios: starting one, and saying how it is going. Only the host may start or cancel one."""

import streamlit as st

from shredder_core.dashboard import backend, job_progress
from shredder_core.dashboard.widgets import stop_button
from shredder_core.errors import ShredderError, page_wording
from shredder_core.runs.queue import Job
from shredder_core.runs.tasks import ADD, add_task
from shredder_core.scenarios import registry
from shredder_core.spec.recipe import Recipe
from shredder_core.views.wording import escape_markdown


def latest_jobs() -> dict[str, Job]:
    """Return each scenario's newest job, by the scenario's name, unless what has happened since makes it untrue."""
    newest: dict[str, Job] = {}
    for job in backend.store().queue.jobs(ADD):
        newest.setdefault(job.arguments["name"], job)
    added = registry.added_names()

    def still_holds(name: str, job: Job) -> bool:
        if job.status == "finished":
            return name in added
        return job.active or name not in added or job.arguments["replace"]

    return {name: job for name, job in newest.items() if still_holds(name, job)}


def start_adding(recipe: Recipe) -> str:
    """Queue the job that adds a scenario, in place of earlier ones that have ended. Returns its id."""
    if not backend.is_host():
        raise ShredderError("Only the host may add a scenario.")
    registry.check_name_is_free(recipe.name, replace=recipe.replace)
    queue = backend.store().queue
    earlier = [job for job in queue.jobs(ADD) if job.arguments["name"].lower() == recipe.name.lower()]
    if any(job.active for job in earlier):
        raise ShredderError(f"{recipe.name} is being added already.")
    task = add_task(recipe)
    backend.submit_tasks([task])
    for job in earlier:
        queue.remove(job.id)
    return task.id


def follow(job: Job, place: str, prefix: str = "") -> None:
    """Show an active job's progress, and Cancel. `place` tells apart the parts of a page that show the same job."""
    job_progress.progress(job.id, prefix)
    stop_button([job], "Cancel", key=f"cancel {job.id} in {place}")


def explain_failure(job: Job) -> None:
    """Say why a job ended without its scenario."""
    message = f"{job.arguments['name']} was not added. {page_wording(job.error or 'It was cancelled.')}"
    show = st.info if job.status == "cancelled" else st.error
    show(escape_markdown(message))
