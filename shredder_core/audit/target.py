"""What the audit's two targets share: a private label, and the input itself, are attacked in the same stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import TypeAdapter

from shredder_core.audit import residual
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.first_pass import Objective, TrainingLimits, train_on_stored_traffic
from shredder_core.audit.second_pass import CHECKPOINTS, ResidualSetup, train_on_own_traffic
from shredder_core.audit.traffic import TrafficView
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.effort import Effort
from shredder_core.spec.leaks import Attacker, Curve
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix

# The residual attacker is graded at these checkpoints as well as at its last, so that figures improve as it trains.
_GRADED_CHECKPOINTS = (CHECKPOINTS // 4, CHECKPOINTS * 3 // 4)
_HEADER = TypeAdapter(tuple[list[Curve], str, float])


@dataclass(frozen=True)
class Outcome:
    """What the attackers of one target have got from one view so far. The cache can hold it."""

    curves: list[Curve]
    network: str = ""
    """The architecture of the strongest network."""
    validation_score: float = 0
    """That network's score on the validation data."""
    weights: Arrays = field(default_factory=dict)
    """That network's weights. After the first round, every network's, each under its name."""
    grades: Arrays = field(default_factory=dict)
    """What the target keeps in order to work out its figures."""

    def arrays(self) -> Arrays:
        header = _HEADER.dump_json((self.curves, self.network, self.validation_score))
        arrays = add_prefix("weights", self.weights) | add_prefix("grades", self.grades)
        return arrays | {"header": np.frombuffer(header, np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Outcome":
        curves, network, score = _HEADER.validate_json(arrays["header"].tobytes())
        return cls(curves, network, score, select_prefix("weights", arrays), select_prefix("grades", arrays))


@dataclass(frozen=True)
class Trained:
    """One network that has been trained."""

    architecture: str
    objective: Objective | None
    """None for an attacker that was fitted in one go."""
    network: AttackerNetwork
    curve: Curve
    validation_score: float


@dataclass(frozen=True)
class Candidate:
    """One of the first pass's networks, before it is built."""

    architecture: str
    objective: Objective


OnOutcome = Callable[[Outcome, float], None]
"""Is given the outcome so far, and the share of the allowed steps that have been taken."""


class Target(ABC):
    """Makes and grades the attacks on one thing that a defence should hide.

    The first pass has two rounds. The first round is the longer. If what is sent is a disturbed activation, that round
    is trained on clean activations, once for all the runs at a cut. Every attacker gets both rounds, defended or not.
    """

    key: str
    """Tells this target's entries in the cache from the others'."""
    grades_version: tuple[int, ...] = ()
    """Part of the cache's keys, for a target whose `Outcome.grades` have changed form while its figures have not."""
    residual_title: str
    """What pages call the attacker of its second pass."""
    second_pass_title = "Residual attackers"
    """What a report calls that pass if it was not made."""
    nearly_perfect = 0.98
    """If the first pass has this validation score with the defence, so little is left that there is no second."""

    def __init__(self, prepared: PreparedCut, effort: Effort) -> None:
        self._prepared = prepared
        self._effort = effort

    @abstractmethod
    def first_round(self, view: TrafficView, seed: int) -> Outcome:
        """Start the first pass's attackers from scratch."""

    @abstractmethod
    def second_round(self, view: TrafficView, seed: int, start: Outcome) -> Outcome:
        """Finish the attackers of a first round, and grade them."""

    @abstractmethod
    def second_pass(self, view: TrafficView, seed: int, earlier: Outcome, on_outcome: OnOutcome) -> Outcome:
        """Make the stronger attack, and grade it together with what the first pass got."""

    @abstractmethod
    def restore(self, architecture: str, weights: Arrays, view: TrafficView) -> AttackerNetwork:
        """Build an attacker of either pass, and load its weights."""

    @abstractmethod
    def grade(self, trained: list[Trained], view: TrafficView, seed: int, earlier: Outcome | None) -> Outcome:
        """Grade the best that an attacker can make of these networks, and of what it had `earlier`."""

    def best_of(self, attackers: dict[Attacker, Outcome]) -> Attacker:
        """Choose on the validation data, so that the test split plays no part. Of two that tie, the earlier wins."""
        return max(attackers, key=lambda name: attackers[name].validation_score)


class TrainedTarget(Target):
    """A target whose attackers are networks that are trained by gradient descent."""

    first_round_limits: TrainingLimits
    second_round_limits: TrainingLimits

    @abstractmethod
    def candidates(self, view: TrafficView) -> dict[str, Candidate]:
        """Return the first pass's networks that suit a view, by the names of their curves."""

    @abstractmethod
    def build(self, architecture: str, view: TrafficView) -> AttackerNetwork:
        """Build an untrained network of the first pass."""

    @abstractmethod
    def build_residual(self, sent_shape: tuple[int, ...], width: int) -> AttackerNetwork:
        """Build the untrained network of the second pass."""

    @abstractmethod
    def residual_training(self, seed: int) -> tuple[Objective, ResidualSetup]:
        """Return what the residual network learns, and how."""

    def restore(self, architecture: str, weights: Arrays, view: TrafficView) -> AttackerNetwork:
        # Building a network draws its first weights, which must not move the global random stream.
        with seeded(0, "replaced weights"):
            if architecture == residual.RESIDUAL:
                network = self.build_residual(view.shape, residual.stored_width(weights))
            else:
                network = self.build(architecture, view)
        network.load(weights)
        return network.to(self._prepared.device)

    def first_round(self, view: TrafficView, seed: int) -> Outcome:
        trained = self._train_round(view, seed, start=None)
        weights: Arrays = {}
        for attacker in trained:
            weights |= add_prefix(attacker.curve.network, attacker.network.arrays())
        return Outcome([attacker.curve for attacker in trained], weights=weights)

    def second_round(self, view: TrafficView, seed: int, start: Outcome) -> Outcome:
        return self.grade(self._train_round(view, seed, start), view, seed, earlier=None)

    def second_pass(self, view: TrafficView, seed: int, earlier: Outcome, on_outcome: OnOutcome) -> Outcome:
        objective, setup = self.residual_training(seed)
        curve = Curve(network=residual.RESIDUAL, traffic=view.name)
        so_far = earlier

        def graded(score: float) -> Outcome:
            return self.grade([Trained(residual.RESIDUAL, objective, network, curve, score)], view, seed, earlier)

        def on_checkpoint() -> None:
            nonlocal so_far
            if len(curve.scores) in _GRADED_CHECKPOINTS:
                so_far = graded(curve.scores[-1])
            on_outcome(replace(so_far, curves=[*earlier.curves, curve]), len(curve.scores) / CHECKPOINTS)

        with seeded(seed, f"{self.key}: residual attacker") as random:
            network = self.build_residual(view.shape, setup.plan.width)
            score = train_on_own_traffic(network, self._prepared, view, objective, setup, curve, random, on_checkpoint)
        return graded(score)

    def _train_round(self, view: TrafficView, seed: int, start: Outcome | None) -> list[Trained]:
        limits = self.second_round_limits if start else self.first_round_limits
        earlier_curves = {curve.network: curve for curve in start.curves} if start else {}
        trained = []
        for name, candidate in self.candidates(view).items():
            curve = Curve(network=name, traffic=view.name)
            with seeded(seed, f"{self.key}: {name}, round {2 if start else 1}") as random:
                network = self.build(candidate.architecture, view)
                if start:
                    network.load(select_prefix(name, start.weights))
                    curve.steps = list(earlier_curves[name].steps)
                    curve.scores = list(earlier_curves[name].scores)
                score = train_on_stored_traffic(
                    network,
                    view.traffic.attack,
                    candidate.objective,
                    curve,
                    limits=limits,
                    effort=self._effort,
                    random=random,
                    device=self._prepared.device,
                )
            if start and earlier_curves[name].traffic != view.name:
                # The first round's scores were on other traffic. Its steps still count.
                del curve.steps[: len(earlier_curves[name].steps)]
                del curve.scores[: len(earlier_curves[name].scores)]
            trained.append(Trained(candidate.architecture, candidate.objective, network, curve, score))
        return trained


def with_strongest(trained: list[Trained], earlier: Outcome | None) -> Outcome:
    """Return an outcome with no grades yet. Its network is chosen on the validation data, never on the test split."""
    curves = [*(earlier.curves if earlier else []), *(attacker.curve for attacker in trained)]
    best = max(trained, key=lambda attacker: attacker.validation_score)
    if earlier and earlier.validation_score >= best.validation_score:
        return replace(earlier, curves=curves, grades={})
    return Outcome(curves, best.architecture, best.validation_score, best.network.arrays())
