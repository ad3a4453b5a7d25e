"""A scan: one run at each of several cuts, to see what each leaks."""

from collections.abc import Iterable

from shredder_core.errors import ShredderError
from shredder_core.spec.methods import METHODS
from shredder_core.spec.request import Request, make_request
from shredder_core.spec.scenario import Cut, Scenario

SCAN_METHOD, SCAN_BUDGET = "shredder", 2.0
MAX_SCANNED = 6


def cuts_to_scan(scenario: Scenario) -> list[Cut]:
    """All natural cuts if they are few. Otherwise the ends of stages, thinned evenly from first to last."""
    cuts = list(scenario.natural_cuts)
    ends = [cut for cut in cuts if "." not in cut.name]
    cuts = ends if len(cuts) > MAX_SCANNED and len(ends) >= 4 else cuts
    count = min(len(cuts), MAX_SCANNED)
    return [cuts[round(index * (len(cuts) - 1) / max(1, count - 1))] for index in range(count)]


def scan_requests(
    scenario: Scenario,
    *,
    cuts: Iterable[str] = (),
    method: str = SCAN_METHOD,
    budget: float | str = SCAN_BUDGET,
    precision: str = "float32",
) -> list[Request]:
    """A run with a small collection at each cut. The deepest come first, since they finish soonest."""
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
        )
        for cut in reversed(scenario.cuts)
        if cut.name in chosen
    ]
