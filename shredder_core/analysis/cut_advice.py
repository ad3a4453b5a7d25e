"""Which cut to recommend, and why. No cut is called the best where the timings or the scan cannot tell."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from shredder_core.analysis.cut_constraints import Limits, Link
from shredder_core.analysis.cut_cost import CutCost, format_judged_leak, format_judged_points, format_ms
from shredder_core.analysis.targets import describe_efforts
from shredder_core.analysis.verdict_text import join_words

TIMING_NOISE = 0.05
"""The share by which a time on the device is taken to be uncertain. It is an assumption, not a measurement."""

Outcome = Literal["cut", "device", "none", "pending"]
"""What is advised: to split the network, to send nothing, that nothing is known to meet the limits, or
to finish the scan first."""

_NOT_SCANNED = "not scanned"
_INCONCLUSIVE = "inconclusive"
_AUDITED_LIGHTLY = "audited too lightly"
_TOO_INACCURATE = "too inaccurate"
_TOO_LEAKY = "too leaky"
_HOW_JUDGED = "Limits are held against figures from held-out rows plus their margins, not against the test split's."
_LIGHT_AUDIT = (
    "A quick audit misses much on a network of this size, so a low leak there proves little. Scan at the standard "
    "effort."
)


class Advice(NamedTuple):
    """What to do, in a few sentences."""

    outcome: Outcome
    text: str
    cut: CutCost | None = None
    """The recommended cut, if there is one."""


def advise(costs: Sequence[CutCost], limits: Limits, link: Link, unfinished: Collection[str] = ()) -> Advice:
    """Choose among the cuts. `unfinished` names those whose scan has been started, and has no result."""
    allowed = [cost for cost in costs if broken_limit(cost, limits) is None]
    fastest = min(allowed, key=lambda cost: cost.total_ms, default=None)
    # These might yet keep the limits, and would then be chosen instead.
    unknown = [
        cost.name
        for cost in costs
        if broken_limit(cost, limits) == _NOT_SCANNED and (fastest is None or cost.total_ms < fastest.total_ms)
    ]
    if awaited := [name for name in unknown if name in unfinished]:
        return Advice("pending", f"No cut can be named yet, since the scan has not finished at {join_words(awaited)}.")
    advice = _advise_no_cut(costs, limits) if fastest is None else _advise_cut(fastest, allowed, unknown, limits, link)
    if judgement := _describe_judgement(costs, fastest, limits):
        advice = advice._replace(text=f"{advice.text} {judgement}")
    rests_on_light_audit = fastest is not None and fastest.audited_lightly
    if rests_on_light_audit or any(broken_limit(cost, limits) == _AUDITED_LIGHTLY for cost in costs):
        advice = advice._replace(text=f"{advice.text} {_LIGHT_AUDIT}")
    scanned = [(cost.name, cost.effort) for cost in costs if cost.run]
    if len({effort for _, effort in scanned}) > 1:
        note = (
            f"The cuts were audited at different efforts ({describe_efforts(scanned)}), so their leaks do not compare."
        )
        return advice._replace(text=f"{advice.text} {note}")
    return advice


def broken_limit(cost: CutCost, limits: Limits) -> str | None:
    """Say which limit a cut breaks first, in words that follow "is". None if it keeps them all."""
    if limits.latency_ms is not None and cost.total_ms > limits.latency_ms:
        return "too slow"
    for limit, value, complaint in (
        (limits.points_lost, cost.judged_points, _TOO_INACCURATE),
        (limits.leak, cost.judged_leak, _TOO_LEAKY),
    ):
        if limit is None:
            continue
        if value is None:
            return _NOT_SCANNED if cost.run is None else _INCONCLUSIVE
        if value > limit:
            return complaint
    if limits.leak is not None and cost.leak_status == "inconclusive":
        return _INCONCLUSIVE
    if limits.leak is not None and cost.audited_lightly:
        return _AUDITED_LIGHTLY
    return None


def _advise_cut(
    fastest: CutCost, allowed: Sequence[CutCost], unknown: Sequence[str], limits: Limits, link: Link
) -> Advice:
    """Advise the fastest cut within the limits, or the device alone if that is no slower or is as accurate."""
    tied = [cost.name for cost in allowed if cost is not fastest and _equally_fast(cost, fastest)]
    names = join_words([fastest.name, *tied], "or")
    latency = f"{format_ms(fastest.total_ms)} over {link.title}"
    scope = "" if limits == Limits() else " known to keep the limits" if unknown else " within the limits"
    reason = f"the fastest cut{scope}{', as far as the timings can tell' if tied else ''}"
    notes = _describe_leak(fastest, f"At {fastest.name}" if tied else "There")
    if unknown:
        notes += f" {join_words(unknown)} would be faster, but {'is' if len(unknown) == 1 else 'are'} not scanned."

    if fastest.edge_only_ms <= fastest.total_ms:
        device_only = _describe_device_only(fastest.edge_only_ms)
        return Advice("device", f"{device_only} If it must be split, {names} is {reason} ({latency}). {notes}", fastest)
    if fastest.send_nothing:
        opening = _describe_small_network(fastest)
        return Advice("device", f"{opening} If it must be split, {names} is {reason} ({latency}). {notes}", fastest)
    if fastest.device_only_advice:
        notes += f" {fastest.device_only_advice}"
    if needless := [cost.name for cost in allowed if cost.send_nothing]:
        notes += (
            f" A device that can afford {join_words(needless, 'or')} is as accurate alone on this data's classes, and "
            "need send nothing."
        )
    return Advice(
        "cut",
        f"Cut after {names}. {'Each' if tied else 'It'} is {reason}: {latency}, against "
        f"{format_ms(fastest.edge_only_ms)} for the whole network on the device and "
        f"{format_ms(fastest.cloud_only_ms)} for uploading the input. {notes}",
        fastest,
    )


def _equally_fast(first: CutCost, second: CutCost) -> bool:
    """Say whether two cuts' times differ by less than their noise. An upload's time is calculated, so it has none."""
    return abs(first.total_ms - second.total_ms) <= TIMING_NOISE * math.hypot(first.edge_ms, second.edge_ms)


def _advise_no_cut(costs: Sequence[CutCost], limits: Limits) -> Advice:
    """Say why no cut is within the limits, and whether the device alone is."""
    doubts = (_NOT_SCANNED, _INCONCLUSIVE, _AUDITED_LIGHTLY)
    is_certain = not any(broken_limit(cost, limits) in doubts for cost in costs)
    opening = f"No cut {'fits' if is_certain else 'is known to fit'} the limits: {_describe_complaints(costs, limits)}."
    device_ms = costs[0].edge_only_ms
    if limits.latency_ms is None or device_ms <= limits.latency_ms:
        return Advice("device", f"{opening} {_describe_device_only(device_ms)}")
    for cost in costs:
        # Sending nothing leaks nothing, and takes no longer than the edge does.
        is_accurate = cost.send_nothing and broken_limit(cost, Limits(points_lost=limits.points_lost)) is None
        if is_accurate and cost.edge_ms <= limits.latency_ms:
            return Advice("device", f"{opening} {_describe_small_network(cost)}")
    return Advice("none", f"{opening} The whole network on the device is too slow, at {format_ms(device_ms)}.")


def _describe_complaints(costs: Sequence[CutCost], limits: Limits) -> str:
    """Say which limit each of these cuts breaks, with the scan's figures that break it."""
    by_complaint = defaultdict(list)
    for cost in costs:
        by_complaint[broken_limit(cost, limits)].append(cost)
    clauses = []
    for complaint, cuts in by_complaint.items():
        clause = f"{', '.join(cut.name for cut in cuts)} {'is' if len(cuts) == 1 else 'are'} {complaint}"
        if complaint == _TOO_LEAKY:
            clause += f" ({_leaks_against_limit(cuts, limits)})"
        elif complaint == _TOO_INACCURATE:
            clause += f" ({_points_against_limit(cuts, limits)})"
        clauses.append(clause)
    return "; ".join(clauses)


def _describe_judgement(costs: Sequence[CutCost], chosen: CutCost | None, limits: Limits) -> str:
    """Give the figures by which the limits chose, since they differ from the test split's that are reported."""
    rejected = [cost for cost in costs if broken_limit(cost, limits) in (_TOO_LEAKY, _TOO_INACCURATE)]
    if chosen is None:
        return _HOW_JUDGED if rejected else ""
    kept = []
    over_on_test = []
    if limits.leak is not None:
        kept.append(f"leaks {_leaks_against_limit([chosen], limits)}")
        if (chosen.leak or 0) > limits.leak:
            over_on_test.append("the leak")
    if limits.points_lost is not None:
        kept.append(f"loses {_points_against_limit([chosen], limits)}")
        if (chosen.points_lost or 0) > limits.points_lost:
            over_on_test.append("accuracy")
    if not kept:
        return ""
    text = f"{_HOW_JUDGED} By those, {chosen.name} {', and '.join(kept)}."
    if faster := [cost for cost in rejected if cost.total_ms < chosen.total_ms]:
        text += f" Of the faster cuts, {_describe_complaints(faster, limits)}."
    if over_on_test:
        text += (
            f" On the test split {chosen.name} is over the limit on {join_words(over_on_test)}, so do not rely on it."
        )
    return text


def _leaks_against_limit(cuts: Sequence[CutCost], limits: Limits) -> str:
    figures = join_words([format_judged_leak(cut.judged_leak or 0) for cut in cuts])
    return f"{figures} against a limit of {limits.leak:g}"


def _points_against_limit(cuts: Sequence[CutCost], limits: Limits) -> str:
    figures = join_words([format_judged_points(cut.judged_points or 0) for cut in cuts])
    return f"{figures} points against a limit of {limits.points_lost:g}"


def _describe_device_only(device_ms: float) -> str:
    return f"Run it all on the device: that takes {format_ms(device_ms)}, loses no accuracy and sends nothing."


def _describe_small_network(cost: CutCost) -> str:
    return (
        f"{cost.device_only_advice} That takes no more operations than the edge does at {cost.name}, where it needs "
        f"{format_ms(cost.edge_ms)}."
    )


def _describe_leak(cost: CutCost, place: str) -> str:
    if cost.run is None:
        return f"{place}, the leak is not scanned yet."
    if not cost.statuses:
        return "This scenario has neither a private label nor a reconstruction to measure."
    statuses = join_words([f"{subject} is {status or 'not judged'}" for subject, status in cost.statuses.items()])
    if cost.leak is None or cost.leak_status == "inconclusive":
        return f"{place}, {statuses}. An inconclusive audit is no evidence of privacy."
    return (
        f"{place}, {statuses}. {cost.leak_measure} there is {cost.leak:.2f} ± {cost.leak_margin or 0:.2f} "
        f"({cost.clean_leak:.2f} undefended, floor {cost.floor_leak:.2f}), for {cost.points_lost:z.1f} ± "
        f"{cost.points_margin:.1f} points lost."
    )
