"""How many of the machine's slots a job takes."""

import os

from shredder_core.spec.scenario import Scenario
from shredder_core.system.cores import slot_count

# The steps of a network with fewer operations than this are too short for a second thread to be worth its core.
_LIGHT_OPERATIONS = 2e6


def slots_needed(scenario: Scenario | None = None) -> int:
    """Return the slots that a job on this scenario takes: one for a light network, else half, but at least two."""
    # Whoever sets the number of slots means that many jobs at once.
    if os.environ.get("SHREDDER_SLOTS"):
        return 1
    if scenario and scenario.cuts[0].edge_operations + scenario.cuts[0].cloud_operations < _LIGHT_OPERATIONS:
        return 1
    return min(slot_count(), max(2, slot_count() // 2))
