"""The attack on the input itself: training decoders, and scoring what they reconstruct."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch

from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.augmentation import augmentation_for
from shredder_core.audit.first_pass import Objective, TrainingLimits, train_on_stored_traffic
from shredder_core.audit.inversion import Inversion, TrainedInversion
from shredder_core.audit.residual import RESIDUAL
from shredder_core.audit.second_pass import ResidualSetup
from shredder_core.audit.target import Candidate, Outcome, Target, Trained, TrainedTarget, with_strongest
from shredder_core.audit.traffic import TrafficView
from shredder_core.audit.training import recent_gain, validation_start
from shredder_core.ml.batches import LazyRows, Rows
from shredder_core.ml.randomness import seeded
from shredder_core.ml.statistics import mean_margin
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows
from shredder_core.spec.audit_plan import plan_decoder
from shredder_core.spec.effort import Effort
from shredder_core.spec.leaks import Curve, Reconstruction
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix

_FLOOR_LIMITS = TrainingLimits(batch_size=64, steps=600, min_steps=200, operations=2e11)
# If this share of the test rows have a public class that the attack split lacks, the floor pools its rarer classes.
_MANY_UNSEEN = 0.2
_MIN_ROWS_PER_FLOOR_CLASS = 20
_MUON_RATE = 0.02
_WEIGHT_DECAY = 0.01


def _floor_classes(attack_labels: np.ndarray, test_labels: np.ndarray) -> np.ndarray:
    """Return the public classes that the floor's decoder tells apart. It sees any other class as all zeros.

    Among many classes, test rows often have one that the decoder never met. What it draws for those would be arbitrary,
    and the floor too low, unless the attack split's rare classes teach it.
    """
    classes, counts = np.unique(attack_labels, return_counts=True)
    if np.isin(test_labels, classes, invert=True).mean() < _MANY_UNSEEN:
        return classes
    return classes[counts >= min(_MIN_ROWS_PER_FLOOR_CLASS, counts.max())]


class InputTarget(Target):
    """Grades the attacks on the input. An outcome's grades are the best one's samples, and its score on each row."""

    key = "input"

    def __init__(self, prepared: PreparedCut, effort: Effort, inversion: Inversion) -> None:
        super().__init__(prepared, effort)
        self.inversion = inversion
        self.grades_version = inversion.display_version
        self._sample_rows = sample_rows(prepared.splits.test)

    @abstractmethod
    def floor(self) -> Arrays:
        """Return each test row's score by an attacker that is sent nothing."""

    def grade(self, trained: list[Trained], view: TrafficView, seed: int, earlier: Outcome | None) -> Outcome:
        outcome = with_strongest(trained, earlier)
        best = max(trained, key=lambda decoder: decoder.validation_score)
        if earlier and outcome.network != best.architecture:
            return replace(outcome, grades=earlier.grades)
        reconstructions = self._reconstruct(best.network, view.traffic.test)
        samples = self.inversion.display(reconstructions[self._sample_rows], self._sample_rows)
        grades = add_prefix("scores", self.inversion.score_rows(reconstructions)) | {"samples": samples}
        return replace(outcome, grades=grades)

    def figures(self, defended: Outcome, clean: Outcome, floor_scores: Arrays) -> Reconstruction:
        """Return the report's section, given what `floor` returned."""
        inversion = self.inversion
        scores = select_prefix("scores", defended.grades)
        clean_scores = select_prefix("scores", clean.grades)
        measures = inversion.summarise(scores)
        measures |= {f"clean_{name}": value for name, value in inversion.summarise(clean_scores).items()}
        measures |= {f"floor_{name}": value for name, value in inversion.summarise(floor_scores).items()}
        main = inversion.main_measure
        had_public_inputs = inversion.uses_public_inputs and any(curve.network == RESIDUAL for curve in defended.curves)
        return Reconstruction(
            **measures,
            **inversion.details(scores, clean_scores),
            validation=defended.validation_score,
            decoder=defended.network,
            rows=inversion.scored_rows,
            ci95=mean_margin(scores[main]),
            gain_ci95=mean_margin(scores[main] - floor_scores[main]),
            clean_gain_ci95=mean_margin(clean_scores[main] - floor_scores[main]),
            recent_gain=recent_gain(defended.curves),
            attack_rows=len(self._prepared.splits.attack),
            curves=clean.curves if defended is clean else [*clean.curves, *defended.curves],
            public_photographs=inversion.public_sources if had_public_inputs else None,
        )

    def artefacts(self, defended: Outcome, clean: Outcome) -> Arrays:
        """Return the best decoders' weights and their samples, with and without the defence."""
        return {
            **add_prefix(f"clean_decoder.{clean.network}", clean.weights),
            **add_prefix("decoder", defended.weights),
            "sample.input": self.inversion.display_inputs(self._sample_rows),
            "sample.from_clean": clean.grades["samples"],
            "sample.from_sent": defended.grades["samples"],
        }

    def _reconstruct(self, decoder: AttackerNetwork, sent: Rows) -> LazyRows:
        """Return a decoder's reconstructions, which are computed as they are read."""
        return LazyRows(lambda batch: decoder(batch).cpu().nan_to_num(), sent, self._prepared.device)


class DecoderTarget(InputTarget, TrainedTarget):
    """Attacks the input with decoders that are trained on the traffic."""

    inversion: TrainedInversion
    residual_title = "residual decoder"
    first_round_limits = TrainingLimits(batch_size=64, steps=1500, min_steps=300, operations=5e11)
    second_round_limits = TrainingLimits(batch_size=64, steps=400, min_steps=120, operations=1.5e11)

    def __init__(self, prepared: PreparedCut, effort: Effort, inversion: TrainedInversion) -> None:
        super().__init__(prepared, effort, inversion)
        attack = prepared.splits.attack
        training_rows, validation_rows = np.split(np.arange(len(attack)), [validation_start(len(attack))])
        self._objective = Objective(
            inversion.targets(attack), training_rows, validation_rows, inversion.loss, inversion.validation_score
        )

    def candidates(self, view: TrafficView) -> dict[str, Candidate]:
        return {name: Candidate(name, self._objective) for name in self.inversion.architectures_for(view.shape)}

    def build(self, architecture: str, view: TrafficView) -> AttackerNetwork:
        return self.inversion.build(architecture, view.shape)

    def build_residual(self, sent_shape: tuple[int, ...], width: int) -> AttackerNetwork:
        return self.inversion.build_residual(sent_shape, width)

    def residual_training(self, seed: int) -> tuple[Objective, ResidualSetup]:
        setup = ResidualSetup(
            plan_decoder(self._prepared.scenario, self._prepared.cut, self._effort),
            _MUON_RATE,
            _WEIGHT_DECAY,
            augmentation_for(self._prepared, zoom=False),
            target_of=self.inversion.target_of,
            public_inputs=self.inversion.public_inputs(seed) if self.inversion.uses_public_inputs else None,
            own_sources=self.inversion.own_sources,
        )
        return self._objective, setup

    def floor(self) -> Arrays:
        """Train a dense decoder that is given only the public label, and return its score on each test row."""
        splits = self._prepared.splits
        classes = torch.as_tensor(_floor_classes(splits.attack.public, splits.test.public))

        def one_hot(labels: np.ndarray) -> Rows:
            return LazyRows(lambda batch: (batch[:, None] == classes).float(), labels.astype(np.int64), "cpu")

        with seeded(0, "floor decoder") as random:
            decoder = self.inversion.build("dense", (len(classes),))
            train_on_stored_traffic(
                decoder,
                one_hot(splits.attack.public),
                self._objective,
                Curve(network="dense", traffic="clean"),
                limits=_FLOOR_LIMITS,
                effort=self._effort,
                random=random,
                device=self._prepared.device,
            )
        return self.inversion.score_rows(self._reconstruct(decoder, one_hot(splits.test.public)))
