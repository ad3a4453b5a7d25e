"""Learn noise that hides what a split network's activation leaks, then attack it."""

from shredder_core.api import export_traffic, get_run, list_methods, list_runs, list_scenarios, run, sweep
from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report

__all__ = [
    "Report",
    "ShredderError",
    "export_traffic",
    "get_run",
    "list_methods",
    "list_runs",
    "list_scenarios",
    "run",
    "sweep",
]
