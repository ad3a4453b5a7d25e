"""Measuring the store, and deleting runs from it."""

from typing import Any

from shredder_core.api.stored_runs import run_id_of
from shredder_core.errors import ShredderError
from shredder_core.runs import pruning
from shredder_core.runs.repair import all_damage
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import Store
from shredder_core.runs.usage import usage_of
from shredder_core.scenarios.registry import unusable_scenarios
from shredder_core.spec.report import Report


def delete_runs(runs: Report | str | list[Report] | list[str]) -> list[str]:
    """Delete runs for good, with their harder audits, their other attacks and their files, as `shredder delete` does.

    Args:
        runs: One run or a list of them, as reports, ids or the starts of ids.

    Returns:
        The ids of the runs that were deleted.

    Raises:
        ShredderError: If a run is unknown or under way, in which case none is deleted, or the store is read-only.

    Example:
        shredder_core.delete_runs([report for report in shredder_core.list_runs() if report.seed > 2])
    """
    with Store() as store:
        selection = pruning.select_named(store, map(run_id_of, [runs] if isinstance(runs, Report | str) else runs))
        pruning.delete_selected(store, selection)
    return list(selection.run_ids)


def prune_runs(
    *,
    keep: int | None = None,
    older_than: float | None = None,
    scenario: str | None = None,
    cut: str | None = None,
    method: str | None = None,
    status: str | None = None,
    unlisted: bool = False,
    dry_run: bool = False,
) -> list[str]:
    """Delete the runs that meet all of some conditions, as `shredder prune` does. Those under way are spared.

    Args:
        keep: Spare the newest so many of the runs with this scenario, cut, method and status. Without a status, only
            finished runs count towards that number.
        older_than: Delete only runs that were asked for more than so many days ago.
        scenario: Delete only this scenario's runs.
        cut: Delete only the runs at this cut.
        method: Delete only this defence's runs.
        status: Delete only the runs in this state, such as "failed".
        unlisted: Delete the files in the folder of runs that the database does not list. Alone, it deletes no run.
        dry_run: Delete nothing, and only return the ids.

    Returns:
        The ids of the runs that were deleted, the newest first.

    Raises:
        ShredderError: If no condition is given, one is out of range, or the store is read-only.

    Example:
        shredder_core.prune_runs(keep=500, older_than=30)
    """
    with Store() as store:
        query = RunQuery(scenario=scenario, cut=cut, method=method, status=status)
        selection = select_to_prune(store, query, keep=keep, older_than=older_than, unlisted=unlisted)
        if not dry_run:
            selection = pruning.delete_selected(store, selection)
    return list(selection.run_ids)


def select_to_prune(
    store: Store, query: RunQuery, *, keep: int | None, older_than: float | str | None, unlisted: bool
) -> pruning.Selection:
    """Select what `prune_runs` would delete. It takes a condition to select any run."""
    selection = pruning.Selection()
    if query != RunQuery() or keep is not None or older_than is not None:
        selection = pruning.select_matching(store, query, keep=keep, older_than=older_than)
    elif not unlisted:
        raise ShredderError(
            "Say which runs to prune: by how many to keep, by age, or by scenario, cut, method or status. To delete "
            "them all, keep 0."
        )
    return pruning.with_unlisted(store, selection) if unlisted else selection


def describe_store(*, verify: bool = False) -> dict[str, Any]:
    """Say how large the store is, as `shredder store --json` does.

    Args:
        verify: Also read every stored report, run file and scenario's manifest, to find those that are damaged.

    Returns:
        A dictionary with the store's "folder", its number of "runs", its "bytes", the bytes of its "parts", the
        "free_bytes" on its disk, and the bytes of each "unlisted" file by its id. With `verify`, "damaged" says what
        is wrong with each damaged job or scenario, by its id or name. Otherwise it is None.

    Raises:
        ShredderError: If the store cannot be opened.

    Example:
        print(shredder_core.describe_store()["parts"]["runs"] / 1e9, "GB of runs")
    """
    with Store() as store:
        usage = usage_of(store)
        damaged = None
        if verify:
            damaged = all_damage(store) | {name: str(error) for name, error in unusable_scenarios().items()}
    return {
        "folder": str(usage.folder),
        "runs": usage.runs,
        "bytes": usage.total_bytes,
        "parts": usage.parts,
        "free_bytes": usage.free_bytes,
        "unlisted": usage.unlisted,
        "damaged": damaged,
    }
