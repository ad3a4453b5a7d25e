"""The whole audit of one defence. Every figure is measured on the test split, with sampled noise."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from torch import nn

from shredder_core.audit import geometry, information, information_loss, utility
from shredder_core.audit.attribute import AttributeAttacker, AttributeInference, best_attacker
from shredder_core.audit.baseline import CLEAN_DECODER_SEED, CLOUD_INPUT_ROWS, Baseline
from shredder_core.audit.ceiling import fano_ceiling
from shredder_core.audit.classifiers import CLOUD_SHAPED
from shredder_core.audit.fairness import fairness_gaps
from shredder_core.audit.reconstruction import best_architecture
from shredder_core.audit.tiles import activation_tiles
from shredder_core.audit.traffic import Traffic, fresh_share, intercept, inverse_snr
from shredder_core.ml.batches import as_tensor, map_all, map_batches
from shredder_core.ml.defence import Defence
from shredder_core.ml.distances import as_euclidean_vectors, distance_correlation
from shredder_core.ml.mechanism import Undo
from shredder_core.ml.randomness import seeded_generator
from shredder_core.ml.statistics import wilson_margin
from shredder_core.networks.training import accuracy
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows
from shredder_core.spec.leaks import Attacker, Private, Reconstruction
from shredder_core.spec.report import Accuracy, Bound, Fairness, Geometry, Information
from shredder_core.system.arrays import Arrays, add_prefix
from shredder_core.system.cache import concatenate_batches

Figures = TypeVar("Figures")


@dataclass(frozen=True)
class Measured(Generic[Figures]):
    """Figures for the report, with the arrays that the run stores beside it."""

    figures: Figures
    artefacts: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class NoiseLevel:
    """How noisy what is sent is. Both are None for a defence that sends a code, or uses a retrained edge."""

    inverse_snr: float | None = None
    fresh_share: float | None = None


class Auditor:
    """Measures one defence. Each public method gives one section of the report, and they may be called in any order.

    `draws` is how often the attacker sends each of its own inputs. By default it depends on their size.
    """

    def __init__(
        self, prepared: PreparedCut, baseline: Baseline, defence: Defence, seed: int, *, draws: int | None = None
    ) -> None:
        self._prepared = prepared
        self._baseline = baseline
        self._defence = defence
        self._seed = seed
        self._device = prepared.device
        self._test = prepared.splits.test
        self._sample_rows = sample_rows(self._test)
        self.traffic = intercept(prepared, defence, seed, draws=draws)

    def accuracy(self, edge_only_baseline: nn.Module | None = None) -> Accuracy:
        """Measure the accuracy on the public label, and that of a head which runs on the edge alone."""
        labels = self._test.public
        figures = utility.compare_answers(
            self._clean_answers, self._answers, labels, self._prepared.scenario.public.classes
        )
        if edge_only_baseline:
            figures.edge_only = accuracy(edge_only_baseline, self._baseline.test_activations, labels, self._device)
        return figures

    def fairness(self) -> Fairness:
        """Measure the gaps between the private label's groups, with and without the defence."""
        if self._test.private is None:
            return Fairness()
        clean = fairness_gaps(self._clean_answers[None], self._test.public, self._test.private)
        defended = fairness_gaps(self._answers, self._test.public, self._test.private)
        return Fairness(
            clean_parity_gap=clean.parity,
            parity_gap=defended.parity,
            clean_opportunity_gap=clean.opportunity,
            opportunity_gap=defended.opportunity,
        )

    def geometry(self) -> Measured[Geometry]:
        """Measure the spread within classes and the distance correlation. The artefacts are points for a t-SNE."""
        count = geometry.affordable_rows(self._test.inputs, self._baseline.test_activations, self.traffic.test)
        labels = self._test.public[:count]
        inputs = as_euclidean_vectors(as_tensor(self._test.inputs[:count]))
        clean = as_tensor(self._baseline.test_activations[:count]).flatten(1)
        sent = as_tensor(self.traffic.test[:count]).flatten(1)
        clean_spread = geometry.intra_class_spread(clean, labels)
        sent_spread = geometry.intra_class_spread(sent, labels)
        figures = Geometry(
            clean_intra_class_distance=clean_spread.distance,
            intra_class_distance=sent_spread.distance,
            clean_intra_class_share=clean_spread.share,
            intra_class_share=sent_spread.share,
            clean_distance_correlation=float(distance_correlation(inputs, clean)),
            distance_correlation=float(distance_correlation(inputs, sent)),
        )
        artefacts = {"layout.points": geometry.principal_components(self.traffic.test[:count]), "layout.public": labels}
        if self._test.private is not None:
            artefacts["layout.private"] = self._test.private[:count]
        return Measured(figures, artefacts)

    def noise(self) -> Measured[NoiseLevel]:
        """Measure the noise. The artefacts show the sample inputs' activations, their noise and what is sent."""
        activations = self._baseline.test_activations
        clean = as_tensor(activations[self._sample_rows])
        sent = as_tensor(self.traffic.test[self._sample_rows])
        artefacts = {"sample.clean": activation_tiles(clean), "sample.sent": activation_tiles(sent)}
        if not self._defence.same_representation:
            return Measured(NoiseLevel(), artefacts)
        artefacts["sample.noise"] = activation_tiles(sent - clean)
        random = seeded_generator(self._seed, "fresh")
        level = NoiseLevel(
            inverse_snr=inverse_snr(activations, self.traffic.test),
            fresh_share=fresh_share(self._defence.mechanism, activations, random, self._device),
        )
        return Measured(level, artefacts)

    def attack_private_label(self) -> Measured[Private]:
        """Attack the private label. The artefacts are the best attacker's weights, with and without the defence."""
        inference = self._baseline.attribute_inference
        if inference is None:
            return Measured(Private())
        attackers = self._attribute_attackers(inference)
        test_scores = {
            name: inference.test_scores(attacker.network, self._traffic_seen_by(name).test)
            for name, attacker in attackers.items()
        }
        accuracies = {name: inference.accuracy(scores) for name, scores in test_scores.items()}
        best_name = max(attackers, key=lambda name: attackers[name].validation_accuracy)
        best = attackers[best_name]
        validation_scores = inference.validation_scores(best.network, self._traffic_seen_by(best_name).attack)
        clean = self._baseline.private
        figures = Private(
            floor=inference.floor(),
            clean=clean.accuracy,
            frozen=accuracies.get("frozen"),
            retrained=accuracies["retrained"],
            informed=accuracies.get("informed"),
            best=accuracies[best_name],
            best_attacker=best_name,
            validation=best.validation_accuracy,
            best_network=best.architecture,
            ci95=wilson_margin(accuracies[best_name], len(inference.test)),
            ceiling=fano_ceiling(self._bound.bits, inference.majority_share) if self._bound else None,
            member_identified=self._undo.identified if self._undo else None,
            clean_bits=clean.bits,
            bits=inference.extracted_bits(validation_scores, test_scores[best_name]),
        )
        clean_best = best_attacker(clean.attackers)
        artefacts = add_prefix("attacker", best.network.arrays())
        artefacts |= add_prefix(f"clean_attacker.{clean_best.architecture}", clean_best.network.arrays())
        return Measured(figures, artefacts)

    def estimate_mutual_information(self) -> Information:
        """Estimate the mutual information between the input and what is sent, as the papers do."""
        clean = self._baseline.information
        if self._is_undefended:
            unchanged = clean.estimates.paired
            rows = min(information.MAX_ROWS, len(self.traffic.test))
            return information_loss.summarise(clean.estimates, defended=unchanged, rescaled=unchanged, rows=rows)
        if self._defence.same_representation:
            feature_indices = clean.activation_features
        else:
            feature_indices = information.choose_features(self.traffic.test)
        inputs = self._baseline.estimator_inputs(clean.input_features)
        sent = information.take_features(self.traffic.test, feature_indices)
        figures = information_loss.measure_loss(inputs, sent, clean.activation_rms, clean.estimates)
        if self._bound:
            figures.bound = self._bound
            figures.upper_bound_bits = self._bound.bits
        return figures

    def reconstruction(self) -> Measured[Reconstruction]:
        """Attack the input. The artefacts are the best decoder's weights and samples, with and without the defence."""
        inversion = self._baseline.inversion
        if inversion is None:
            return Measured(Reconstruction())
        traffic = self.traffic if self._undo is None else self._undone_traffic
        # With no defence, the baseline's seed makes this decoder the baseline's own, so that their figures are equal.
        seed = CLEAN_DECODER_SEED if self._is_undefended else self._seed
        start_from = self._baseline.decoders if self._defence.same_representation else None
        decoders = inversion.train(traffic.attack, seed, start_from)
        architecture = best_architecture(decoders)
        decoder = decoders[architecture]
        reconstructions = inversion.reconstruct(decoder, traffic.test)

        baseline = self._baseline.reconstruction
        measures = inversion.score(reconstructions)
        measures |= {f"clean_{name}": value for name, value in baseline.clean.items()}
        measures |= {f"floor_{name}": value for name, value in baseline.floor.items()}
        figures = Reconstruction(
            **measures, validation=decoder.validation_score, decoder=architecture, rows=inversion.scored_rows
        )
        artefacts = {
            **add_prefix("clean_decoder", baseline.best_decoder),
            **add_prefix("decoder", decoder.arrays()),
            "sample.input": inversion.display_inputs(self._sample_rows),
            "sample.from_clean": baseline.samples,
            "sample.from_sent": inversion.display(reconstructions[self._sample_rows], self._sample_rows),
        }
        return Measured(figures, artefacts)

    def _attribute_attackers(self, inference: AttributeInference) -> dict[Attacker, AttributeAttacker]:
        """Return the attackers that apply to this defence. Of two that tie, the earlier counts as the best."""
        attackers: dict[Attacker, AttributeAttacker] = {"retrained": self._train_attacker(inference, self.traffic)}
        if self._undo is not None:
            attackers["informed"] = self._train_attacker(inference, self._undone_traffic)
        if self._defence.same_representation:
            frozen = self._baseline.frozen_attacker
            scores = inference.validation_scores(frozen, self.traffic.attack)
            attackers["frozen"] = AttributeAttacker(CLOUD_SHAPED, frozen, inference.validation.accuracy(scores))
        return attackers

    def _train_attacker(self, inference: AttributeInference, traffic: Traffic) -> AttributeAttacker:
        """Train an attacker of every architecture on `traffic`, and return the best."""
        if self._is_undefended:
            return best_attacker(self._baseline.private.attackers)
        if self._defence.same_representation:
            cloud_inputs = self._baseline.attack_activations[:CLOUD_INPUT_ROWS]
            start_from = self._baseline.private.attackers
        else:
            cloud_inputs = self.traffic.attack[:CLOUD_INPUT_ROWS]
            start_from = None
        return best_attacker(inference.train(traffic.attack, self._defence.cloud, cloud_inputs, self._seed, start_from))

    def _traffic_seen_by(self, attacker: Attacker) -> Traffic:
        return self._undone_traffic if attacker == "informed" else self.traffic

    @cached_property
    def _clean_answers(self) -> np.ndarray:
        return self._prepared.scores(self._test).argmax(1)

    @cached_property
    def _answers(self) -> np.ndarray:
        """The defended network's answers, [draws, n]. The first draw is the traffic that the attackers get."""
        defence = self._defence
        first_draw = map_all(lambda sent: defence.cloud(sent).argmax(1), self.traffic.test, self._device).numpy()
        draws = utility.affordable_draws(defence, self._prepared.cut, len(first_draw))
        random = seeded_generator(self._seed, "accuracy")
        other_draws = utility.sample_answers(defence, self._test_edge_outputs, random, self._device, draws - 1)
        return np.vstack([first_draw, other_draws])

    @cached_property
    def _bound(self) -> Bound | None:
        """The mechanism's upper bound on the information in one query, if it has one."""
        train_edge_outputs = self._prepared.lazy_edge_outputs(self._defence, self._prepared.splits.train)
        random = seeded_generator(self._seed, "bound")
        return self._defence.mechanism.bound(train_edge_outputs, self._test_edge_outputs, random, self._device)

    @cached_property
    def _test_edge_outputs(self) -> np.ndarray:
        return self._prepared.edge_outputs(self._defence, self._test)

    @cached_property
    def _is_undefended(self) -> bool:
        """True if the activation is sent untouched. The baseline's attackers then serve as this run's."""
        if not self._defence.same_representation or self._defence.mechanism.random:
            return False
        return inverse_snr(self._baseline.test_activations, self.traffic.test) == 0

    @cached_property
    def _undo(self) -> Undo | None:
        """How the informed attacker removes what the mechanism stores, if it stores anything."""
        edge_outputs = self._prepared.edge_outputs(self._defence, self._prepared.splits.attack)
        return self._defence.mechanism.undo(edge_outputs, seeded_generator(self._seed, "undoing"))

    @cached_property
    def _undone_traffic(self) -> Traffic:
        """The traffic after the informed attacker's `Undo`."""
        assert self._undo is not None
        return Traffic(
            attack=concatenate_batches(map_batches(self._undo, self.traffic.attack)),
            test=concatenate_batches(map_batches(self._undo, self.traffic.test)),
        )
