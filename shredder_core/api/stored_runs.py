"""Reading runs from the store."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shredder_core.runs.store import Store
from shredder_core.spec.report import Report

if TYPE_CHECKING:
    pass


def list_runs() -> list[Report]:
    """Every run in the store, the newest first."""
    with Store() as store:
        return [report.model_copy(deep=True) for report in store.reports()]


def get_run(run: str) -> Report:
    """The run with this id, or with an id that starts so."""
    with Store() as store:
        return store.report(run).model_copy(deep=True)


def run_id_of(run: Report | str) -> str:
    """The API takes a run as its report or as its id."""
    return run if isinstance(run, str) else run.id
