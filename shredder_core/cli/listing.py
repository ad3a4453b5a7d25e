"""Commands about what is on hand: `scenarios`, `methods`, `runs`, `show` and `cache`."""

from typing import Annotated

import typer

from shredder_core.api.methods import list_methods
from shredder_core.api.scenarios import list_scenarios
from shredder_core.api.stored_runs import get_run, list_runs
from shredder_core.cli.options import Json, RunId
from shredder_core.cli.output import console, print_json, print_report, print_reports, print_table
from shredder_core.scenarios import registry
from shredder_core.scenarios.presets import describe_preset
from shredder_core.spec.methods import METHODS
from shredder_core.system import cache as disk_cache
from shredder_core.views.wording import format_bytes, percent


def scenarios(
    everything: Annotated[bool, typer.Option("--all", help="With --json, include those that are not set up.")] = False,
    as_json: Json = False,
) -> None:
    """List the networks and their data."""
    found, presets = list_scenarios(), [describe_preset(preset) for preset in registry.presets_to_add()]
    if as_json:
        return print_json(found + presets * everything)
    print_table(
        ["Scenario", "Public label", "Private label", "Accuracy", "Cuts (* by default)"],
        (
            [
                entry["name"],
                entry["public"],
                entry["private"] or "–",
                percent(entry["clean_accuracy"]),
                " ".join(cut + "*" * (cut == entry["default_cut"]) for cut in entry["cuts"]),
            ]
            for entry in found
        ),
    )
    if presets:
        console().print()
        print_table(["Not set up", "What it is", "How to"], ([p["name"], p["title"], p["setup"]] for p in presets))


def methods(as_json: Json = False) -> None:
    """List the defences and their settings."""
    if as_json:
        return print_json(list_methods())
    print_table(
        ["Method", "What it does", "Settings (the knob first)"],
        (
            [
                method.name,
                method.summary + "".join(f" Needs a {need}." for need in method.needs),
                " ".join(f"{name}={'auto' if f.default is None else f.default}" for name, f in method.fields.items()),
            ]
            for method in METHODS.values()
        ),
    )


def runs(as_json: Json = False) -> None:
    """List the runs in the store, the newest first."""
    reports = list_runs()
    if as_json:
        print_json(reports)
    elif reports:
        print_reports(reports)
    else:
        console().print("No runs yet. Try: shredder run lenet-mnist")


def show(run: RunId, as_json: Json = False) -> None:
    """Print one run's report."""
    (print_json if as_json else print_report)(get_run(run))


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Empty it. Runs and scenarios stay.")] = False,
    as_json: Json = False,
) -> None:
    """Show the size of the cache of activations, or clear it."""
    limit, freed = disk_cache.limit(), disk_cache.trim(0) if clear else 0
    used, folder = disk_cache.size(), disk_cache.folder()
    if as_json:
        return print_json({"folder": str(folder), "bytes": used, "limit_bytes": limit, "freed_bytes": freed})
    console().print(
        f"Freed {format_bytes(freed)}. " * clear
        + f"The cache in {folder} holds {format_bytes(used)} of {format_bytes(limit)}."
    )
