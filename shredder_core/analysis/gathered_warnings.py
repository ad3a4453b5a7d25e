"""The warnings of several runs as one list, for a comparison or a scan."""

from collections.abc import Iterable

from shredder_core.analysis.run_warnings import MI_WITHHELD
from shredder_core.analysis.verdict_text import join_words
from shredder_core.spec.report import Report


def comparison_warnings(runs: Iterable[Report]) -> list[str]:
    """List the warnings of a comparison's finished runs, each after the defences that it concerns."""
    return _gather((run.method_info.title, run) for run in runs)


def scan_warnings(runs: Iterable[Report]) -> list[str]:
    """List the warnings of a scan's finished runs, each after the cuts that it concerns."""
    return _gather((run.cut, run) for run in runs)


def _gather(named_runs: Iterable[tuple[str, Report]]) -> list[str]:
    """Give each warning once. One that concerns every run, such as a warning about the scenario, needs no names."""
    finished = [(name, run) for name, run in named_runs if run.status == "finished"]
    all_names = {name for name, _ in finished}
    names_by_warning: dict[str, list[str]] = {}
    for name, run in finished:
        for warning in run.warnings:
            if warning.startswith(MI_WITHHELD):
                continue  # No advice rests on MI loss, and a line on it for each run would bury the others.
            names = names_by_warning.setdefault(warning, [])
            if name not in names:
                names.append(name)
    return [
        warning if set(names) == all_names else f"{join_words(names)}: {warning}"
        for warning, names in names_by_warning.items()
    ]
