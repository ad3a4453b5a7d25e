"""Choosing many runs to delete, and deleting them."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from numbers import Integral
from typing import get_args

from shredder_core.analysis.cut_constraints import check_positive
from shredder_core.errors import ShredderError, counted, quoted, unknown_name
from shredder_core.runs.job_reports import run_id_of_job
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import RunChangedError, Store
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
    versions: Mapping[str, Hashable] = field(default_factory=dict)
    """The version of each run that was chosen by conditions, which it may no longer meet if it changes."""
    spared: tuple[str, ...] = ()
    """The runs that were not deleted after all, because they had changed."""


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

    The newest of the others are spared until `keep` finished ones have been, or `keep` with the query's status if it
    has one. So is any that is not `older_than` so many days.
    """
    if query.status is not None and query.status not in get_args(Status):
        raise unknown_name("status", query.status, get_args(Status))
    if keep is not None and (isinstance(keep, bool) or not isinstance(keep, Integral) or keep < 0):
        raise ShredderError(f"The number of runs to keep must be a whole number, 0 or more, not {quoted(keep)}.")
    days = check_positive(older_than, "The age in days", _MAX_DAYS, allow_zero=True)
    query = replace(query, order="created", descending=True)
    in_use = {run_id_of_job(job.id) for job in store.queue.active()}
    run_ids = [run_id for run_id in store.ids(query) if run_id not in in_use]
    if keep:
        counted_ids = (run_id for run_id in run_ids if query.status or _has_figures(store, run_id))
        kept = list(islice(counted_ids, min(keep, len(run_ids))))
        run_ids = run_ids[run_ids.index(kept[-1]) + 1 :] if len(kept) == keep else []
    if days:
        cutoff = (datetime.now(UTC) - timedelta(days=days)).isoformat("T", "seconds")
        old_ids = set(store.ids(replace(query, created_before=cutoff)))
        run_ids = [run_id for run_id in run_ids if run_id in old_ids]
    return replace(_selection(store, tuple(run_ids)), versions=store.versions(run_ids))


def _has_figures(store: Store, run_id: str) -> bool:
    job = store.queue.find(run_id)
    return job is not None and job.status == "finished"


def with_unlisted(store: Store, selection: Selection) -> Selection:
    """Add to a selection the files whose jobs the database lacks."""
    files = unlisted_files(store)
    return replace(selection, unlisted=tuple(files), file_bytes=selection.file_bytes + sum(files.values()))


def delete_selected(store: Store, selection: Selection) -> Selection:
    """Delete the runs and the files, apart from runs that have changed since, and return what was deleted.

    If one cannot be deleted, the error says how many were.
    """
    unlisted = {job_id: size for job_id, size in unlisted_files(store).items() if job_id in selection.unlisted}
    store.delete_files(unlisted)
    # The largest goes first, so that on a full disk the database has room to record the rest.
    sizes = bytes_by_run(store)
    deleted: set[str] = set()
    for run_id in sorted(selection.run_ids, key=sizes.__getitem__, reverse=True):
        try:
            store.delete(run_id, version=selection.versions.get(run_id))
        except RunChangedError:
            continue
        except ShredderError as error:
            if not deleted:
                raise
            total = counted(len(selection.run_ids), "run")
            raise ShredderError(f"Deleted {len(deleted):,} of {total}. {error}") from error
        deleted.add(run_id)
    store.queue.database.shrink()
    return replace(
        selection,
        unlisted=tuple(unlisted),
        run_ids=tuple(run_id for run_id in selection.run_ids if run_id in deleted),
        spared=tuple(run_id for run_id in selection.run_ids if run_id not in deleted),
        file_bytes=sum(unlisted.values()) + sum(sizes[run_id] for run_id in deleted),
    )


def _selection(store: Store, run_ids: tuple[str, ...]) -> Selection:
    sizes = bytes_by_run(store)
    return Selection(run_ids, sum(sizes[run_id] for run_id in run_ids))
