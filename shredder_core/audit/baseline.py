"""The audit of the undefended activation, against which every run at a cut is measured.

Each of its three parts is cached on disk as named arrays. Caches outlive releases, so the parts' keys and the arrays'
names must stay as they are. Only this module knows them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shredder_core.audit import classifiers, information
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.attribute import AttributeAttacker, AttributeInference, best_attacker
from shredder_core.audit.information import InputFeatures
from shredder_core.audit.information_loss import CleanEstimates, estimate_clean
from shredder_core.audit.pictures import PictureInversion
from shredder_core.audit.reconstruction import Inversion, Measures, best_architecture
from shredder_core.audit.words import WordInversion
from shredder_core.ml.batches import Rows
from shredder_core.ml.randomness import seeded
from shredder_core.ml.statistics import root_mean_square
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows
from shredder_core.spec.request import ENGINE
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix
from shredder_core.system.cache import cached_arrays, cached_rows
from shredder_core.system.digest import digest

_SEED = 0
CLEAN_DECODER_SEED = 1
"""Seeds the second round of the clean decoder's training."""
CLOUD_INPUT_ROWS = 2000
"""A cloud-shaped attacker takes the mean and scale of the cloud half's inputs from this many rows."""


@dataclass(frozen=True)
class CleanPrivate:
    """Attribute inference on the undefended activation."""

    accuracy: float
    bits: float
    attackers: dict[str, AttributeAttacker]
    """By architecture. The two figures are those of the best."""


@dataclass(frozen=True)
class CleanReconstruction:
    """Inversion of the undefended activation."""

    floor: Measures
    clean: Measures
    samples: np.ndarray
    """The best decoder's reconstructions of the sample inputs, ready to display."""
    best_decoder: Arrays
    """Its weights, with its architecture as the prefix of every name."""


@dataclass(frozen=True)
class CleanInformation:
    """The mutual information between the input and the undefended activation."""

    input_features: np.ndarray
    activation_features: np.ndarray
    """Like `input_features`, the indices of the features that the estimates use."""
    activation_rms: float
    estimates: CleanEstimates


def inversion_for(prepared: PreparedCut) -> Inversion | None:
    """Return the inversion that suits the scenario's inputs. Plain values have none."""
    if prepared.scenario.kind == "picture":
        return PictureInversion(prepared)
    if prepared.scenario.kind == "text":
        return WordInversion(prepared)
    return None


class Baseline:
    """The undefended audit at one cut. Each part is computed, or read from the cache, when it is first used."""

    def __init__(self, prepared: PreparedCut) -> None:
        self._prepared = prepared
        self.attribute_inference = AttributeInference(prepared) if prepared.scenario.private else None
        self.inversion = inversion_for(prepared)

    @cached_property
    def attack_activations(self) -> np.ndarray:
        return self._prepared.activations(self._prepared.splits.attack)

    @cached_property
    def test_activations(self) -> np.ndarray:
        return self._prepared.activations(self._prepared.splits.test)

    @cached_property
    def private(self) -> CleanPrivate:
        """The attackers of the private label, and what the best of them gets."""
        inference = self.attribute_inference
        assert inference is not None
        arrays = self._cached("private", lambda: self._infer_private_label(inference))
        attackers = {}
        for architecture in classifiers.architectures_for(self._prepared.cut.shape):
            # Building a network draws its first weights, which must not move the global random stream.
            with seeded(_SEED, "replaced weights"):
                network = inference.build(architecture, self._prepared.network.cloud, self.attack_activations[:2])
            network.load(select_prefix(architecture, arrays))
            network.to(self._prepared.device)
            validation_accuracy = arrays[f"validation {architecture}"].item()
            attackers[architecture] = AttributeAttacker(architecture, network, validation_accuracy)
        return CleanPrivate(accuracy=arrays["accuracy"].item(), bits=arrays["bits"].item(), attackers=attackers)

    @property
    def frozen_attacker(self) -> AttackerNetwork:
        """The papers' attacker: a classifier like the cloud half, trained on clean activations alone."""
        return self.private.attackers[classifiers.CLOUD_SHAPED].network

    @cached_property
    def reconstruction(self) -> CleanReconstruction:
        """What the best decoder gets, and the floor."""
        assert self.inversion is not None
        arrays = self._reconstruction_arrays
        return CleanReconstruction(
            floor=dict(zip(self.inversion.measures, arrays["floor"].tolist(), strict=True)),
            clean=dict(zip(self.inversion.measures, arrays["clean"].tolist(), strict=True)),
            samples=arrays["samples"],
            best_decoder=select_prefix("best", arrays),
        )

    @cached_property
    def decoders(self) -> dict[str, AttackerNetwork]:
        """The decoders after their first round of training, by architecture. A run's decoders start from these."""
        assert self.inversion is not None
        shape = self._prepared.cut.shape
        decoders = {}
        for architecture in self.inversion.architectures_for(shape):
            with seeded(_SEED, "replaced weights"):
                decoder = self.inversion.build(architecture, shape).to(self._prepared.device)
            decoder.load(select_prefix(architecture, self._reconstruction_arrays))
            decoders[architecture] = decoder
        return decoders

    @cached_property
    def information(self) -> CleanInformation:
        """The estimates of mutual information, and the features that they were made from."""
        arrays = self._cached("information", self._estimate_information)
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
        key = digest("products", self._prepared.splits.test.inputs_key, feature_indices.tobytes(), features.shape)
        return InputFeatures(features, cached_rows(key, len(features), lambda: information.ranking_distances(features)))

    @cached_property
    def _numeric_test_inputs(self) -> Rows:
        """The test inputs in a form whose distances mean something. A text becomes its bag of words."""
        test = self._prepared.splits.test
        return self.inversion.targets(test) if isinstance(self.inversion, WordInversion) else test.inputs

    @cached_property
    def _reconstruction_arrays(self) -> Arrays:
        return self._cached("reconstruction", self._reconstruct_inputs)

    def _cached(self, part: str, compute: Callable[[], Arrays]) -> Arrays:
        return cached_arrays(digest(ENGINE, self._prepared.key, part), compute)

    def _infer_private_label(self, inference: AttributeInference) -> Arrays:
        """Train the attackers of the private label, and return the arrays that `private` reads."""
        activations = self.attack_activations
        attackers = inference.train(activations, self._prepared.network.cloud, activations[:CLOUD_INPUT_ROWS], _SEED)
        best = best_attacker(attackers).network
        test_scores = inference.test_scores(best, self.test_activations)
        validation_scores = inference.validation_scores(best, activations)
        arrays = {
            "accuracy": np.array([inference.accuracy(test_scores)]),
            "bits": np.array([inference.extracted_bits(validation_scores, test_scores)]),
        }
        for architecture, attacker in attackers.items():
            arrays |= add_prefix(architecture, attacker.network.arrays())
            arrays[f"validation {architecture}"] = np.array([attacker.validation_accuracy])
        return arrays

    def _reconstruct_inputs(self) -> Arrays:
        """Train the decoders, and return the arrays that `reconstruction` and `decoders` read."""
        inversion = self.inversion
        assert inversion is not None
        first_round = inversion.train(self.attack_activations, _SEED)
        # A run's decoders train on from the first round. The clean ones must too, or noise would seem to help.
        second_round = inversion.train(self.attack_activations, CLEAN_DECODER_SEED, start_from=first_round)
        best = best_architecture(second_round)
        reconstructions = inversion.reconstruct(second_round[best], self.test_activations)
        floor = inversion.floor()
        clean = inversion.score(reconstructions)
        rows = sample_rows(self._prepared.splits.test)
        arrays = {
            "floor": np.array([floor[measure] for measure in inversion.measures]),
            "clean": np.array([clean[measure] for measure in inversion.measures]),
            "samples": inversion.display(reconstructions[rows], rows),
        }
        for architecture, decoder in first_round.items():
            arrays |= add_prefix(architecture, decoder.arrays())
        return arrays | add_prefix(f"best.{best}", second_round[best].arrays())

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
