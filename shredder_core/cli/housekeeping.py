"""Commands that look after the store: `store`, `delete` and `prune`."""

import sys
from typing import Annotated

import typer

from shredder_core.api.housekeeping import describe_store, select_to_prune
from shredder_core.cli.options import Json
from shredder_core.cli.output import console, print_facts, print_json, print_reports
from shredder_core.errors import MAKE_ROOM, ShredderError, counted
from shredder_core.runs import pruning
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import Store
from shredder_core.spec.report import Status
from shredder_core.views.store_usage import deletion_phrase, size_sentence, spared_sentence, unlisted_sentence

_ROWS_PREVIEWED = 20


def store(
    verify: Annotated[
        bool, typer.Option("--verify", help="Read every run, and exit with 1 if anything is damaged.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show how much of the disk the store takes, or look for damage."""
    facts = describe_store(verify=verify)
    out = console()
    if as_json:
        print_json(facts)
    else:
        out.print(f"The store in {facts['folder']} has {counted(facts['runs'], 'run')}.")
        out.print(f"{size_sentence(facts['parts'], facts['free_bytes'])}\n{MAKE_ROOM}")
        warn_of_unlisted(facts["unlisted"])
        if facts["damaged"]:
            out.print("\nThese are damaged. Asking for a run again repairs it.")
            print_facts(facts["damaged"])
        elif verify:
            out.print("No damage was found.")
    if facts["damaged"]:
        raise typer.Exit(1)


def warn_of_unlisted(sizes: dict[str, int]) -> None:
    """Say if there are files of runs that the database does not list."""
    if sizes:
        print(
            f"Warning: {unlisted_sentence(sizes)} Otherwise, `shredder prune --unlisted` deletes them.", file=sys.stderr
        )


def delete(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Each run's id, or the start of it.")],
    as_json: Json = False,
) -> None:
    """Delete runs for good, with their audits and their files."""
    with Store() as opened:
        selection = pruning.select_named(opened, runs)
        pruning.delete_selected(opened, selection)
    _print_deleted(selection, as_json=as_json)


def prune(
    keep: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Spare the newest N finished runs, or N of --status.")
    ] = None,
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Delete only the runs that are older than this.")
    ] = None,
    scenario: Annotated[str | None, typer.Option(metavar="NAME", help="Delete only this scenario's runs.")] = None,
    cut: Annotated[str | None, typer.Option(metavar="NAME", help="Delete only the runs at this cut.")] = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="Delete only this defence's runs.")] = None,
    status: Annotated[Status | None, typer.Option(help="Delete only the runs in this state.")] = None,
    unlisted: Annotated[
        bool, typer.Option("--unlisted", help="Delete the files of runs that the database does not list.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be deleted.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Delete without asking first.")] = False,
    as_json: Json = False,
) -> None:
    """Delete the runs that meet all of some conditions."""
    query = RunQuery(scenario=scenario, cut=cut, method=method, status=status)
    with Store() as opened:
        selection = select_to_prune(opened, query, keep=keep, older_than=older_than, unlisted=unlisted)
        if (dry_run or not yes) and selection.run_ids and not as_json:
            print_reports(list(opened.find_all(selection.run_ids[:_ROWS_PREVIEWED]).values()))
            if len(selection.run_ids) > _ROWS_PREVIEWED:
                console().print(f"There are {len(selection.run_ids) - _ROWS_PREVIEWED:,} more, which are older.")
        if not dry_run:
            if not yes and (selection.run_ids or selection.unlisted):
                _ask(selection)
            selection = pruning.delete_selected(opened, selection)
    if selection.spared:
        print(spared_sentence(len(selection.spared)), file=sys.stderr)
    _print_deleted(selection, as_json=as_json, dry_run=dry_run)


def _ask(selection: pruning.Selection) -> None:
    if not sys.stdin.isatty():
        raise ShredderError(f"That would delete {_phrase(selection)}. Nothing was deleted. To go ahead, add --yes.")
    typer.confirm(f"Delete {_phrase(selection)} for good?", abort=True, err=True)


def _phrase(selection: pruning.Selection) -> str:
    return deletion_phrase(len(selection.run_ids), len(selection.unlisted), selection.file_bytes)


def _print_deleted(selection: pruning.Selection, *, as_json: bool, dry_run: bool = False) -> None:
    if as_json:
        print_json(
            {
                "runs": selection.run_ids,
                "unlisted": selection.unlisted,
                "bytes": selection.file_bytes,
                "deleted": not dry_run,
            }
        )
    else:
        console().print(f"{'That would delete' if dry_run else 'Deleted'} {_phrase(selection)}.")
