"""Commands that list or show things: `scenarios`, `methods`, `runs`, `show` and `cache`."""

import sys
from typing import Annotated, Any

import typer

from shredder_core.api.scenarios import describe_damaged
from shredder_core.api.stored_runs import get_run
from shredder_core.cli.housekeeping import warn_of_unlisted
from shredder_core.cli.options import Json, RunId
from shredder_core.cli.output import console, print_json, print_report, print_reports, print_table
from shredder_core.errors import ShredderError, counted
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import Store, unreadable_message
from shredder_core.runs.usage import usage_of
from shredder_core.scenarios import registry
from shredder_core.scenarios.presets import describe_preset
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Status
from shredder_core.spec.task import TASKS
from shredder_core.system import cache as disk_cache
from shredder_core.views.store_usage import size_sentence
from shredder_core.views.wording import format_bytes, percent

_ROWS_LISTED = 50


def scenarios(
    include_presets: Annotated[
        bool, typer.Option("--all", help="With --json, also list the scenarios that are damaged or not set up.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the scenarios: networks with their data."""
    available = [scenario.describe() for scenario in registry.all_scenarios()]
    damaged = describe_damaged()
    presets = [describe_preset(preset) for preset in registry.presets_to_add()]
    if as_json:
        print_json(available + damaged + presets if include_presets else available)
        for scenario in damaged:
            print(f"Warning: {scenario['setup']}", file=sys.stderr)
        return
    print_table(
        ["Scenario", "Public label", "Private label", "Accuracy", "Cuts (* by default)"], map(_scenario_row, available)
    )
    if damaged:
        console().print()
        print_table(["Damaged", "What to do"], ([scenario["name"], scenario["setup"]] for scenario in damaged))
    if presets:
        console().print()
        rows = [[preset["name"], preset["title"], preset["setup"]] for preset in presets]
        print_table(["Not set up", "What it is", "How to"], rows)


def _scenario_row(scenario: dict[str, Any]) -> list[str]:
    cuts = [f"{cut}*" if cut == scenario["default_cut"] else cut for cut in scenario["cuts"]]
    accuracy = percent(scenario["clean_accuracy"]) if TASKS[scenario["task"]].has_labels else "no labels"
    private = ", ".join([scenario["private"] or "–", *scenario["other_private"]])
    return [scenario["name"], scenario["public"], private, accuracy, " ".join(cuts)]


def methods(
    attacks: Annotated[bool, typer.Option("--attacks", help="List only the plug-in attacks.")] = False,
    as_json: Json = False,
) -> None:
    """List the defences with their settings, and the plug-in attacks."""
    if as_json:
        print_json(ATTACKS.describe() if attacks else METHODS.describe())
    else:
        if not attacks:
            _print_defences()
        if attacks or ATTACKS:
            _print_attacks()
    for problem in (*METHODS.problems, *ATTACKS.problems):
        print(f"Warning: {problem}", file=sys.stderr)


def _print_defences() -> None:
    rows = []
    for method in METHODS.values():
        sentences = [method.summary, *(f"Needs a {need}." for need in method.needs)]
        if METHODS.origin(method.name):
            sentences.append(f"From {METHODS.source(method.name)}.")
        defaults = (f"{name}={'auto' if value is None else value}" for name, value in method.info.defaults.items())
        rows.append([method.name, " ".join(sentences), " ".join(defaults)])
    print_table(["Method", "What it does", "Settings (the knob first)"], rows)


def _print_attacks() -> None:
    if not ATTACKS:
        console().print("No plug-in attack is installed. Every run faces the built-in attackers.")
        return
    console().print()
    print_table(
        ["Plug-in attack", "What it does", "Target"],
        ([name, f"{attack.summary} From {ATTACKS.source(name)}.", attack.target] for name, attack in ATTACKS.items()),
    )


def runs(
    scenario: Annotated[str | None, typer.Option(metavar="NAME", help="List only this scenario's runs.")] = None,
    cut: Annotated[str | None, typer.Option(metavar="NAME", help="List only the runs at this cut.")] = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="List only this defence's runs.")] = None,
    status: Annotated[Status | None, typer.Option(help="List only the runs in this state.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"List the newest N. By default {_ROWS_LISTED}, or with --json all."),
    ] = None,
    every_run: Annotated[bool, typer.Option("--all", help="List all of them, however many.")] = False,
    as_json: Json = False,
) -> None:
    """List the runs in the store, the newest first."""
    if every_run and limit:
        raise ShredderError("Give either --all or --limit, not both.")
    if not (every_run or as_json):
        limit = limit or _ROWS_LISTED
    query = RunQuery(scenario=scenario, cut=cut, method=method, status=status)
    with Store() as store:
        reports = store.search(query, limit=limit)
        run_ids = store.ids(query)
        problems = [unreadable_message(run_id) for run_id in store.unreadable(run_ids[:limit])]
        listed = store.find_all(run_ids[:limit]).values()
        failed = store.queue.find_all(report.id for report in listed if report.status == "failed")
        problems += [job.error or "" for job in failed if job.damaged]
        usage = usage_of(store)
    if as_json:
        print_json(reports)
    elif reports:
        print_reports(reports)
        # Standard output holds only the table, for those who pipe it.
        if limit and len(run_ids) > limit:
            print(f"That is {limit:,} of {counted(len(run_ids), 'run')}. For the rest, add --all.", file=sys.stderr)
        print(f"{size_sentence(usage.parts, usage.free_bytes)} `shredder prune` deletes old runs.", file=sys.stderr)
    elif query != RunQuery():
        console().print("No run matches.")
    elif not (run_ids or usage.unlisted):
        console().print("No runs yet. Try: shredder run lenet-mnist")
    for problem in problems:
        print(f"Warning: {problem}", file=sys.stderr)
    warn_of_unlisted(usage.unlisted)


def show(run: RunId, as_json: Json = False) -> None:
    """Print one run's report."""
    report = get_run(run)
    if as_json:
        print_json(report)
    else:
        print_report(report)


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Empty the cache. Runs and scenarios stay.")] = False,
    as_json: Json = False,
) -> None:
    """Show the size of the cache of activations, or clear it."""
    limit = disk_cache.limit()
    freed = disk_cache.clear() if clear else 0
    used = disk_cache.size()
    folder = disk_cache.folder()
    if as_json:
        print_json({"folder": str(folder), "bytes": used, "limit_bytes": limit, "freed_bytes": freed})
        return
    summary = f"The cache in {folder} holds {format_bytes(used)} of {format_bytes(limit)}."
    console().print(f"Freed {format_bytes(freed)}. {summary}" if clear else summary)
