"""Training a plug-in attack, and scoring it by the same measures as the built-in attackers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from shredder_core.audit.baseline import Baseline
from shredder_core.audit.traffic import intercept
from shredder_core.data.splits import take_rows
from shredder_core.errors import ShredderError
from shredder_core.ml.attack import AttackProblem, Predictor
from shredder_core.ml.batches import LazyRows, Rows, map_all, map_batches
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Unchanged
from shredder_core.ml.randomness import seeded
from shredder_core.ml.statistics import wilson_margin
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows
from shredder_core.spec.attacks import ATTACKS, Attack
from shredder_core.spec.measures import MeasureName
from shredder_core.spec.report import AttackResult, AttackTarget
from shredder_core.spec.request import ENGINE
from shredder_core.system.arrays import Arrays
from shredder_core.system.cache import cached_arrays, concatenate_batches
from shredder_core.system.digest import digest


class AttackOutcome(NamedTuple):
    """A finished plug-in attack."""

    result: AttackResult
    artefacts: Arrays
    """Its guesses at the sample inputs, with and without the defence."""


class _Scorer(ABC):
    """All that depends on what an attack tries to get."""

    measure: Literal["accuracy"] | MeasureName
    rows: np.ndarray
    """The rows of the attack split that have a target."""
    targets: np.ndarray
    classes: int | None = None
    guess_shape: tuple[int, ...]

    @abstractmethod
    def floor(self) -> float:
        """Return the score that the public label alone allows."""

    @abstractmethod
    def score(self, guesses: Rows) -> float:
        """Score guesses at the whole test split."""

    @abstractmethod
    def display(self, guesses: Tensor, rows: np.ndarray) -> np.ndarray:
        """Turn guesses at these test rows into what a page shows: pictures, or texts as rows of UTF-8 bytes."""

    def margin(self, score: float) -> float | None:
        """Return the score's margin of error, if the measure has one."""
        return None


class _PrivateLabelScorer(_Scorer):
    """Scores an attack on the private label by its accuracy."""

    measure = "accuracy"

    def __init__(self, prepared: PreparedCut, baseline: Baseline) -> None:
        assert prepared.scenario.private is not None
        self._label = baseline.labels[0].label
        self._class_names = prepared.scenario.private.classes
        self.rows = self._label.attack.rows
        self.targets = self._label.attack.private.astype(np.int64)
        self.classes = len(self._class_names)
        self.guess_shape = (self.classes,)

    def floor(self) -> float:
        return self._label.floor()

    def score(self, guesses: Rows) -> float:
        return self._label.test.accuracy(map_all(lambda scores: scores, guesses)[self._label.test.rows])

    def display(self, guesses: Tensor, rows: np.ndarray) -> np.ndarray:
        names = [self._class_names[label].encode() for label in guesses.argmax(1).tolist()]
        width = max(map(len, names))
        return np.array([list(name.ljust(width)) for name in names], dtype=np.uint8)

    def margin(self, score: float) -> float:
        return wilson_margin(score, len(self._label.test))


class _InputScorer(_Scorer):
    """Scores an attack on the input by the main measure of the built-in inversion."""

    def __init__(self, prepared: PreparedCut, baseline: Baseline) -> None:
        self._baseline = baseline
        self._inversion = inversion = baseline.input.inversion
        self.measure = inversion.main_measure
        self.rows = np.arange(len(prepared.splits.attack))
        self.targets = concatenate_batches(map_batches(lambda batch: batch, inversion.targets(prepared.splits.attack)))
        self.guess_shape = self.targets.shape[1:]

    def floor(self) -> float:
        return float(self._baseline.floor_scores()[self.measure].mean())

    def score(self, guesses: Rows) -> float:
        return float(self._inversion.score_rows(LazyRows(self._inversion.clip, guesses, "cpu"))[self.measure].mean())

    def display(self, guesses: Tensor, rows: np.ndarray) -> np.ndarray:
        return self._inversion.display(guesses, rows)


_SCORERS: dict[AttackTarget, Callable[[PreparedCut, Baseline], _Scorer]] = {
    "private label": _PrivateLabelScorer,
    "input": _InputScorer,
}


def run_plugin_attack(
    attack: Attack,
    pending: AttackResult,
    prepared: PreparedCut,
    baseline: Baseline,
    defence: Defence,
    seed: int,
    on_progress: Callable[[str, float], None],
) -> AttackOutcome:
    """Run an attack with and without the defence. The result is a copy of `pending` with its figures filled in."""
    scorer = _SCORERS[attack.target](prepared, baseline)
    on_progress(f"{attack.title}: attacking the undefended activation", 0.05)
    origin = ATTACKS.origin(attack.name)
    undefended = prepared.site.defended_by(Unchanged())
    clean = cached_arrays(
        digest(ENGINE, prepared.key, "plug-in attack", attack.name, origin.revision if origin else None),
        lambda: _train_and_score(attack, scorer, prepared, undefended, seed=0),
    )
    on_progress(f"{attack.title}: attacking what is sent", 0.5)
    defended = _train_and_score(attack, scorer, prepared, defence, seed)
    score = defended["score"].item()
    figures = {
        "measure": scorer.measure,
        "defended": score,
        "clean": clean["score"].item(),
        "floor": scorer.floor(),
        "ci95": scorer.margin(score),
    }
    artefacts = {"sample.from_clean": clean["examples"], "sample.from_sent": defended["examples"]}
    return AttackOutcome(pending.model_copy(update=figures), artefacts)


def _train_and_score(attack: Attack, scorer: _Scorer, prepared: PreparedCut, defence: Defence, seed: int) -> Arrays:
    """Return the attack's `score` and `examples` against one defence, as arrays that the cache can hold."""
    traffic = intercept(prepared, defence, seed, draws=1)
    with seeded(seed, f"{attack.name} attack") as random:
        # `take_rows` copies, so an attack that writes to its data changes nothing of ours.
        problem = AttackProblem(
            sent=torch.as_tensor(take_rows(traffic.attack, scorer.rows)),
            targets=torch.as_tensor(take_rows(scorer.targets, np.arange(len(scorer.rows)))),
            classes=scorer.classes,
            inputs=torch.as_tensor(take_rows(prepared.splits.attack.inputs, scorer.rows)),
            defence=defence,
            scenario=prepared.scenario,
            device=prepared.device,
            random=random,
        )
        predictor = _checked(attack.implementation().train(problem), scorer.guess_shape)
        guesses = LazyRows(predictor, traffic.test, "cpu")
        rows = sample_rows(prepared.splits.test)
        return {"score": np.array([scorer.score(guesses)]), "examples": scorer.display(guesses[rows], rows)}


def _checked(predictor: Predictor, shape: tuple[int, ...]) -> Predictor:
    """Refuse guesses that cannot be scored. They would score badly, and so make the defence look good."""

    def predict(sent: Tensor) -> Tensor:
        guesses = torch.as_tensor(predictor(sent.clone())).detach().cpu().float()
        if guesses.shape != (len(sent), *shape):
            raise ShredderError(
                f"It gave guesses of shape {list(guesses.shape)}, where {[len(sent), *shape]} is needed."
            )
        if guesses.isnan().any():
            raise ShredderError("Its guesses hold NaN.")
        return guesses

    return predict
