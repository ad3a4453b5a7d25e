"""Choosing many runs to delete, and deleting them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import get_args

from shredder_core.analysis.cut_constraints import check_positive
from shredder_core.errors import ShredderError, counted, quoted, unknown_name
from shredder_core.runs.job_reports import run_id_of_job
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import Store
from shredder_core.runs.usage import bytes_by_run, unlisted_files
from shredder_core.spec.report import Status

_MAX_DAYS = 36_500


@dataclass(frozen=True)
class Selection:
    """Runs that are to be deleted, or that have been."""

    run_ids: tuple[str, ...] = ()
    file_bytes: int = 0
    """The size of their files, and of the unlisted ones."""
    unlisted: tuple[str, ...] = ()
    """The ids of files whose jobs the database lacks."""


def select_named(store: Store, run_ids: Iterable[str]) -> Selection:
    """Select runs by their ids, or the starts of those. Raises if any is unknown or under way."""
    full_ids = tuple(dict.fromkeys(map(store.full_id, run_ids)))
    for run_id in full_ids:
        store.check_deletable(run_id)
    return _selection(store, full_ids)


def select_matching(
    store: Store, query: RunQuery, *, keep: int | None = None, older_than: float | str | None = None
) -> Selection:
    """Select the runs that a query matches, apart from those that are under way or being attacked.

    The newest `keep` of the others are spared, and so is any that is not `older_than` so many days.
    """
    if query.status is not None and query.status not in get_args(Status):
        raise unknown_name("status", query.status, get_args(Status))
    if keep is not None and (isinstance(keep, bool) or not isinstance(keep, Integral) or keep < 0):
        raise ShredderError(f"The number of runs to keep must be a whole number, 0 or more, not {quoted(keep)}.")
    days = check_positive(older_than, "The age in days", _MAX_DAYS, allow_zero=True)
    query = replace(query, order="created", descending=True)
    in_use = {run_id_of_job(job.id) for job in store.queue.active()}
    run_ids = [run_id for run_id in store.ids(query) if run_id not in in_use][keep:]
    if days:
        cutoff = (datetime.now(UTC) - timedelta(days=days)).isoformat("T", "seconds")
        old_ids = set(store.ids(replace(query, created_before=cutoff)))
        run_ids = [run_id for run_id in run_ids if run_id in old_ids]
    return _selection(store, tuple(run_ids))


def with_unlisted(store: Store, selection: Selection) -> Selection:
    """Add to a selection the files whose jobs the database lacks."""
    files = unlisted_files(store)
    return replace(selection, unlisted=tuple(files), file_bytes=selection.file_bytes + sum(files.values()))


def delete_selected(store: Store, selection: Selection) -> None:
    """Delete the runs and the files. If one cannot be deleted, the error says how many were."""
    store.delete_files(unlisted_files(store).keys() & selection.unlisted)
    # The largest goes first, so that on a full disk the database has room to record the rest.
    sizes = bytes_by_run(store)
    for done, run_id in enumerate(sorted(selection.run_ids, key=sizes.__getitem__, reverse=True)):
        try:
            store.delete(run_id)
        except ShredderError as error:
            if done == 0:
                raise
            raise ShredderError(f"Deleted {done:,} of {counted(len(selection.run_ids), 'run')}. {error}") from error
    store.queue.database.shrink()


def _selection(store: Store, run_ids: tuple[str, ...]) -> Selection:
    sizes = bytes_by_run(store)
    return Selection(run_ids, sum(sizes[run_id] for run_id in run_ids))
