"""The whole audit of one defence. Every figure comes from sampled noise on the test split."""

from functools import cached_property

import numpy as np
from torch import nn

from shredder_core.audit import geometry, information, samples, traffic, utility
from shredder_core.audit.attribute import AttributeAttacker, best_of
from shredder_core.audit.baseline import CLEAN_SEED, EXPECTED_ROWS, Arrays, Baseline
from shredder_core.audit.ceiling import fano_ceiling
from shredder_core.audit.fairness import gaps
from shredder_core.audit.traffic import Traffic
from shredder_core.ml.batches import LazyRows, as_tensor, map_all, map_batches
from shredder_core.ml.defence import Defence
from shredder_core.ml.distances import as_points, distance_correlation
from shredder_core.ml.mechanism import Undo
from shredder_core.ml.randomness import seeded_generator
from shredder_core.ml.statistics import wilson_margin
from shredder_core.networks.training import accuracy
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows
from shredder_core.spec.report import (
    Accuracy,
    Attacker,
    Bound,
    Fairness,
    Geometry,
    Information,
    Private,
    Reconstruction,
)
from shredder_core.system.arrays import add_prefix, select_prefix
from shredder_core.system.cache import concatenate_batches


class Auditor:
    def __init__(
        self, prepared: PreparedCut, baseline: Baseline, defence: Defence, seed: int, *, draws: int | None = None
    ) -> None:
        self._prepared, self._baseline, self._defence, self._seed = prepared, baseline, defence, seed
        self._device, self._samples = prepared.device, sample_rows(prepared.splits.test)
        self.traffic = traffic.intercept(prepared, defence, seed, draws=draws)
        self.kept: Arrays = {}
        """What the run keeps: samples, and the best attacker and decoder with and without the defence."""

    def accuracy(self, edge_only_baseline: nn.Module | None = None) -> Accuracy:
        test = self._prepared.splits.test
        figures = utility.compare(
            self._clean_answers, self._answers, test.public, self._prepared.scenario.public.classes
        )
        figures.edge_only = (
            accuracy(edge_only_baseline, self._baseline.test, test.public, self._device) if edge_only_baseline else None
        )
        return figures

    def fairness(self) -> Fairness:
        test = self._prepared.splits.test
        if test.private is None:
            return Fairness()
        before, after = (
            gaps(answers, test.public, test.private) for answers in (self._clean_answers[None], self._answers)
        )
        return Fairness(
            clean_parity_gap=before[0], parity_gap=after[0], clean_opportunity_gap=before[1], opportunity_gap=after[1]
        )

    def geometry(self) -> Geometry:
        test = self._prepared.splits.test
        figures: dict[str, float] = {}
        count = geometry.rows_to_use(test.inputs, self._baseline.test, self.traffic.test)
        inputs = as_points(as_tensor(test.inputs[:count]))
        for prefix, rows in (("clean_", self._baseline.test), ("", self.traffic.test)):
            points = as_tensor(rows[:count]).flatten(1)
            distance, share = geometry.intra_class(points, test.public[:count])
            figures |= {f"{prefix}intra_class_distance": distance, f"{prefix}intra_class_share": share}
            figures[f"{prefix}distance_correlation"] = float(distance_correlation(inputs, points))
        self.kept |= {
            "layout.points": geometry.for_plotting(self.traffic.test[:count]),
            "layout.public": test.public[:count],
        }
        self.kept |= {} if test.private is None else {"layout.private": test.private[:count]}
        return Geometry(**figures)

    def noise(self) -> tuple[float | None, float | None]:
        """1/SNR, and the share of the noise that is fresh."""
        clean, sent = (as_tensor(rows[self._samples]) for rows in (self._baseline.test, self.traffic.test))
        self.kept |= {"sample.clean": samples.tiles(clean), "sample.sent": samples.tiles(sent)}
        if not self._defence.same_representation:
            return None, None
        self.kept["sample.noise"] = samples.tiles(sent - clean)
        fresh = traffic.fresh_share(
            self._defence.mechanism, self._baseline.test, seeded_generator(self._seed, "fresh"), self._device
        )
        return traffic.inverse_snr(self._baseline.test, self.traffic.test), fresh

    def private(self) -> Private:
        attack, baseline, defence = self._baseline.attribute, self._baseline, self._defence
        if attack is None:
            return Private()
        same = defence.same_representation
        expected = (baseline.attack if same else self.traffic.attack)[:EXPECTED_ROWS]

        def trained(seen: Traffic) -> tuple[AttributeAttacker, Traffic]:
            if self._undefended:
                return best_of(baseline.guessers), seen
            clean = baseline.guessers if same else None
            return best_of(attack.train(seen.attack, defence.cloud, expected, self._seed, clean)), seen

        attackers: dict[Attacker, tuple[AttributeAttacker, Traffic]] = {"retrained": trained(self.traffic)}
        if self._undo is not None:
            attackers["informed"] = trained(self._undone)
        if same:
            validation = attack.validation_accuracy(attack.validation_scores(baseline.frozen, self.traffic.attack))
            attackers["frozen"] = AttributeAttacker("cloud-shaped", baseline.frozen, validation), self.traffic
        scores = {name: attack.test_scores(guesser.learner, seen.test) for name, (guesser, seen) in attackers.items()}
        name = max(attackers, key=lambda name: attackers[name][0].validation)
        best, seen = attackers[name]
        plain = best_of(baseline.guessers)
        self.kept |= add_prefix("attacker", best.learner.arrays())
        self.kept |= add_prefix(f"clean_attacker.{plain.network}", plain.learner.arrays())
        accuracies = {name: attack.accuracy(values) for name, values in scores.items()}
        return Private(
            floor=attack.floor(),
            clean=baseline.private["accuracy"][0],
            frozen=accuracies.get("frozen"),
            retrained=accuracies["retrained"],
            informed=accuracies.get("informed"),
            best=accuracies[name],
            best_attacker=name,
            validation=best.validation,
            best_network=best.network,
            ci95=wilson_margin(accuracies[name], len(scores[name])),
            ceiling=self._bound and fano_ceiling(self._bound.bits, attack.commonest),
            member_identified=self._undo and self._undo.identified,
            clean_bits=baseline.private["bits"][0],
            bits=attack.bits(attack.validation_scores(best.learner, seen.attack), scores[name]),
        )

    def information(self) -> Information:
        clean = self._baseline.information
        if self._undefended:
            same, control = clean["figures"].T
            rows = min(information.ROWS, len(self.traffic.test))
            return information.summarise(same, control, same, same, rows)
        chosen = clean["z"] if self._defence.same_representation else information.choose_features(self.traffic.test)
        x = self._baseline.measured_inputs(clean["x"])
        sent = information.features(self.traffic.test, chosen)
        figures = information.measure(x, sent, float(clean["rms"][0]), clean["figures"])
        figures.bound, figures.upper_bound_bits = self._bound, self._bound.bits if self._bound else None
        return figures

    def reconstruction(self) -> Reconstruction:
        attack, baseline = self._baseline.inversion, self._baseline
        if attack is None:
            return Reconstruction()
        seen = self.traffic if self._undo is None else self._undone
        clean = baseline.decoders if self._defence.same_representation else None
        trained = attack.train(seen.attack, CLEAN_SEED if self._undefended else self._seed, clean)
        kind, best = next(iter(trained.items()))
        guesses = LazyRows(lambda sent: best(sent).cpu(), seen.test, self._device)
        self.kept |= add_prefix("clean_decoder", select_prefix("best", baseline.reconstruction))
        self.kept |= add_prefix("decoder", best.arrays()) | {
            "sample.input": attack.shown_inputs(self._samples),
            "sample.from_clean": baseline.reconstruction["samples"],
            "sample.from_sent": attack.shown(guesses[self._samples], self._samples),
        }
        grades = {
            "floor_": baseline.reconstruction["floor"],
            "clean_": baseline.reconstruction["clean"],
            "": attack.grade(guesses),
        }
        figures = {
            prefix + measure: value
            for prefix, values in grades.items()
            for measure, value in zip(attack.measures, values.tolist(), strict=True)
        }
        return Reconstruction(**figures, validation=best.validation_score, decoder=kind, rows=attack.rows)

    @cached_property
    def _clean_answers(self) -> np.ndarray:
        return self._prepared.scores(self._prepared.splits.test).argmax(1)

    @cached_property
    def _answers(self) -> np.ndarray:
        """[draws, n]. The first draw is the traffic that the attackers get."""
        defence = self._defence
        first = map_all(lambda sent: defence.cloud(sent).argmax(1), self.traffic.test, self._device).numpy()
        more = utility.affordable_draws(defence, self._prepared.cut, len(first)) - 1
        return np.vstack(
            [
                first,
                utility.answers(
                    defence, self._before_noise, seeded_generator(self._seed, "accuracy"), self._device, more
                ),
            ]
        )

    @cached_property
    def _bound(self) -> Bound | None:
        fitting = LazyRows(self._defence.edge, self._prepared.splits.train.inputs, self._device)
        own = self._defence.edge is self._prepared.network.edge
        rows = self._prepared.activations(self._prepared.splits.train) if own else fitting
        return self._defence.mechanism.bound(
            rows, self._before_noise, seeded_generator(self._seed, "bound"), self._device
        )

    @cached_property
    def _before_noise(self) -> np.ndarray:
        return self._prepared.through_edge(self._defence, self._prepared.splits.test)

    @cached_property
    def _undefended(self) -> bool:
        """Is the activation sent untouched? Then the baseline's attackers are this run's."""
        same = self._defence.same_representation and not self._defence.mechanism.random
        return same and traffic.inverse_snr(self._baseline.test, self.traffic.test) == 0

    @cached_property
    def _undo(self) -> Undo | None:
        own = self._prepared.through_edge(self._defence, self._prepared.splits.attack)
        return self._defence.mechanism.undo(own, seeded_generator(self._seed, "undoing"))

    @cached_property
    def _undone(self) -> Traffic:
        """The traffic as the informed attacker restores it."""
        assert self._undo is not None
        return Traffic(
            concatenate_batches(map_batches(self._undo, self.traffic.attack)),
            concatenate_batches(map_batches(self._undo, self.traffic.test)),
        )
