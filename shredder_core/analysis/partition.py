"""The ASPLOS partitioner: what each cut costs, and which to choose."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from shredder_core.errors import ShredderError, quoted
from shredder_core.spec.precision import Precision, bytes_sent
from shredder_core.spec.report import Cost, Report
from shredder_core.spec.scenario import Scenario
from shredder_core.spec.timing import Timing

EDGE_SLOWDOWN = 10.0


@dataclass(frozen=True)
class Link:
    title: str
    mbps: float
    """Upload speed, in megabits a second."""
    round_trip_ms: float

    def upload_ms(self, size: int) -> float:
        return self.round_trip_ms + 8 * size / (1000 * self.mbps)


# Assumptions, not measurements: typical upload speeds and round trips.
LINKS = {"wifi": Link("Wi-Fi", 20, 10), "lte": Link("LTE", 6, 50), "3g": Link("3G", 1, 150)}


@dataclass(frozen=True)
class Limits:
    latency_ms: float | None = None
    points_lost: float | None = None
    leak: float | None = None
    """Of the scenario's most telling measure, from 0 to 1."""


class CutCost(BaseModel):
    name: str
    shape: tuple[int, ...]
    bytes: int
    edge_operations: int
    cloud_operations: int
    edge_ms: float
    upload_ms: float
    cloud_ms: float
    total_ms: float
    cloud_only_ms: float
    edge_only_ms: float
    """The two baselines, which are the same for every cut."""
    recommended: bool = False
    advice: str | None = None
    """On the recommended cut, why it is. Where none is, on every cut, why not."""
    run: str | None = None
    """The scan's run at this cut, from which the figures below come."""
    points_lost: float | None = None
    points_margin: float | None = None
    mi_loss: float | None = None
    leak_measure: str | None = None
    leak: float | None = None
    clean_leak: float | None = None
    floor_leak: float | None = None
    judged_points: float | None = None
    judged_leak: float | None = None
    """What the limits are held against: the hold-out's loss with its margin, and the attacker's validation score."""


@dataclass(frozen=True)
class Partition:
    cuts: list[CutCost]
    input_bytes: int
    input_upload_ms: float
    whole_ms: float
    outcome: Literal["cut", "device", "none"]
    advice: str


def positive(value: float | str | None, what: str, most: float = 1e9, *, zero: bool = False) -> float | None:
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not (1e-9 <= number <= most or (zero and number == 0)):
        raise ShredderError(
            f"{what} must be a number {'from 0' if zero else 'above 0 and up'} to {most:,.0f}, not {quoted(value)}."
        )
    return number


def make_link(link: str | float = "wifi", round_trip_ms: float | str | None = None) -> Link:
    """A named link, or megabits a second with Wi-Fi's round trip."""
    named = LINKS.get(str(link).lower().replace("-", ""))
    mbps = named.mbps if named else positive(link, f"The link must be {', '.join(LINKS)} or a speed. Megabits a second")
    trip = positive(round_trip_ms, "The round trip", zero=True)
    assert mbps is not None
    return Link(
        named.title if named else f"{mbps:g} Mbit/s",
        mbps,
        (named or LINKS["wifi"]).round_trip_ms if trip is None else trip,
    )


def make_limits(latency_ms: float | str | None, points_lost: float | str | None, leak: float | str | None) -> Limits:
    return Limits(
        positive(latency_ms, "The limit on latency"),
        positive(points_lost, "The limit on points lost", 100, zero=True),
        positive(leak, "The limit on the leak", 1, zero=True),
    )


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
    scanned = {name: report for name, report in (scanned or {}).items() if report.status == "finished"}
    input_upload = link.upload_ms(timing.input_bytes)
    baselines = {"cloud_only_ms": input_upload + timing.whole_ms, "edge_only_ms": edge_slowdown * timing.whole_ms}
    costs = []
    for cut in (cut for cut in scenario.cuts if cut.natural or cut.name in scanned):
        # A scanned defence may send something else than the activation, and add work of its own.
        defence = scanned[cut.name].cost if cut.name in scanned else Cost()
        size = bytes_sent(defence.sent_values or cut.size, precision)
        before = timing.edge_ms[cut.name]
        extra = (
            timing.whole_ms * max(0, defence.edge_operations or 0) / (cut.edge_operations + cut.cloud_operations or 1)
        )
        times = {
            "edge_ms": edge_slowdown * (before + extra),
            "upload_ms": link.upload_ms(size),
            "cloud_ms": timing.whole_ms - before,
        }
        facts = cut.model_dump(include={"name", "shape", "edge_operations", "cloud_operations"})
        costs.append(
            CutCost(
                **facts, **times, **baselines, **_leak(scanned.get(cut.name)), bytes=size, total_ms=sum(times.values())
            )
        )
    outcome, advice = _advise([cost for cost in costs if scenario.cut(cost.name).natural], limits or Limits(), link)
    for cost in costs:
        cost.advice = advice if cost.recommended or not any(other.recommended for other in costs) else None
    return Partition(costs, timing.input_bytes, input_upload, timing.whole_ms, outcome, advice)


def _leak(report: Report | None) -> dict:
    if report is None:
        return {}
    figures = {
        "run": report.id,
        "points_lost": 100 * (report.accuracy.loss or 0),
        "points_margin": 100 * (report.accuracy.loss_ci95 or 0),
        "mi_loss": report.mutual_information.loss,
        "judged_leak": report.reconstruction.validation if report.private.best is None else report.private.validation,
    }
    if report.budget:
        chosen = next(trial for trial in report.budget.trials if trial.value == report.knob)
        figures["judged_points"] = 100 * (chosen.loss + chosen.margin * report.budget.conclusive)
    names = "leak_measure", "leak", "clean_leak", "floor_leak"
    return figures | (dict(zip(names, report.leaks[0], strict=True)) if report.leaks else {})


def milliseconds(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def _faults(cost: CutCost, limits: Limits) -> list[str]:
    faults = ["too slow"] if limits.latency_ms is not None and cost.total_ms > limits.latency_ms else []
    for limit, value, fault in (
        (limits.points_lost, cost.judged_points, "too inaccurate"),
        (limits.leak, cost.judged_leak, "too leaky"),
    ):
        if limit is not None and (value is None or value > limit):
            faults.append("not scanned" if value is None else fault)
    return faults


def _advise(costs: Sequence[CutCost], limits: Limits, link: Link) -> tuple[Literal["cut", "device", "none"], str]:
    """Marks the fastest cut within the limits as recommended, even where the device alone would beat it."""
    device, cloud = costs[0].edge_only_ms, costs[0].cloud_only_ms
    best = min((cost for cost in costs if not _faults(cost, limits)), key=lambda cost: cost.total_ms, default=None)
    alone = f"Run it all on the device: that takes {milliseconds(device)}, loses no accuracy and sends nothing."
    if best is None:
        by_fault: dict[str, list[str]] = {}
        for cost in costs:
            by_fault.setdefault(_faults(cost, limits)[0], []).append(cost.name)
        reasons = "; ".join(
            f"{', '.join(names)} {'are' if names[1:] else 'is'} {fault}" for fault, names in by_fault.items()
        )
        if limits.latency_ms is None or device <= limits.latency_ms:
            return "device", f"No cut fits the limits: {reasons}. {alone}"
        return (
            "none",
            f"No cut fits the limits: {reasons}. The device alone is too slow too, at {milliseconds(device)}.",
        )
    best.recommended = True
    fastest = "the fastest cut" + (" within the limits" if limits != Limits() else "")
    leak = "Its leak is not scanned yet."
    if best.leak is not None and best.leak_measure:
        leak = (
            f"{best.leak_measure} there is {best.leak:.2f} ({best.clean_leak:.2f} undefended, floor "
            f"{best.floor_leak:.2f}), "
            f"for {max(0, best.points_lost or 0):.1f} points of accuracy."
        )
    elif best.run:
        leak = "This scenario has neither a private label nor a reconstruction to measure."
    if device <= best.total_ms:
        return (
            "device",
            f"{alone} If it must be split, {best.name} is {fastest} ({milliseconds(best.total_ms)} over "
            f"{link.title}). {leak}",
        )
    return "cut", (
        f"Cut after {best.name}. It is {fastest}: {milliseconds(best.total_ms)} over {link.title}, against "
        f"{milliseconds(device)} on the device alone and {milliseconds(cloud)} for uploading the input. {leak}"
    )
