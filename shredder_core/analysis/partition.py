"""What each cut costs in time, and which one to choose. This follows the partitioner of the ASPLOS paper."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel

from shredder_core.analysis.cut_constraints import Limits, Link
from shredder_core.spec.precision import Precision, bytes_sent
from shredder_core.spec.report import Cost, Report
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.spec.timing import Timing

EDGE_SLOWDOWN = 10.0
"""How many times slower than the cloud the device is taken to be, unless the user says otherwise."""

Outcome = Literal["cut", "device", "none"]
"""What is advised: to split the network, to run all of it on the device, or that nothing meets the limits."""


class CutCost(BaseModel):
    """What one query costs at one cut and, if the cut was scanned, what it leaks."""

    name: str
    """The cut's name."""
    shape: tuple[int, ...]
    """The shape of one input's activation."""
    bytes: int
    """The size of the upload."""
    edge_operations: int
    """The network's operations before the cut."""
    cloud_operations: int
    """The network's operations after the cut."""
    edge_ms: float
    """The time on the device, with the scanned defence's own work."""
    upload_ms: float
    """The time on the link, with its round trip."""
    cloud_ms: float
    """The time in the cloud."""
    total_ms: float
    """The sum of those three times."""
    cloud_only_ms: float
    """The time to upload the input and run the whole network in the cloud. It is the same for every cut."""
    edge_only_ms: float
    """The time to run the whole network on the device. It is the same for every cut."""
    recommended: bool = False
    """True for the fastest cut within the limits."""
    advice: str | None = None
    """On the recommended cut, why it is recommended. If there is none, every cut says why not."""
    run: str | None = None
    """The id of the scan's run at this cut, from which the figures below come."""
    points_lost: float | None = None
    """The percentage points of accuracy that the defence loses on the test split."""
    points_margin: float | None = None
    """The margin of error of `points_lost`."""
    mi_loss: float | None = None
    """The fall in the papers' estimate of mutual information, as a fraction."""
    leak_measure: str | None = None
    """The name of the measure that the three leaks below use."""
    leak: float | None = None
    """What the attacker gets with the defence."""
    clean_leak: float | None = None
    """What the attacker gets with no defence."""
    floor_leak: float | None = None
    """What the answer alone gives away."""
    judged_points: float | None = None
    """What the limit on points lost is held against: the loss on the hold-out split, with its margin."""
    judged_leak: float | None = None
    """What the limit on the leak is held against: the attacker's score on its own validation data."""


@dataclass(frozen=True)
class Partition:
    """Every cut's costs, the baseline of uploading the input, and the advice."""

    cuts: list[CutCost]
    input_bytes: int
    input_upload_ms: float
    whole_ms: float
    """The time for the whole network in the cloud."""
    outcome: Outcome
    advice: str


class _Advice(NamedTuple):
    outcome: Outcome
    text: str


def format_ms(value: float) -> str:
    """Write a time in milliseconds to at least three significant figures."""
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def partition(
    scenario: Scenario,
    timing: Timing,
    link: Link,
    *,
    edge_slowdown: float = EDGE_SLOWDOWN,
    precision: Precision = "float32",
    scanned: Mapping[str, Report] | None = None,
    limits: Limits | None = None,
) -> Partition:
    """Cost every natural or scanned cut, and recommend the fastest natural one within the limits.

    `scanned` maps a cut's name to the scan's run there. A cut is recommended even if the device alone would be faster,
    and the advice then says so.
    """
    limits = limits or Limits()
    scanned = {name: report for name, report in (scanned or {}).items() if report.status == "finished"}
    costs = []
    for cut in scenario.cuts:
        report = scanned.get(cut.name)
        if cut.natural or report:
            cost = _cut_cost(cut, report.cost if report else Cost(), timing, link, edge_slowdown, precision)
            if report:
                _add_scan_figures(cost, report)
            costs.append(cost)

    candidates = [cost for cost in costs if scenario.cut(cost.name).natural]
    allowed = [cost for cost in candidates if _broken_limit(cost, limits) is None]
    if allowed:
        fastest = min(allowed, key=lambda cost: cost.total_ms)
        advice = _advise_cut(fastest, limits, link)
        fastest.recommended = True
        fastest.advice = advice.text
    else:
        advice = _advise_no_cut(candidates, limits)
        for cost in costs:
            cost.advice = advice.text
    input_upload_ms = link.upload_ms(timing.input_bytes)
    return Partition(costs, timing.input_bytes, input_upload_ms, timing.whole_ms, advice.outcome, advice.text)


def _cut_cost(
    cut: Cut, defence: Cost, timing: Timing, link: Link, edge_slowdown: float, precision: Precision
) -> CutCost:
    """Work out one cut's times. A defence may send something other than the activation, and add work to the edge."""
    upload_bytes = bytes_sent(defence.sent_values or cut.size, precision)
    network_operations = cut.edge_operations + cut.cloud_operations or 1
    defence_ms = timing.whole_ms * max(0, defence.edge_operations or 0) / network_operations
    edge_ms = edge_slowdown * (timing.edge_ms[cut.name] + defence_ms)
    upload_ms = link.upload_ms(upload_bytes)
    cloud_ms = timing.whole_ms - timing.edge_ms[cut.name]
    return CutCost(
        name=cut.name,
        shape=cut.shape,
        bytes=upload_bytes,
        edge_operations=cut.edge_operations,
        cloud_operations=cut.cloud_operations,
        edge_ms=edge_ms,
        upload_ms=upload_ms,
        cloud_ms=cloud_ms,
        total_ms=sum([edge_ms, upload_ms, cloud_ms]),
        cloud_only_ms=link.upload_ms(timing.input_bytes) + timing.whole_ms,
        edge_only_ms=edge_slowdown * timing.whole_ms,
    )


def _add_scan_figures(cost: CutCost, report: Report) -> None:
    """Fill in what the scan's run at this cut measured."""
    cost.run = report.id
    cost.points_lost = 100 * (report.accuracy.loss or 0.0)
    cost.points_margin = 100 * (report.accuracy.loss_ci95 or 0.0)
    cost.mi_loss = report.mutual_information.loss
    if report.leaks:
        leak = report.leaks[0]
        cost.leak_measure = leak.name
        cost.leak = leak.defended
        cost.clean_leak = float(leak.clean)
        cost.floor_leak = float(leak.floor)

    # The limits choose a cut, and the test split must not take part in any choice.
    cost.judged_leak = report.reconstruction.validation if report.private.best is None else report.private.validation
    if report.budget:
        chosen = next(trial for trial in report.budget.trials if trial.value == report.knob)
        margin = chosen.margin if report.budget.conclusive else 0.0
        cost.judged_points = 100 * (chosen.loss + margin)


def _broken_limit(cost: CutCost, limits: Limits) -> str | None:
    """Say which limit a cut breaks first, in words that follow "is". None if it keeps them all."""
    if limits.latency_ms is not None and cost.total_ms > limits.latency_ms:
        return "too slow"
    for limit, value, complaint in (
        (limits.points_lost, cost.judged_points, "too inaccurate"),
        (limits.leak, cost.judged_leak, "too leaky"),
    ):
        if limit is None:
            continue
        if value is None:
            return "not scanned"
        if value > limit:
            return complaint
    return None


def _advise_cut(fastest: CutCost, limits: Limits, link: Link) -> _Advice:
    """Advise the fastest cut within the limits, or the device alone if that is no slower."""
    reason = "the fastest cut" if limits == Limits() else "the fastest cut within the limits"
    latency = f"{format_ms(fastest.total_ms)} over {link.title}"
    leak = _describe_leak(fastest)
    if fastest.edge_only_ms <= fastest.total_ms:
        device_only = _describe_device_only(fastest.edge_only_ms)
        return _Advice("device", f"{device_only} If it must be split, {fastest.name} is {reason} ({latency}). {leak}")
    return _Advice(
        "cut",
        f"Cut after {fastest.name}. It is {reason}: {latency}, against {format_ms(fastest.edge_only_ms)} on the "
        f"device alone and {format_ms(fastest.cloud_only_ms)} for uploading the input. {leak}",
    )


def _advise_no_cut(costs: Sequence[CutCost], limits: Limits) -> _Advice:
    """Say why no cut is within the limits, and whether the device alone is."""
    names_by_complaint = defaultdict(list)
    for cost in costs:
        names_by_complaint[_broken_limit(cost, limits)].append(cost.name)
    reasons = "; ".join(
        f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} {complaint}"
        for complaint, names in names_by_complaint.items()
    )
    opening = f"No cut fits the limits: {reasons}."
    device_ms = costs[0].edge_only_ms
    if limits.latency_ms is None or device_ms <= limits.latency_ms:
        return _Advice("device", f"{opening} {_describe_device_only(device_ms)}")
    return _Advice("none", f"{opening} The device alone is too slow too, at {format_ms(device_ms)}.")


def _describe_device_only(device_ms: float) -> str:
    return f"Run it all on the device: that takes {format_ms(device_ms)}, loses no accuracy and sends nothing."


def _describe_leak(cost: CutCost) -> str:
    if cost.run is None:
        return "Its leak is not scanned yet."
    if cost.leak is None:
        return "This scenario has neither a private label nor a reconstruction to measure."
    return (
        f"{cost.leak_measure} there is {cost.leak:.2f} ({cost.clean_leak:.2f} undefended, "
        f"floor {cost.floor_leak:.2f}), for {max(0, cost.points_lost or 0):.1f} points of accuracy."
    )
