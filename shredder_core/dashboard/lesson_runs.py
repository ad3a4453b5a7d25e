"""The runs from which the lesson takes its figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from shredder_core.dashboard.black_box_runs import companion_requests
from shredder_core.runs import gallery
from shredder_core.runs.planning import seconds_left
from shredder_core.runs.store import Store
from shredder_core.scenarios.registry import built_in_scenarios, find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, make_request
from shredder_core.spec.scenario import DEFAULT_SCENARIO

SCENARIO = find_scenario(DEFAULT_SCENARIO)


def _request(**choices: Any) -> Request:
    """Request a run at the standard effort, which the lesson's words describe."""
    return make_request(SCENARIO, effort="standard", **choices)


UNDEFENDED = _request(method="none")
UNDEFENDED_BY_CUT = [_request(method="none", cut=cut.name) for cut in SCENARIO.natural_cuts]

# Each of these lists goes from the weakest defence to the strongest.
RANDOM_NOISE = [_request(method="laplace", settings={"scale": scale}) for scale in (0.3, 1, 2.5)]
LEARNED_NOISE = [_request(settings={"lambda": weight}) for weight in (0, 0.1, 1)]

WIDE_BOTTLENECK = _request(method="bottleneck", settings={"lambda": 0, "code_size": 16, "epochs": 0.5})
DEFAULT_BOTTLENECK = _request(method="bottleneck")
CLOSED_BOTTLENECK = _request(method="bottleneck", settings={"lambda": 10})
BOTTLENECKS = [WIDE_BOTTLENECK, DEFAULT_BOTTLENECK, CLOSED_BOTTLENECK]

# Black-box Cloak by rising counts of queries, and then white-box Cloak. These are the runs that Explore compares.
_DIGITS = built_in_scenarios()["lenet-mnist-digits"]
_BLACK_BOX = make_request(_DIGITS, method="cloak-black-box", effort="standard")
_WHITE_BOX, *_FEWER_QUERIES = companion_requests(_BLACK_BOX, _BLACK_BOX.settings["ratio"], _DIGITS)
CLOAKS = [*_FEWER_QUERIES, _BLACK_BOX, _WHITE_BOX]

U_NOISE = make_request(built_in_scenarios()["unet-digits"], method="u-noise", effort="standard")

# The last step leaves the digits. There, a defence that hides anything is less accurate than the device alone.
PHOTOGRAPH_CUTS = [
    make_request(built_in_scenarios()["resnet18-photos"], cut=cut, method="none", effort="standard")
    for cut in ("conv1", "layer1", "layer2", "layer3")
]

TRACED = [LEARNED_NOISE[-1], RANDOM_NOISE[-1], DEFAULT_BOTTLENECK, UNDEFENDED]
"""The runs through which the lesson sends single digits. The gallery keeps these whole, so Try it offers them too."""


def requests() -> list[Request]:
    """Return every run of the lesson once, in the order in which the steps need them."""
    in_order = (
        UNDEFENDED,
        *RANDOM_NOISE,
        *LEARNED_NOISE,
        *UNDEFENDED_BY_CUT,
        *BOTTLENECKS,
        *CLOAKS,
        U_NOISE,
        *PHOTOGRAPH_CUTS,
    )
    return list({request.id: request for request in in_order}.values())


def seconds_left_for(store: Store) -> float:
    """Estimate the time that those of the lesson's runs will take which the store lacks."""
    names = {request.scenario for request in requests()}
    by_scenario = {name: [request for request in requests() if request.scenario == name] for name in names}
    return sum(seconds_left(store, find_scenario(name), asked) for name, asked in by_scenario.items())


def load(store: Store) -> dict[str, Report]:
    """Return those of the lesson's runs that are in the store, finished or not, by id."""
    return store.find_all(request.id for request in requests())


def finished_runs(step_requests: Sequence[Request], stored: Mapping[str, Report]) -> list[Report] | None:
    """Return a step's runs: the store's if they have all finished, or else the gallery's. None if neither has them."""
    own = [run for request in step_requests if (run := stored.get(request.id)) and run.status == "finished"]
    if len(own) == len(step_requests):
        return own
    recording = gallery.recording_of(find_scenario(step_requests[0].scenario))
    recorded = recording.find_all(step_requests) if recording else []
    return recorded if len(recorded) == len(step_requests) else None
