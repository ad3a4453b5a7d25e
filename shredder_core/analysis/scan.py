"""A scan: one run at each of several cuts, to see what each leaks."""

from collections.abc import Iterable

from shredder_core.errors import ShredderError
from shredder_core.spec.methods import METHODS
from shredder_core.spec.request import Request, make_request
from shredder_core.spec.scenario import Cut, Scenario

SCAN_METHOD = "shredder"
SCAN_BUDGET = 2.0
MAX_SCANNED = 6
# A network with fewer stages than this is scanned inside its stages too.
_MIN_STAGES = 4


def cuts_to_scan(scenario: Scenario) -> list[Cut]:
    """Choose up to `MAX_SCANNED` natural cuts, evenly spaced from the first to the last. Stages' ends are preferred."""
    cuts = list(scenario.natural_cuts)
    stage_ends = [cut for cut in cuts if "." not in cut.name]  # `layer2.0` lies inside the stage `layer2`
    if len(cuts) > MAX_SCANNED and len(stage_ends) >= _MIN_STAGES:
        cuts = stage_ends
    count = min(len(cuts), MAX_SCANNED)
    return [cuts[round(index * (len(cuts) - 1) / max(1, count - 1))] for index in range(count)]


def scan_requests(
    scenario: Scenario,
    *,
    cuts: Iterable[str] = (),
    method: str = SCAN_METHOD,
    budget: float | str = SCAN_BUDGET,
    precision: str = "float32",
    effort: str | None = None,
    audit_effort: str | None = None,
) -> list[Request]:
    """Request a cheap run at each of the cuts. The deepest come first, since they finish soonest."""
    chosen = {scenario.cut(name).name for name in cuts} or {cut.name for cut in cuts_to_scan(scenario)}
    if not METHODS.find(method).uses_cut:
        raise ShredderError(
            f"{method} works on the input, whatever the cut, so a scan would show nothing. Choose another."
        )
    return [
        make_request(
            scenario,
            cut=cut.name,
            method=method,
            settings=METHODS[method].settings.for_scan(cut),
            budget=budget,
            precision=precision,
            effort=effort,
            audit_effort=audit_effort,
        )
        for cut in reversed(scenario.cuts)
        if cut.name in chosen
    ]
