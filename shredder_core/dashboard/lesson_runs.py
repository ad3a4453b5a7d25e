"""The runs that the lesson draws on."""

from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import Request, make_request
from shredder_core.spec.scenario import DEFAULT_SCENARIO

SCENARIO = find_scenario(DEFAULT_SCENARIO)
PLAIN = make_request(SCENARIO, method="none")
RANDOM = [make_request(SCENARIO, method="laplace", settings={"scale": scale}) for scale in (0.3, 1, 2.5)]
LEARNED = [make_request(SCENARIO, settings={"lambda": weight}) for weight in (0, 0.1, 1)]
CUTS = [make_request(SCENARIO, method="none", cut=cut.name) for cut in SCENARIO.natural_cuts]
BOTTLENECKS = [
    make_request(SCENARIO, method="bottleneck", settings=settings)
    for settings in ({"lambda": 0, "code_size": 16, "epochs": 0.5}, {}, {"lambda": 10})
]


def requests() -> list[Request]:
    """In the order that the steps need them."""
    return list({request.id: request for request in (PLAIN, *RANDOM, *LEARNED, *CUTS, *BOTTLENECKS)}.values())
