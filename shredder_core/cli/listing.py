"""Commands that only look: `scenarios`, `methods`, `runs` and `show`."""

from shredder_core import api
from shredder_core.cli.options import Json, RunId
from shredder_core.cli.output import console, print_json, print_report, print_reports, print_table
from shredder_core.spec.catalogue import METHODS
from shredder_core.views.wording import percent


def scenarios(as_json: Json = False) -> None:
    """List the networks and their data."""
    found = api.list_scenarios()
    if as_json:
        return print_json(found)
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


def methods(as_json: Json = False) -> None:
    """List the defences and their settings."""
    if as_json:
        return print_json(api.list_methods())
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
    reports = api.list_runs()
    if as_json:
        print_json(reports)
    elif reports:
        print_reports(reports)
    else:
        console().print("No runs yet. Try: shredder run lenet-mnist")


def show(run: RunId, as_json: Json = False) -> None:
    """Print one run's report."""
    (print_json if as_json else print_report)(api.get_run(run))
