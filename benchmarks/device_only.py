"""How accurate the best network for the device alone gets with each effort."""

import time

import torch

from benchmarks.tables import markdown_table
from shredder_core.audit.device_only.search import DeviceSearch
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.effort import EFFORTS
from shredder_core.views.wording import format_count, percent

# What the first layer of the CIFAR-10 network costs with the bottleneck's deep encoder.
EARLY_COST = 2_703_360


def by_effort() -> str:
    """Search on CIFAR-10 at an early cut's cost with each effort, and at two deeper cuts with standard effort."""
    workload = load_workload(find_scenario("cifar10"))
    scenario = workload.scenario
    prepared = PreparedCut(workload, scenario.cut(), torch.device("cpu"))
    searches = [(EARLY_COST, effort) for effort in EFFORTS]
    searches += [(cut.edge_operations, "standard") for cut in (scenario.cut("conv2"), scenario.cut())]
    rows = []
    for cost, effort in searches:
        search = DeviceSearch(workload, prepared, effort)
        was_cached = search.is_known(cost)
        started = time.process_time()
        best = search.best(cost)
        rows.append(
            {
                "Operations allowed": format_count(cost),
                "Effort": effort,
                "Device only": percent((best.answers == workload.splits.test.public).mean()),
                "Whole network": percent(scenario.clean_accuracy),
                "Best network": best.description,
                "CPU seconds": "cached" if was_cached else f"{time.process_time() - started:.0f}",
            }
        )
    return markdown_table(rows)
