"""What is measured of one defence without training an attacker, on the test split and with sampled noise."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from torch import nn

from shredder_core.audit import geometry, information, information_loss, utility
from shredder_core.audit.baseline import Baseline
from shredder_core.audit.fairness import fairness_gaps
from shredder_core.audit.tiles import activation_tiles
from shredder_core.audit.traffic import fresh_share, intercept, inverse_snr
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence
from shredder_core.ml.distances import as_euclidean_vectors, distance_correlation
from shredder_core.ml.randomness import seeded_generator
from shredder_core.ml.statistics import paired_margin
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows, unit_pictures
from shredder_core.spec.figures import Accuracy, Bound, Fairness, Geometry, Information
from shredder_core.system.arrays import Arrays
from shredder_core.system.pictures import thumbnails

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
        self._scoring = prepared.scoring
        self._test = prepared.splits.test
        self._sample_rows = sample_rows(self._test)
        self.traffic = intercept(prepared, defence, seed, draws=draws)

    def accuracy(self, edge_only_baseline: nn.Module | None = None) -> Accuracy:
        """Measure the accuracy on the public label, and that of a head which runs on the edge alone."""
        truth = self._test.truth
        figures = utility.compare_answers(self._scoring, self._clean_answers, self._answers, truth)
        figures.metric = self._prepared.scenario.task_info.metric
        if edge_only_baseline:
            figures.edge_only = self._scoring.measure(
                edge_only_baseline, self._baseline.test_activations, truth, self._device
            )
        return figures

    def margin_against(self, answers: np.ndarray) -> float:
        """Return the paired margin of error of the defended accuracy minus that of other answers to the test inputs."""
        truth = self._test.truth
        return paired_margin(
            self._scoring.utility(self._answers, truth).mean(0) - self._scoring.utility(answers, truth)
        )

    def drawn_answers(self) -> Arrays:
        """Draw the samples' true masks, and the cloud's without the defence and with it. Other answers give nothing."""
        rows = self._sample_rows
        pictures = unit_pictures(self._test.inputs[rows], self._prepared.scenario.input_range)
        answers = {"truth": self._test.truth, "clean_answer": self._clean_answers, "answer": self._answers[0]}
        drawn = {name: self._scoring.draw(masks[rows], pictures) for name, masks in answers.items()}
        return {f"sample.{name}": thumbnails(masks) for name, masks in drawn.items() if masks is not None}

    def fairness(self) -> Fairness:
        """Measure the gaps between the private label's groups, with and without the defence. They need classes."""
        if self._test.private is None or self._test.targets is not None:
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

    def estimate_mutual_information(self) -> Information:
        """Estimate the mutual information between the input and what is sent, as the papers do."""
        clean = self._baseline.information
        if self.is_undefended:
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
        if self.bound:
            figures.bound = self.bound
            figures.upper_bound_bits = self.bound.bits
        return figures

    @cached_property
    def _clean_answers(self) -> np.ndarray:
        return self._prepared.answers(self._test)

    @cached_property
    def _answers(self) -> np.ndarray:
        """The defended network's answers, [draws, n, ...]. The first draw is the traffic that the attackers get."""
        defence = self._defence
        first_draw = self._scoring.answers_of(defence.cloud, self.traffic.test, self._device)
        draws = utility.affordable_draws(defence, self._prepared.cut, len(first_draw))
        random = seeded_generator(self._seed, "accuracy")
        other_draws = utility.sample_answers(
            self._scoring, defence, self._test_edge_outputs, random, self._device, draws - 1
        )
        return np.stack([first_draw, *other_draws])

    @cached_property
    def bound(self) -> Bound | None:
        """The mechanism's upper bound on the information in one query, if it has one."""
        train_edge_outputs = self._prepared.lazy_edge_outputs(self._defence, self._prepared.splits.train)
        random = seeded_generator(self._seed, "bound")
        return self._defence.mechanism.bound(train_edge_outputs, self._test_edge_outputs, random, self._device)

    @cached_property
    def _test_edge_outputs(self) -> np.ndarray:
        return self._prepared.edge_outputs(self._defence, self._test)

    @cached_property
    def is_undefended(self) -> bool:
        """True if the activation is sent untouched. The baseline's attackers then serve as this run's."""
        if not self._defence.same_representation or self._defence.mechanism.random:
            return False
        return inverse_snr(self._baseline.test_activations, self.traffic.test) == 0
