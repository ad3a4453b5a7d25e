"""Training a plug-in attack, and grading it by the same measures as the built-in attackers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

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
from shredder_core.spec.report import AttackResult
from shredder_core.spec.request import ENGINE
from shredder_core.spec.scenario import UNLABELLED
from shredder_core.system.arrays import Arrays
from shredder_core.system.cache import cached_arrays, concatenate_batches
from shredder_core.system.digest import digest


class _Grader(ABC):
    """All that depends on what an attack tries to get."""

    measure: Literal["accuracy", "ssim", "words"]
    rows: np.ndarray
    """The rows of the attack split that have a target."""
    targets: np.ndarray
    classes: int | None = None
    guess_shape: tuple[int, ...]

    @abstractmethod
    def floor(self) -> float: ...

    @abstractmethod
    def score(self, guesses: Rows) -> float:
        """Grade guesses at the whole test split."""

    @abstractmethod
    def examples(self, guesses: Tensor, rows: np.ndarray) -> np.ndarray:
        """Guesses at these test rows as a page shows them: pictures, or texts as rows of UTF-8 bytes."""

    def margin(self, score: float) -> float | None:
        return None


class _PrivateLabelGrader(_Grader):
    measure = "accuracy"

    def __init__(self, prepared: PreparedCut) -> None:
        attack, label = Baseline(prepared).attribute, prepared.scenario.private
        known, secret = prepared.splits.attack.private, prepared.splits.test.private
        assert attack is not None and label is not None and known is not None and secret is not None
        self._attack, self._names, self._test_rows = attack, label.classes, np.flatnonzero(secret != UNLABELLED)
        self.rows = np.flatnonzero(known != UNLABELLED)
        self.targets, self.classes = known[self.rows].astype(np.int64), len(label.classes)
        self.guess_shape = (self.classes,)

    def floor(self) -> float:
        return self._attack.floor()

    def score(self, guesses: Rows) -> float:
        return self._attack.accuracy(map_all(lambda scores: scores, guesses)[self._test_rows])

    def examples(self, guesses: Tensor, rows: np.ndarray) -> np.ndarray:
        names = [self._names[label].encode() for label in guesses.argmax(1).tolist()]
        return np.array([list(name.ljust(max(map(len, names)))) for name in names], dtype=np.uint8)

    def margin(self, score: float) -> float:
        return wilson_margin(score, len(self._test_rows))


class _InputGrader(_Grader):
    def __init__(self, prepared: PreparedCut) -> None:
        inversion = Baseline(prepared).inversion
        assert inversion is not None
        self._inversion, self.measure = inversion, inversion.measures[0]  # type: ignore[assignment]
        self.rows = np.arange(len(prepared.splits.attack))
        self.targets = concatenate_batches(map_batches(lambda batch: batch, inversion.truth(prepared.splits.attack)))
        self.guess_shape = self.targets.shape[1:]

    def floor(self) -> float:
        return float(self._inversion.grade(self._inversion.floor())[0])

    def score(self, guesses: Rows) -> float:
        return float(self._inversion.grade(LazyRows(self._inversion.bounded, guesses, "cpu"))[0])

    def examples(self, guesses: Tensor, rows: np.ndarray) -> np.ndarray:
        return self._inversion.shown(guesses, rows)


_GRADERS: dict[str, Callable[[PreparedCut], _Grader]] = {"private label": _PrivateLabelGrader, "input": _InputGrader}


def run_plugin_attack(
    attack: Attack,
    pending: AttackResult,
    prepared: PreparedCut,
    defence: Defence,
    seed: int,
    on_progress: Callable[[str, float], None],
) -> tuple[AttackResult, Arrays]:
    """Fill in `pending`, and return it with the attack's guesses at the sample inputs."""
    grader = _GRADERS[attack.target](prepared)
    on_progress(f"{attack.title}: attacking the undefended activation", 0.05)
    origin = ATTACKS.origin(attack.name)
    undefended = prepared.site.defended_by(Unchanged())
    clean = cached_arrays(
        digest(ENGINE, prepared.key, "plug-in attack", attack.name, origin and origin.revision),
        lambda: _train_and_grade(attack, grader, prepared, undefended, seed=0),
    )
    on_progress(f"{attack.title}: attacking what is sent", 0.5)
    defended = _train_and_grade(attack, grader, prepared, defence, seed)
    score = defended["score"].item()
    figures = {
        "measure": grader.measure,
        "defended": score,
        "clean": clean["score"].item(),
        "floor": grader.floor(),
        "ci95": grader.margin(score),
    }
    examples = {"sample.from_clean": clean["examples"], "sample.from_sent": defended["examples"]}
    return pending.model_copy(update=figures), examples


def _train_and_grade(attack: Attack, grader: _Grader, prepared: PreparedCut, defence: Defence, seed: int) -> Arrays:
    traffic = intercept(prepared, defence, seed, draws=1)
    with seeded(seed, f"{attack.name} attack") as random:
        problem = AttackProblem(
            sent=torch.as_tensor(take_rows(traffic.attack, grader.rows)),
            targets=torch.as_tensor(take_rows(grader.targets, np.arange(len(grader.rows)))),
            classes=grader.classes,
            inputs=torch.as_tensor(take_rows(prepared.splits.attack.inputs, grader.rows)),
            defence=defence,
            scenario=prepared.scenario,
            device=prepared.device,
            random=random,
        )
        guesses = LazyRows(_checked(attack.implementation().train(problem), grader.guess_shape), traffic.test, "cpu")
        shown = sample_rows(prepared.splits.test)
        return {"score": np.array([grader.score(guesses)]), "examples": grader.examples(guesses[shown], shown)}


def _checked(predictor: Predictor, shape: tuple[int, ...]) -> Predictor:
    """Refuse guesses that cannot be graded. They would score badly, and so make the defence look good."""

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
