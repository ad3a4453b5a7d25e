"""A finished run, restored so that it can be attacked, queried or exported."""

from collections.abc import Callable
from functools import cached_property

from shredder_core.defences.restoring import restore_defence
from shredder_core.defences.wire import with_precision
from shredder_core.ml.devices import choose_device
from shredder_core.ml.mechanism import Undo
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.report import Report
from shredder_core.system.arrays import Arrays


class FinishedRun:
    """A run's report with its network, its data and its defence.

    `artefacts` is given a prefix, and returns the arrays that the run stored under it.
    """

    def __init__(
        self, report: Report, workload: Workload, artefacts: Callable[[str], Arrays], device: str = "cpu"
    ) -> None:
        self.report = report
        self.workload = workload
        self.artefacts = artefacts
        self.prepared = PreparedCut(workload, workload.scenario.cut(report.cut), choose_device(device))
        self.unrounded_defence = restore_defence(self.prepared.site, report, artefacts, self.prepared.example_inputs())
        """The defence as it was learned, which sends float32."""
        self.defence = with_precision(self.unrounded_defence, report.request.precision)
        """The defence as it was audited, which sends in the run's precision."""

    @cached_property
    def undo(self) -> Undo | None:
        """How the informed attacker removes what the mechanism stores, if it stores anything."""
        edge_outputs = self.prepared.lazy_edge_outputs(self.defence, self.workload.splits.attack)
        return self.defence.mechanism.undo(edge_outputs, seeded_generator(self.report.seed, "undoing"))
