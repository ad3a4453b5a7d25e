"""The built-in attacks on one defence: which attackers apply to it, and what each has got so far."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from shredder_core.audit.attribute import LabelTarget
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import CLOUD_INPUT_ROWS, Baseline
from shredder_core.audit.ceiling import fano_ceiling
from shredder_core.audit.reconstruction import InputTarget
from shredder_core.audit.target import Outcome, Target
from shredder_core.audit.traffic import TrafficView
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Undo
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.leaks import Attacker, Private, Reconstruction
from shredder_core.system.arrays import Arrays, add_prefix

# A lead in validation score that is more than luck.
_CLEAR_LEAD = 0.05


@dataclass(frozen=True)
class TargetResults:
    """What has been got of one target, with no defence and by each attacker that applies to the defence."""

    clean: Outcome
    defended: dict[Attacker, Outcome]
    best: Attacker


OnResults = Callable[[TargetResults, float], None]
"""Is given the results so far, and the share of a residual attacker's allowed steps that have been taken."""


class Attacks:
    """Attacks the traffic that an auditor has intercepted. Each step returns new results, and changes nothing."""

    def __init__(
        self, prepared: PreparedCut, baseline: Baseline, defence: Defence, auditor: Auditor, seed: int
    ) -> None:
        self._prepared = prepared
        self._baseline = baseline
        self._defence = defence
        self._auditor = auditor
        self._seed = seed

    def first_pass_on_label(self, target: LabelTarget) -> TargetResults:
        """Train small attackers of a private label: on what is sent, and on that with the defence undone."""
        clean = self._baseline.first_pass(target)
        defended = {name: self._first_pass(target, name, clean) for name in self._views}
        if self._defence.same_representation:
            defended["frozen"] = self._frozen_attack(target)
        # With no defence, the run's figures are the baseline's own.
        best = "retrained" if self._auditor.is_undefended else target.best_of(defended)
        return TargetResults(clean, defended, best)

    def first_pass_on_input(self, target: InputTarget) -> TargetResults:
        """Train small decoders, on traffic from which whatever the defence stores has been undone."""
        clean = self._baseline.first_pass(target)
        self._baseline.floor_scores()  # If this is a fork, it thus leaves the floor in the cache too.
        attacker: Attacker = "informed" if self._undo else "retrained"
        return TargetResults(clean, {attacker: self._first_pass(target, attacker, clean)}, attacker)

    def second_pass_on_clean(self, target: Target, results: TargetResults, on_results: OnResults) -> TargetResults:
        """Train a residual attacker with no defence, unless the cache holds one."""

        def with_clean(clean: Outcome) -> TargetResults:
            if self._auditor.is_undefended:
                return replace(results, clean=clean, defended=results.defended | {results.best: clean})
            return replace(results, clean=clean)

        return with_clean(self._baseline.second_pass(target, lambda clean, done: on_results(with_clean(clean), done)))

    def second_pass_on_sent(self, target: Target, results: TargetResults, on_results: OnResults) -> TargetResults:
        """Train a residual attacker on what is sent, undone unless the first pass did clearly worse on that."""
        if self._auditor.is_undefended:
            return results
        # Undoing rarely loses anything, and where both views are near the floor, luck would decide between them.
        attacker: Attacker = "informed" if self._undo else "retrained"
        scores = {name: outcome.validation_score for name, outcome in results.defended.items()}
        if scores.get("retrained", 0) > scores[attacker] + _CLEAR_LEAD:
            attacker = "retrained"

        def with_defended(outcome: Outcome) -> TargetResults:
            defended = results.defended | {attacker: outcome}
            return TargetResults(results.clean, defended, target.best_of(defended))

        return with_defended(
            target.second_pass(
                self._views[attacker],
                self._seed,
                results.defended[attacker],
                lambda outcome, done: on_results(with_defended(outcome), done),
            )
        )

    def private(self, target: LabelTarget, results: TargetResults) -> Private:
        """Return the report's section on a private label."""
        keeps_edge = self._defence.edge is self._prepared.network.edge
        figures = target.figures(results.defended, results.best, results.clean, keeps_edge=keeps_edge)
        if self._undo:
            figures.member_identified = self._undo.identified
        if bound := self._auditor.bound:
            # The bound is an average over all rows, and all of it may be spent on those that have this label.
            bits = min(bound.guarantee, bound.bits / target.label.labelled_share)
            figures.ceiling = fano_ceiling(bits, target.label.majority_share)
        return figures

    def reconstruction(self, target: InputTarget, results: TargetResults) -> Reconstruction:
        """Return the report's section on reconstruction."""
        return target.figures(results.defended[results.best], results.clean, self._baseline.floor_scores())

    def _first_pass(self, target: Target, attacker: Attacker, clean: Outcome) -> Outcome:
        if self._auditor.is_undefended:
            return clean
        view = self._views[attacker]
        if self._defence.same_representation:
            start = self._baseline.first_round(target)
        else:
            start = target.first_round(view, self._seed)
        return target.second_round(view, self._seed, start)

    def _frozen_attack(self, target: LabelTarget) -> Outcome:
        """Give what is sent to an attacker that has seen only clean activations."""
        network = self._baseline.frozen_attacker(target)
        member = target.member(network, self._views["retrained"], balanced=False)
        validation = target.label.validation
        score = validation.balanced_mean(validation.are_right(member.validation))
        grades = {"validation": member.validation.numpy(), "test": member.test().numpy()}
        return Outcome([], target.frozen_architecture, score, network.arrays(), grades)

    @cached_property
    def _undo(self) -> Undo | None:
        """How the informed attacker removes what the mechanism stores, if it stores anything."""
        edge_outputs = self._prepared.edge_outputs(self._defence, self._prepared.splits.attack)
        return self._defence.mechanism.undo(edge_outputs, seeded_generator(self._seed, "undoing"))

    @cached_property
    def _views(self) -> dict[Attacker, TrafficView]:
        """What each attacker that is trained sees."""
        traffic = self._auditor.traffic
        if self._defence.same_representation:
            cloud_inputs = self._baseline.view.cloud_inputs
        else:
            cloud_inputs = traffic.attack[:CLOUD_INPUT_ROWS]
        sent = TrafficView.of("sent", self._defence, traffic, cloud_inputs)
        if self._undo is None:
            return {"retrained": sent}
        return {"retrained": sent, "informed": sent.undone_by(self._undo, self._prepared.device)}


def label_artefacts(results: TargetResults) -> Arrays:
    """Return the strongest network's weights, with and without the defence."""
    clean = results.clean
    defended = results.defended[results.best]
    return add_prefix("attacker", defended.weights) | add_prefix(f"clean_attacker.{clean.network}", clean.weights)
