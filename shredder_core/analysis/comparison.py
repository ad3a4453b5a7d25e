"""Comparing defences: which runs a comparison needs, and the frontiers that they give."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from shredder_core.analysis.plugin_attacks import strongest_score
from shredder_core.spec.measures import INPUT_MEASURES, InputMeasure
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import (
    Request,
    check_budget,
    make_request,
    seed_range,
    suitable_methods,
    sweep_requests,
)
from shredder_core.spec.scenario import Scenario

DEFAULT_METHODS = ("shredder-self-supervised", "laplace", "scrunch", "bottleneck")
_INPUT_METHODS = ("cloak", "gaussian")
DEFAULT_BUDGET = 2.0


@dataclass(frozen=True)
class Measure:
    """One way to measure what a run leaks."""

    title: str
    """The axis's title, with its unit."""
    of: Callable[[Report], float | None]
    """Reads the measure from a report. None if it does not apply."""
    floor: Callable[[Report], float | None]
    """Reads the value at which nothing leaks beyond the answer."""
    factor: float = 100
    """What to multiply a value by to get the title's unit."""


def first_methods(scenario: Scenario) -> list[str]:
    """Name the defences that Compare starts with. Where the cut is the input, few can do more than add noise."""
    own_method = scenario.task_info.own_method
    return [own_method, *_INPUT_METHODS] if own_method else list(DEFAULT_METHODS)


def _measure_of_input(measure: InputMeasure) -> Measure:
    return Measure(
        measure.axis_title if measure.is_share else measure.headline,
        of=lambda report: strongest_score(report, measure.name),
        floor=lambda report: getattr(report.reconstruction, f"floor_{measure.name}"),
        factor=measure.factor,
    )


MEASURES = {
    "attacker": Measure(
        "Best attacker's accuracy (%)",
        of=lambda report: strongest_score(report, "accuracy"),
        floor=lambda report: report.private.floor,
    ),
    **{name: _measure_of_input(measure) for name, measure in INPUT_MEASURES.items()},
    "mi": Measure("MI loss (%)", of=lambda report: report.mutual_information.loss, floor=lambda report: 1.0),
}


@dataclass(frozen=True)
class Spread:
    """A figure's mean and standard deviation over seeds. With one seed, the deviation is zero."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread | None":
        """Summarise the values that are not None. Return None if there are no such values."""
        numbers = [value for value in values if value is not None]
        if not numbers:
            return None
        deviation = statistics.stdev(numbers) if len(numbers) > 1 else 0.0
        return cls(statistics.fmean(numbers), deviation)


@dataclass(frozen=True)
class FrontierPoint:
    """One setting of one defence, summarised over its seeds."""

    runs: list[Report]
    accuracy: Spread
    leak: Spread


def measures_for(scenario: Scenario) -> list[str]:
    """Name the `MEASURES` that apply to a scenario, the most important first."""
    names = ["attacker"] if scenario.private else []
    return [*names, scenario.measure.name, "mi"]


def budget_requests(
    scenario: Scenario,
    *,
    cut: str | None = None,
    methods: Sequence[str] = (),
    budget: float | str = DEFAULT_BUDGET,
    seeds: int = 1,
    effort: str | None = None,
    audit_effort: str | None = None,
) -> list[Request]:
    """Request a run at the budget for each seed and defence, by default every defence that suits the scenario.

    The undefended run comes first. It draws no noise, so it is made for one seed only.
    """
    methods = methods or [method.name for method in suitable_methods(scenario)]
    return [
        make_request(
            scenario,
            cut=cut,
            method=name,
            budget=check_budget(budget),
            seed=seed,
            effort=effort,
            audit_effort=audit_effort,
        )
        for seed in seed_range(seeds)
        for name in dict.fromkeys(["none", *methods])
        if seed == 0 or name != "none"
    ]


def frontier_requests(
    scenario: Scenario,
    cut: str,
    methods: Sequence[str],
    seeds: int,
    *,
    every_value: bool,
    effort: str | None = None,
    audit_effort: str | None = None,
) -> list[Request]:
    """Request a sweep of each defence, at every value on its slider or at every second one.

    The sweeps are interleaved, so that all of the frontiers grow together.
    """
    sweeps = []
    for name in methods:
        if knob := METHODS.find(name).knob:
            values = knob.values if every_value else knob.values[1::2]
            sweep = sweep_requests(
                scenario,
                cuts=[cut],
                methods=[name],
                values=values,
                seeds=seeds,
                effort=effort,
                audit_effort=audit_effort,
            )
            sweeps.append(sweep)
    return [request for turn in zip_longest(*sweeps) for request in turn if request is not None]


def by_method(reports: Iterable[Report]) -> dict[str, list[Report]]:
    """Group the finished runs by their defence's name."""
    groups = defaultdict(list)
    for report in reports:
        if report.status == "finished":
            groups[report.method].append(report)
    return dict(groups)


def by_variant(runs: Iterable[Report]) -> list[list[Report]]:
    """Group the runs that differ only in their knob and their seed, and were audited alike: one frontier each."""
    groups = defaultdict(list)
    for run in runs:
        # A defence that was passed as an object has another revision on each call, so its origin is left out too.
        fixed = {name: value for name, value in run.request.settings.items() if name != run.method_info.knob}
        # Attacking a run harder raises its report's effort, and leaves its request as it was.
        ignored = {"settings": fixed, "seed": 0, "plugin": None, "audit_effort": run.effort}
        variant = run.request.model_copy(update=ignored)
        groups[variant.id].append(run)
    return list(groups.values())


def frontier(runs: Sequence[Report], measure: Measure) -> list[FrontierPoint]:
    """Summarise one defence's runs as a point for each value of its knob, from the weakest to the strongest."""
    runs_by_knob = defaultdict(list)
    for run in runs:
        runs_by_knob[run.knob or 0].append(run)
    points = []
    for _, group in sorted(runs_by_knob.items()):
        accuracy = Spread.of(run.accuracy.defended for run in group)
        leak = Spread.of(map(measure.of, group))
        if accuracy and leak:
            points.append(FrontierPoint(group, accuracy, leak))
    return points
