"""The runs from which the lesson takes its figures."""

from typing import Any

from shredder_core.runs.store import Store
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.effort import default_effort
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, make_request
from shredder_core.spec.scenario import DEFAULT_SCENARIO

SCENARIO = find_scenario(DEFAULT_SCENARIO)


def _request(**choices: Any) -> Request:
    """Request a run with standard learning, which the lesson's words describe. Its audit has the default effort."""
    return make_request(SCENARIO, effort="standard", audit_effort=default_effort(), **choices)


UNDEFENDED = _request(method="none")
UNDEFENDED_BY_CUT = [_request(method="none", cut=cut.name) for cut in SCENARIO.natural_cuts]

# Each of these lists goes from the weakest defence to the strongest.
RANDOM_NOISE = [_request(method="laplace", settings={"scale": scale}) for scale in (0.3, 1, 2.5)]
LEARNED_NOISE = [_request(settings={"lambda": weight}) for weight in (0, 0.1, 1)]

WIDE_BOTTLENECK = _request(method="bottleneck", settings={"lambda": 0, "code_size": 16, "epochs": 0.5})
DEFAULT_BOTTLENECK = _request(method="bottleneck")
CLOSED_BOTTLENECK = _request(method="bottleneck", settings={"lambda": 10})
BOTTLENECKS = [WIDE_BOTTLENECK, DEFAULT_BOTTLENECK, CLOSED_BOTTLENECK]


def requests() -> list[Request]:
    """Return every run of the lesson once, in the order in which the steps need them."""
    in_order = (UNDEFENDED, *RANDOM_NOISE, *LEARNED_NOISE, *UNDEFENDED_BY_CUT, *BOTTLENECKS)
    return list({request.id: request for request in in_order}.values())


def load(store: Store) -> dict[str, Report]:
    """Return those of the lesson's runs that are in the store, finished or not, by id."""
    ids = {request.id for request in requests()}
    return {run.id: run for run in store.reports() if run.id in ids}
