"""Which runs the gallery holds: those that the pages ask for before a visitor has changed anything."""

from dataclasses import replace

from shredder_core.analysis.scan import cuts_to_scan
from shredder_core.dashboard import compare_url, cut_url, explore_url, lesson_runs
from shredder_core.dashboard.efforts import Efforts
from shredder_core.spec.audit_plan import is_small
from shredder_core.spec.effort import Effort
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import DEFAULT_SCENARIO, Scenario


def recording_effort(scenario: Scenario) -> Effort:
    """Return the effort at which a scenario is recorded. At the standard one, a ResNet would take hours of a core."""
    return "standard" if is_small(scenario) else "quick"


def planned_requests(scenario: Scenario) -> list[Request]:
    """Return every run to record for a scenario, once.

    They are the λ curve, the scan, the comparison and the lesson's runs. A small scenario's runs take seconds, so it
    also has the default defence at each cut.
    """
    parameters = {"scenario": scenario.name}
    efforts = Efforts(recording_effort(scenario))
    explore = replace(explore_url.parse(parameters).state, efforts=efforts)
    cut = replace(cut_url.parse(parameters).state, efforts=efforts)
    requests = [
        *explore.requests,
        *explore.curve_requests,
        *(explore.with_cut(layer.name).request for layer in cuts_to_scan(scenario) if is_small(scenario)),
        *cut.scan_requests(cuts_to_scan(scenario)),
        *comparison_of(scenario).requests,
        *(request for request in lesson_runs.requests() if request.scenario == scenario.name),
    ]
    return list({request.id: request for request in requests}.values())


def comparison_of(scenario: Scenario) -> compare_url.CompareState:
    """Return the comparison to record. Only the default scenario's includes each defence's sweep."""
    state = compare_url.parse({"scenario": scenario.name}).state
    sweeps = state.sweeps if scenario.name == DEFAULT_SCENARIO else "table"
    return replace(state, sweeps=sweeps, efforts=Efforts(recording_effort(scenario)))
