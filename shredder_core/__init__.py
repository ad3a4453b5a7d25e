"""Learn noise that hides what a split network's activation leaks, then attack it."""

from shredder_core.api.exports import connect, export_bundle, export_report, export_traffic
from shredder_core.api.methods import list_methods
from shredder_core.api.runs import compare, cuts, run, sweep
from shredder_core.api.scenarios import add_scenario, list_scenarios, remove_scenario
from shredder_core.api.stored_runs import get_run, list_runs
from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report

__all__ = [
    "Report",
    "ShredderError",
    "add_scenario",
    "compare",
    "connect",
    "cuts",
    "export_bundle",
    "export_report",
    "export_traffic",
    "get_run",
    "list_methods",
    "list_runs",
    "list_scenarios",
    "remove_scenario",
    "run",
    "sweep",
]
