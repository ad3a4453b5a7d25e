"""Restoring a finished run from the store. This imports torch, so only workers and exports use it."""

from functools import partial

from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.runs import gallery
from shredder_core.runs.store import Store
from shredder_core.scenarios.storage import workload_for
from shredder_core.scenarios.workload import Workload


def restore_run(store: Store, run_id: str, live: Workload | None = None, device: str = "cpu") -> FinishedRun:
    """Load a run's scenario and defence. A run of live Python objects needs them again, as `live`."""
    report = store.finished(run_id)
    return FinishedRun(report, workload_for(report.request, live), partial(store.artefacts_of, report), device)


def restore_recorded_run(run_id: str) -> FinishedRun:
    """Load one of the gallery's restorable runs, for a page that sends new inputs through it."""
    report = gallery.recorded_report(run_id)
    return FinishedRun(report, workload_for(report.request), partial(gallery.source_of(report).artefacts, report))
