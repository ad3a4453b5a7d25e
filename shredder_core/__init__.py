"""Learn noise that hides what a split network's activation leaks, then attack it.

Start with `run`, which returns a `Report`. `sweep` and `compare` make several runs, and `to_dataframe` and `figures`
tabulate and draw them. examples/tour.ipynb shows all of these. Importing this package does not import torch.
"""

import shredder_core.system.interrupts  # noqa: F401 (It must come before the slow imports.)
from shredder_core.api.attacks import attack
from shredder_core.api.checks import check
from shredder_core.api.client import connect
from shredder_core.api.cuts import cuts
from shredder_core.api.exports import export_bundle, export_onnx, export_report, export_traffic
from shredder_core.api.housekeeping import delete_runs, describe_store, prune_runs
from shredder_core.api.language_models import memorisation
from shredder_core.api.methods import list_attacks, list_methods, register, unregister
from shredder_core.api.notebook import figures, to_dataframe
from shredder_core.api.report import Report
from shredder_core.api.runs import compare, run, sweep
from shredder_core.api.scenarios import add_scenario, list_scenarios, remove_scenario
from shredder_core.api.stored_runs import get_run, list_runs
from shredder_core.errors import ShredderError
from shredder_core.spec.attacks import Attack
from shredder_core.spec.methods import Knob, Method
from shredder_core.spec.settings import Settings

__all__ = [
    "Attack",
    "Knob",
    "Method",
    "Report",
    "Settings",
    "ShredderError",
    "add_scenario",
    "attack",
    "check",
    "compare",
    "connect",
    "cuts",
    "delete_runs",
    "describe_store",
    "export_bundle",
    "export_onnx",
    "export_report",
    "export_traffic",
    "figures",
    "get_run",
    "list_attacks",
    "list_methods",
    "list_runs",
    "list_scenarios",
    "memorisation",
    "prune_runs",
    "register",
    "remove_scenario",
    "run",
    "sweep",
    "to_dataframe",
    "unregister",
]
