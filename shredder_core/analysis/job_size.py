"""How many of the machine's slots a job takes."""

import os

from shredder_core.spec.scenario import Scenario
from shredder_core.system.cores import slot_count

# The steps of a network with fewer operations than this are too short for a second thread to be worth its core.
_LIGHT_OPERATIONS = 2e6


def slots_needed(scenario: Scenario | None = None) -> int:
    """The slots that a job on this scenario takes: one if it is light, else half of them but two at least."""
    light = scenario and scenario.cuts[0].edge_operations + scenario.cuts[0].cloud_operations < _LIGHT_OPERATIONS
    return 1 if light or os.environ.get("SHREDDER_SLOTS") else min(slot_count(), max(2, slot_count() // 2))
