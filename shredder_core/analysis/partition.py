"""What each cut costs in time, and which one to choose. This follows the partitioner of the ASPLOS paper."""

from collections.abc import Mapping
from dataclasses import dataclass

from shredder_core.analysis.cloud_gain import CloudGain
from shredder_core.analysis.cut_advice import Outcome, advise, broken_limit
from shredder_core.analysis.cut_constraints import Limits, Link
from shredder_core.analysis.cut_cost import CutCost
from shredder_core.analysis.status import is_unbalanced
from shredder_core.analysis.strongest_leak import strongest_leak
from shredder_core.analysis.targets import targets
from shredder_core.spec.audit_plan import is_small
from shredder_core.spec.figures import Cost
from shredder_core.spec.precision import Precision, bytes_sent
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.spec.timing import Timing

EDGE_SLOWDOWN = 10.0
"""How many times slower than the cloud the device is taken to be, unless the user says otherwise."""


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
    unfinished = {name for name, report in (scanned or {}).items() if report.status not in ("finished", "cancelled")}
    scanned = {name: report for name, report in (scanned or {}).items() if report.status == "finished"}
    balanced = any(is_unbalanced(report.private) for report in scanned.values())
    costs = []
    for cut in scenario.cuts:
        report = scanned.get(cut.name)
        if cut.natural or report:
            cost = _cut_cost(cut, report.cost if report else Cost(), timing, link, edge_slowdown, precision)
            if report:
                _add_scan_figures(cost, report, balanced=balanced)
                cost.audited_lightly = report.effort == "quick" and not is_small(scenario)
            cost.broken_limit = broken_limit(cost, limits)
            costs.append(cost)

    advice = advise([cost for cost in costs if scenario.cut(cost.name).natural], limits, link, unfinished)
    for cost in costs if advice.cut is None else [advice.cut]:
        cost.recommended = cost is advice.cut
        cost.advice = advice.text
    input_upload_ms = link.upload_ms(timing.input_bytes)
    return Partition(costs, timing.input_bytes, input_upload_ms, timing.whole_ms, advice.outcome, advice.text)


def _cut_cost(
    cut: Cut, defence: Cost, timing: Timing, link: Link, edge_slowdown: float, precision: Precision
) -> CutCost:
    """Work out one cut's times. A defence may send something other than the activation, and add work to the edge."""
    mask_bytes = defence.mask_bytes if defence.sent_values else cut.mask_bytes
    upload_bytes = bytes_sent(defence.sent_values or cut.size, precision, mask_bytes)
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


def _add_scan_figures(cost: CutCost, report: Report, *, balanced: bool) -> None:
    """Fill in what the scan's run at this cut measured."""
    cost.run = report.id
    cost.points_lost = 100 * (report.accuracy.loss or 0.0)
    cost.points_margin = 100 * (report.accuracy.loss_ci95 or 0.0)
    cost.mi_loss = report.mutual_information.loss
    cost.effort = report.effort
    if gain := CloudGain.of(report):
        cost.device_only = gain.device_only
        cost.cloud_gain = gain.points
        cost.cloud_gain_margin = gain.margin
        cost.send_nothing = gain.send_nothing
        cost.device_only_advice = gain.sentence()
    cost.statuses = {target.subject: target.status for target in targets(report)}
    if leak := strongest_leak(report, balanced=balanced):
        cost.leak_measure = leak.title
        cost.leak = leak.defended
        cost.leak_margin = leak.margin
        cost.clean_leak = leak.clean
        cost.floor_leak = leak.floor
        cost.judged_leak = leak.judged
        cost.leak_status = targets(report)[0].status
    # The limits choose a cut, and the test split must not take part in any choice.
    if report.budget and (chosen := report.chosen_trial):
        lacked_margin = chosen.charged is None and not report.budget.conclusive
        cost.judged_points = 100 * (chosen.loss if lacked_margin else chosen.charge)
