"""The language models that the Memorisation page shows: the store's, or else the gallery's."""

from dataclasses import dataclass

from shredder_core.dashboard.memorisation_url import MemorisationState
from shredder_core.language_models.result import MemorisationResult
from shredder_core.runs import memorisation_gallery, memorisation_jobs
from shredder_core.runs.queue import Job
from shredder_core.runs.store import Store


@dataclass(frozen=True)
class ShownModels:
    """The jobs of what the controls ask for, and the results to draw."""

    state: MemorisationState
    jobs: list[Job]
    results: list[MemorisationResult]
    """Those of jobs that are still training hold what has been measured so far."""
    is_recorded: bool

    @classmethod
    def load(cls, store: Store, state: MemorisationState) -> "ShownModels":
        """Read the jobs as they are now.

        The gallery stands in until every model has been asked for, unless it would hide one that it does not have.
        """
        by_id = {job.id: job for job in store.queue.find_all(request.id for request in state.requests)}
        jobs = [by_id[request.id] for request in state.requests if request.id in by_id]
        useful = [job for job in jobs if job.active or job.status == "finished"]
        recorded = memorisation_gallery.find_all(state.requests)
        all_asked = bool(useful) and len(jobs) == len(state.requests)
        hides_a_model = not {job.arguments["method"] for job in useful} <= {result.method for result in recorded}
        if recorded and not all_asked and not hides_a_model:
            return cls(state, jobs, recorded, is_recorded=True)
        results = [result for job in useful if (result := memorisation_jobs.result_so_far(job))]
        return cls(state, jobs, results, is_recorded=False)

    @property
    def finished(self) -> list[MemorisationResult]:
        return [result for result in self.results if result.is_finished]

    @property
    def active(self) -> list[Job]:
        return [job for job in self.jobs if job.active]

    @property
    def untrained(self) -> list[str]:
        """The methods that have no result to show, and none on its way."""
        covered = {result.method for result in self.results} | {job.arguments["method"] for job in self.active}
        return [method for method in self.state.methods if method not in covered]

    @property
    def milestones(self) -> object:
        """Changes when the page is worth drawing again: at a checkpoint, or when a job starts or ends."""
        return [job.status for job in self.jobs], [len(result.history) for result in self.results]
