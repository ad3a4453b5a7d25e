"""The functions that a page may call in a `SideWorker`.

The page's process imports this module in order to name a function, so each imports torch only once it is called.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from shredder_core.language_models.result import Completion
from shredder_core.runs import gallery, memorisation_gallery, memorisation_jobs
from shredder_core.runs.store import Store
from shredder_core.scenarios.recorded_decoders import decoders_of
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.query_trace import QueryTrace
from shredder_core.spec.recipe import Preview, Recipe
from shredder_core.spec.redrawing import Redrawing

if TYPE_CHECKING:
    from shredder_core.experiment.redrawing import Redrawer
    from shredder_core.experiment.single_query import QueryTracer
    from shredder_core.language_models.stored_model import StoredModel


def trace_queries(run_id: str, revision: str, items: Sequence[int | bytes | str]) -> list[QueryTrace]:
    """Send samples (by number), picture files or texts through a finished run, and return a trace of each."""
    return _tracer(run_id, revision).trace(items)


@lru_cache(maxsize=8)
def _tracer(run_id: str, revision: str) -> "QueryTracer":
    """Restore a run. The report's `revision` is only a cache key, so that a run which has changed is reloaded."""
    from shredder_core.experiment.single_query import QueryTracer
    from shredder_core.runs.restoring import restore_recorded_run, restore_run

    if gallery.is_recorded(run_id):
        return QueryTracer(restore_recorded_run(run_id))
    with Store() as store:
        return QueryTracer(restore_run(store, run_id))


def redraw_picture(scenario_name: str, picture: bytes) -> Redrawing:
    """Redraw a picture file from each stage of a scenario that has recorded decoders."""
    return _redrawer(scenario_name).redraw_file(picture)


@lru_cache(maxsize=1)
def _redrawer(scenario_name: str) -> "Redrawer":
    from shredder_core.experiment.redrawing import Redrawer

    scenario = find_scenario(scenario_name)
    decoders = decoders_of(scenario)
    assert decoders is not None
    return Redrawer(scenario, decoders.test_ssim)


def complete_text(methods_by_id: Mapping[str, str], text: str) -> list[Completion]:
    """Continue a text with each of some finished language models, which are given as their ids and their methods."""
    return [_language_model(job_id, method).complete(text) for job_id, method in methods_by_id.items()]


@lru_cache(maxsize=16)
def _language_model(job_id: str, method: str) -> "StoredModel":
    from shredder_core.language_models.stored_model import StoredModel

    if gallery.is_recorded(job_id):
        return StoredModel(memorisation_gallery.model_arrays(method))
    with Store() as store:
        return StoredModel(memorisation_jobs.model_arrays(store, job_id))


def preview_scenario(recipe: Recipe) -> Preview:
    """Describe the scenario that a recipe would make, from a few of its rows."""
    from shredder_core.scenarios.importing.preview import preview

    return preview(recipe)


def tsne_layout(points: np.ndarray) -> np.ndarray:
    """Embed [n, d] points in the plane with t-SNE, as [n, 2]."""
    from shredder_core.audit.tsne import tsne

    return tsne(points)
