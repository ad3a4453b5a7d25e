"""The audit of the undefended activation, which every run at a cut is measured against. It is cached."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from shredder_core.audit import classifiers, information
from shredder_core.audit.attribute import AttributeAttack, AttributeAttacker, best_of
from shredder_core.audit.information import Inputs
from shredder_core.audit.learner import Learner
from shredder_core.audit.reconstruction import Inversion, PictureAttack
from shredder_core.audit.words import WordAttack
from shredder_core.ml.batches import LazyRows, Rows
from shredder_core.ml.randomness import seeded
from shredder_core.ml.statistics import root_mean_square
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows
from shredder_core.spec.request import ENGINE
from shredder_core.system.arrays import add_prefix, select_prefix
from shredder_core.system.cache import cached_arrays, cached_rows
from shredder_core.system.digest import digest

Arrays = dict[str, np.ndarray]
_SEED = 0
CLEAN_SEED = 1
"""Seeds the last training of the undefended decoder."""
# So many rows say what the cloud half is used to receiving.
EXPECTED_ROWS = 2000


class Baseline:
    """Each part is computed, or read from the cache, when it is first asked for."""

    def __init__(self, prepared: PreparedCut) -> None:
        self._prepared, scenario = prepared, prepared.scenario
        self.attribute = AttributeAttack(prepared) if scenario.private else None
        self.inversion: Inversion | None = None
        if scenario.kind != "values":
            self.inversion = (
                PictureAttack(prepared) if scenario.kind == "picture" else WordAttack(prepared, prepared.vocabulary)
            )

    @cached_property
    def inputs(self) -> Rows:
        """The test inputs as numbers whose distances mean something: for text, which words it holds."""
        test = self._prepared.splits.test
        return self.inversion.truth(test) if isinstance(self.inversion, WordAttack) else test.inputs

    @cached_property
    def attack(self) -> np.ndarray:
        return self._prepared.activations(self._prepared.splits.attack)

    @cached_property
    def test(self) -> np.ndarray:
        return self._prepared.activations(self._prepared.splits.test)

    @cached_property
    def private(self) -> Arrays:
        """`accuracy` and `bits` of the best guesser on clean activations, and every guesser's weights."""
        return self._cached("private", self._attack_the_label)

    @cached_property
    def guessers(self) -> dict[str, AttributeAttacker]:
        assert self.attribute is not None
        found = {}
        for network in classifiers.kinds(self._prepared.cut.shape):
            with seeded(_SEED, "replaced weights"):
                learner = self.attribute.build(network, self._prepared.network.cloud, self.attack[:2])
            learner.load(select_prefix(network, self.private))
            validation = float(self.private[f"validation {network}"][0])
            found[network] = AttributeAttacker(network, learner.to(self._prepared.device), validation)
        return found

    @property
    def frozen(self) -> Learner:
        """The papers' attacker: a private head like the cloud half, trained on clean activations."""
        return self.guessers["cloud-shaped"].learner

    @cached_property
    def reconstruction(self) -> Arrays:
        """The `floor` and `clean` measures, `samples`, every decoder's weights, and the `best` one's."""
        return self._cached("reconstruction", self._attack_the_input)

    @cached_property
    def decoders(self) -> dict[str, Learner]:
        assert self.inversion is not None
        found = {}
        for kind in self.inversion.kinds(self._prepared.cut.shape):
            with seeded(_SEED, "replaced weights"):
                found[kind] = self.inversion.build(kind, self._prepared.cut.shape).to(self._prepared.device)
            found[kind].load(select_prefix(kind, self.reconstruction))
        return found

    @cached_property
    def information(self) -> Arrays:
        """The features chosen of `x` and `z`, the `rms` of the latter, and the estimates' `figures`."""
        return self._cached("information", self._estimate)

    def measured_inputs(self, chosen: np.ndarray) -> Inputs:
        """These features of the test inputs, with their distances from the cache."""
        x = information.features(self.inputs, chosen)
        key = digest("products", self._prepared.splits.test.inputs_key, chosen.tobytes(), x.shape)
        return Inputs(x, cached_rows(key, len(x), lambda: information.products(x)))

    def _cached(self, part: str, compute: Callable[[], Arrays]) -> Arrays:
        return cached_arrays(digest(ENGINE, self._prepared.key, part), compute)

    def _attack_the_label(self) -> Arrays:
        assert self.attribute is not None
        guessers = self.attribute.train(self.attack, self._prepared.network.cloud, self.attack[:EXPECTED_ROWS], _SEED)
        best = best_of(guessers).learner
        scores = self.attribute.test_scores(best, self.test)
        arrays = {
            "accuracy": np.array([self.attribute.accuracy(scores)]),
            "bits": np.array([self.attribute.bits(self.attribute.validation_scores(best, self.attack), scores)]),
        }
        for network, guesser in guessers.items():
            arrays |= add_prefix(network, guesser.learner.arrays())
            arrays[f"validation {network}"] = np.array([guesser.validation])
        return arrays

    def _attack_the_input(self) -> Arrays:
        assert self.inversion is not None
        trained = self.inversion.train(self.attack, _SEED)
        # A run's decoder trains on from these, so the clean one must too, or noise would seem to help.
        chosen, best = next(iter(self.inversion.train(self.attack, CLEAN_SEED, trained).items()))
        shown = sample_rows(self._prepared.splits.test)
        guesses = LazyRows(lambda sent: best(sent).cpu(), self.test, self._prepared.device)
        arrays = {
            "floor": self.inversion.grade(self.inversion.floor()),
            "clean": self.inversion.grade(guesses),
            "samples": self.inversion.shown(guesses[shown], shown),
        }
        for kind, learner in trained.items():
            arrays |= add_prefix(kind, learner.arrays())
        return arrays | add_prefix(f"best.{chosen}", best.arrays())

    def _estimate(self) -> Arrays:
        inputs = self.inputs
        chosen = {
            "x": information.choose_features(inputs, picture=self._prepared.scenario.kind == "picture"),
            "z": information.choose_features(self.test),
        }
        x, z = self.measured_inputs(chosen["x"]), information.features(self.test, chosen["z"])
        return chosen | {"figures": information.clean_figures(x, z), "rms": np.array([root_mean_square(z)])}
