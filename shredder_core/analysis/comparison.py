"""Comparing defences: which runs it takes, and what they say together."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from shredder_core.analysis.plugin_attacks import strongest_score
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, check_budget, make_request, suitable_methods, sweep_requests
from shredder_core.spec.scenario import Scenario

DEFAULT_METHODS = ("shredder-self-supervised", "laplace", "scrunch", "bottleneck")
DEFAULT_BUDGET = 2.0


@dataclass(frozen=True)
class Measure:
    title: str
    of: Callable[[Report], float | None]
    floor: Callable[[Report], float | None]
    """Where nothing leaks beyond the answer."""
    factor: float = 100


MEASURES = {
    "attacker": Measure(
        "Best attacker's accuracy (%)", lambda r: strongest_score(r, "accuracy"), lambda r: r.private.floor
    ),
    "ssim": Measure(
        "Reconstruction SSIM", lambda r: strongest_score(r, "ssim"), lambda r: r.reconstruction.floor_ssim, 1
    ),
    "words": Measure(
        "Words recovered (%)", lambda r: strongest_score(r, "words"), lambda r: r.reconstruction.floor_words
    ),
    "mi": Measure("MI loss (%)", lambda r: r.mutual_information.loss, lambda r: 1.0),
}


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float
    """Over seeds. Zero with only one."""

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread | None":
        known = [value for value in values if value is not None]
        return cls(statistics.fmean(known), statistics.stdev(known) if known[1:] else 0.0) if known else None


@dataclass(frozen=True)
class Point:
    """One setting of one defence, over its seeds."""

    runs: list[Report]
    accuracy: Spread
    leak: Spread


def measures_for(scenario: Scenario) -> list[str]:
    recovered = {"picture": ["ssim"], "text": ["words"]}.get(scenario.kind, [])
    return [*(["attacker"] if scenario.private else []), *recovered, "mi"]


def budget_requests(
    scenario: Scenario,
    *,
    cut: str | None = None,
    methods: Sequence[str] = (),
    budget: float | str = DEFAULT_BUDGET,
    seeds: int = 1,
) -> list[Request]:
    """A run of each defence, or of all that suit, whose knob the hold-out split chooses. `none` comes first."""
    names = dict.fromkeys(["none", *(methods or (method.name for method in suitable_methods(scenario)))])
    numbers = [request.seed for request in sweep_requests(scenario, methods=["none"], seeds=seeds)]
    return [
        make_request(scenario, cut=cut, method=name, budget=check_budget(budget), seed=seed)
        for seed in numbers
        for name in names
        if seed == 0 or name != "none"
    ]


def frontier_requests(
    scenario: Scenario, cut: str, methods: Sequence[str], seeds: int, *, every_stop: bool
) -> list[Request]:
    """Each defence's sweep, taken in turns, so that all of the frontiers grow together."""
    sweeps = [
        sweep_requests(
            scenario, cuts=[cut], methods=[name], values=knob.values if every_stop else knob.values[1::2], seeds=seeds
        )
        for name in methods
        if (knob := METHODS.find(name).knob)
    ]
    return [sweep[index] for index in range(max(map(len, sweeps), default=0)) for sweep in sweeps if index < len(sweep)]


def by_method(reports: Iterable[Report]) -> dict[str, list[Report]]:
    groups = defaultdict(list)
    for report in reports:
        if report.status == "finished":
            groups[report.method].append(report)
    return dict(groups)


def frontier(runs: Sequence[Report], measure: Measure) -> list[Point]:
    """One defence's points, from its weakest setting to its strongest."""
    settings = defaultdict(list)
    for run in runs:
        settings[run.knob or 0].append(run)
    points = []
    for _, group in sorted(settings.items()):
        accuracy, leak = Spread.of(run.accuracy.defended for run in group), Spread.of(map(measure.of, group))
        points += [Point(group, accuracy, leak)] if accuracy and leak else []
    return points
