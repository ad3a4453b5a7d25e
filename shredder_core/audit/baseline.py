"""The audit of the undefended activation, against which every run at a cut is measured. Each part is cached on disk."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shredder_core.audit import information
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.attribute import LabelTarget
from shredder_core.audit.information import InputFeatures
from shredder_core.audit.information_loss import CleanEstimates, estimate_clean
from shredder_core.audit.inversions import input_target
from shredder_core.audit.target import OnOutcome, Outcome, Target
from shredder_core.audit.traffic import Traffic, TrafficView
from shredder_core.ml.batches import Rows
from shredder_core.ml.mechanism import Unchanged
from shredder_core.ml.mixed_precision import has_fast_bfloat16
from shredder_core.ml.statistics import root_mean_square
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.audit_plan import FIRST_PASS_WORK
from shredder_core.spec.effort import Effort
from shredder_core.spec.request import ENGINE
from shredder_core.system.arrays import Arrays, select_prefix
from shredder_core.system.cache import cached_arrays, cached_rows, has_arrays
from shredder_core.system.digest import digest

_SEED = 0
CLOUD_INPUT_ROWS = 2000
"""A cloud-shaped attacker takes the mean and scale of the cloud half's inputs from this many rows."""


@dataclass(frozen=True)
class CleanInformation:
    """The mutual information between the input and the undefended activation."""

    input_features: np.ndarray
    activation_features: np.ndarray
    """Like `input_features`, the indices of the features that the estimates use."""
    activation_rms: float
    estimates: CleanEstimates


class Baseline:
    """The undefended audit at one cut. Each part is computed, or read from the cache, when it is first used."""

    def __init__(self, prepared: PreparedCut, effort: Effort) -> None:
        self._prepared = prepared
        self.effort = effort
        scenario = prepared.scenario
        label_count = 1 + len(scenario.other_private) if scenario.private else 0
        self.labels = [LabelTarget(prepared, effort, index) for index in range(label_count)]
        """A target for each private label. Defences aim at the first."""
        self.input = input_target(prepared, effort)
        self._parts: dict[str, Arrays] = {}

    @cached_property
    def attack_activations(self) -> np.ndarray:
        return self._prepared.activations(self._prepared.splits.attack)

    @cached_property
    def test_activations(self) -> np.ndarray:
        return self._prepared.activations(self._prepared.splits.test)

    @cached_property
    def view(self) -> TrafficView:
        """What an attacker sees with no defence."""
        traffic = Traffic(self.attack_activations, self.test_activations)
        undefended = self._prepared.site.defended_by(Unchanged())
        return TrafficView.of("clean", undefended, traffic, self.attack_activations[:CLOUD_INPUT_ROWS])

    def first_round(self, target: Target) -> Outcome:
        """Return the networks that a target's attackers start from, if what is sent is a disturbed activation."""
        key = self._first_pass_key(target, "first round")
        return self._outcome(key, lambda: target.first_round(self.view, _SEED))

    def first_pass(self, target: Target) -> Outcome:
        """Return what the first pass gets of a target."""
        key = self._first_pass_key(target, "both rounds")
        return self._outcome(key, lambda: target.second_round(self.view, _SEED, self.first_round(target)))

    def second_pass(self, target: Target, on_outcome: OnOutcome) -> Outcome:
        """Return what both passes get. `on_outcome` is called as the residual attacker trains, if it has to."""
        key = self._second_pass_key(target)
        return self._outcome(key, lambda: target.second_pass(self.view, _SEED, self.first_pass(target), on_outcome))

    def has_first_pass(self, target: Target) -> bool:
        """Say whether the cache holds it."""
        return has_arrays(self._first_pass_key(target, "both rounds"))

    def has_second_pass(self, target: Target) -> bool:
        """Say whether the cache holds it."""
        return has_arrays(self._second_pass_key(target))

    def frozen_attacker(self, target: LabelTarget) -> AttackerNetwork:
        """Return the papers' attacker: a classifier like the cloud half, trained on clean activations alone."""
        weights = select_prefix(target.frozen_architecture, self.first_round(target).weights)
        return target.restore(target.frozen_architecture, weights, self.view)

    def floor_scores(self) -> Arrays:
        """Return each test row's score by a decoder that knows only its public label. It is the same at every cut."""
        prepared = self._prepared
        work = FIRST_PASS_WORK[self.effort]
        data = (prepared.splits.key, prepared.scenario.input_range, self.input.inversion.scored_rows)
        form = (prepared.scenario.kind, prepared.scenario.preprocessing.time_first)
        return self._part(digest(ENGINE, "floor", data, form, prepared.device.type, work), self.input.floor)

    @cached_property
    def information(self) -> CleanInformation:
        """The estimates of mutual information, and the features that they were made from."""
        arrays = cached_arrays(digest(ENGINE, self._prepared.key, "information"), self._estimate_information)
        paired, independent = arrays["figures"].T
        return CleanInformation(
            input_features=arrays["x"],
            activation_features=arrays["z"],
            activation_rms=arrays["rms"].item(),
            estimates=CleanEstimates(paired, independent),
        )

    def estimator_inputs(self, feature_indices: np.ndarray) -> InputFeatures:
        """Return these features of the test inputs, with the distances between them from the cache."""
        features = information.take_features(self._numeric_test_inputs, feature_indices)
        key = digest(ENGINE, "products", self._prepared.splits.key, feature_indices.tobytes(), features.shape)
        return InputFeatures(features, cached_rows(key, len(features), lambda: information.ranking_distances(features)))

    @cached_property
    def _numeric_test_inputs(self) -> Rows:
        return self.input.inversion.comparable_inputs(self._prepared.splits.test)

    def _first_pass_key(self, target: Target, part: str) -> str:
        # Efforts whose first pass is the same share it.
        return digest(
            ENGINE, self._prepared.key, target.key, part, FIRST_PASS_WORK[self.effort], *target.grades_version
        )

    def _second_pass_key(self, target: Target) -> str:
        prepared = self._prepared
        training = (self.effort, prepared.scenario.kind, has_fast_bfloat16(prepared.device))
        return digest(ENGINE, prepared.key, target.key, "second pass", training, *target.grades_version)

    def _outcome(self, key: str, compute: Callable[[], Outcome]) -> Outcome:
        return Outcome.from_arrays(self._part(key, lambda: compute().arrays()))

    def _part(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        if key not in self._parts:
            self._parts[key] = cached_arrays(key, compute)
        return self._parts[key]

    def _estimate_information(self) -> Arrays:
        """Estimate the mutual information, and return the arrays that `information` reads."""
        is_picture = self._prepared.scenario.kind == "picture"
        input_features = information.choose_features(self._numeric_test_inputs, picture=is_picture)
        activation_features = information.choose_features(self.test_activations)
        activations = information.take_features(self.test_activations, activation_features)
        estimates = estimate_clean(self.estimator_inputs(input_features), activations)
        return {
            "x": input_features,
            "z": activation_features,
            "figures": np.stack([estimates.paired, estimates.independent], 1),
            "rms": np.array([root_mean_square(activations)]),
        }
