"""The functions that a page may call in a `SideWorker`.

The page's process imports this module in order to name a function, so each imports torch only once it is called.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from shredder_core.runs.store import Store
from shredder_core.spec.query_trace import QueryTrace
from shredder_core.spec.recipe import Preview, Recipe

if TYPE_CHECKING:
    from shredder_core.experiment.single_query import QueryTracer


def trace_queries(run_id: str, revision: str, items: Sequence[int | bytes | str]) -> list[QueryTrace]:
    """Send samples (by number), picture files or texts through a finished run, and return a trace of each."""
    return _tracer(run_id, revision).trace(items)


@lru_cache(maxsize=8)
def _tracer(run_id: str, revision: str) -> "QueryTracer":
    """Restore a run. The report's `revision` is only a cache key, so that a run which has changed is reloaded."""
    from shredder_core.experiment.single_query import QueryTracer
    from shredder_core.runs.restoring import restore_run

    with Store() as store:
        return QueryTracer(restore_run(store, run_id))


def preview_scenario(recipe: Recipe) -> Preview:
    """Describe the scenario that a recipe would make, from a few of its rows."""
    from shredder_core.scenarios.importing.preview import preview

    return preview(recipe)


def tsne_layout(points: np.ndarray) -> np.ndarray:
    """Embed [n, d] points in the plane with t-SNE, as [n, 2]."""
    from shredder_core.audit.tsne import tsne

    return tsne(points)
