"""Finding the most accurate network that the device can run alone, for a number of operations.

Candidates learn from the training split and compete on the hold-out split. Only the winner meets the test split.
"""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch

from shredder_core.audit.device_only.candidate import Candidate, DeviceProblem
from shredder_core.audit.device_only.candidates import ready_candidates, untrained_candidates
from shredder_core.audit.device_only.training import train
from shredder_core.ml.batches import map_all
from shredder_core.ml.mixed_precision import has_fast_bfloat16
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.workload import Workload, network_digest
from shredder_core.spec.device_plan import allowed_operations, plan_device, whole_operations
from shredder_core.spec.effort import Effort
from shredder_core.spec.request import ENGINE
from shredder_core.system.arrays import Arrays
from shredder_core.system.cache import cached_arrays, has_arrays
from shredder_core.system.digest import digest

_FINALISTS = 2
# A candidate is judged on as many hold-out rows as cost this share of the plan, and on no fewer than the minimum.
_HOLDOUT_SHARE = 0.05
_MIN_HOLDOUT_ROWS = 200
# Unless the search is thorough, nothing is trained if a candidate is already this near to the whole network.
_NEGLIGIBLE_LOSS = 0.0025


class DeviceOnly(NamedTuple):
    """The best network that a search found."""

    description: str
    operations: int
    answers: np.ndarray
    """Its answer to each test input."""
    classes: int | None = None
    """How many classes it tells apart, if the training split has fewer than the scenario does."""


class DeviceSearch:
    """Searches for one scenario at one effort. Results are cached on disk, for every cut, defence and seed."""

    def __init__(self, workload: Workload, prepared: PreparedCut, effort: Effort) -> None:
        self._workload = workload
        self._prepared = prepared
        self._effort = effort

    def is_known(self, cost: int) -> bool:
        """Say whether `best` would have nothing to do."""
        return cost >= whole_operations(self._workload.scenario) or has_arrays(self._key(cost))

    def best(self, cost: int, on_progress: Callable[[float], None] = lambda done: None) -> DeviceOnly:
        """Return the best network that is found among those of at most `cost` operations for one input."""
        workload = self._workload
        scenario = workload.scenario
        if cost >= whole_operations(scenario):
            answers = self._prepared.answers(workload.splits.test)
            return DeviceOnly("the whole network", whole_operations(scenario), answers)
        plan = plan_device(scenario, self._effort)
        problem = DeviceProblem(workload, allowed_operations(scenario, cost), plan, self._prepared.device)
        arrays = cached_arrays(self._key(cost), lambda: self._search(problem, on_progress))
        class_count = len(problem.classes)
        return DeviceOnly(
            description=arrays["description"].tobytes().decode(),
            operations=arrays["operations"].item(),
            answers=arrays["answers"],
            classes=class_count if class_count < len(scenario.output_names) else None,
        )

    def _key(self, cost: int) -> str:
        scenario = self._workload.scenario
        device = self._prepared.device
        training = (self._effort, repr(plan_device(scenario, self._effort)), device.type, has_fast_bfloat16(device))
        return digest(ENGINE, "device only", self._workload_key, allowed_operations(scenario, cost), training)

    @cached_property
    def _workload_key(self) -> str:
        workload = self._workload
        network = network_digest(workload.network.whole, workload.splits)
        return digest(network, workload.splits.key, workload.scenario.kind)

    def _search(self, problem: DeviceProblem, on_progress: Callable[[float], None]) -> Arrays:
        contest = _Contest(problem)
        with seeded(0, "device only") as random:
            ready = list(ready_candidates(problem))
            for candidate in ready:
                contest.enter(candidate)
            if self._effort == "thorough" or not self._matches_whole_network(contest):
                candidates = chain(ready, untrained_candidates(problem))
                trainable = (candidate for candidate in candidates if candidate.trainable is not None)
                _race(trainable, problem, contest, random, on_progress)
        winner = contest.winner
        assert winner is not None
        return {
            "description": np.frombuffer(winner.description.encode(), np.uint8),
            "operations": np.array([winner.operations]),
            "answers": _answers(winner, problem, self._workload.splits.test.inputs),
        }

    def _matches_whole_network(self, contest: "_Contest") -> bool:
        rows = len(contest.labels)
        if rows < _MIN_HOLDOUT_ROWS:
            return False
        clean = self._prepared.answers(self._workload.splits.holdout)[:rows]
        return bool(contest.accuracy >= self._prepared.scoring.utility(clean, contest.labels).mean() - _NEGLIGIBLE_LOSS)


class _Contest:
    """Keeps the candidate that has been the most accurate on the hold-out split. The earlier one wins a tie."""

    def __init__(self, problem: DeviceProblem) -> None:
        self._problem = problem
        holdout = problem.workload.splits.holdout
        rows = max(_MIN_HOLDOUT_ROWS, int(_HOLDOUT_SHARE * problem.plan.operations / (problem.allowed + 1)))
        self._inputs = holdout.inputs[:rows]
        self.labels = holdout.truth[:rows]
        self.winner: Candidate | None = None
        self.accuracy = -math.inf

    def enter(self, candidate: Candidate, examples: int = 0) -> float:
        """Return a candidate's accuracy, after it has been trained on so many examples."""
        accuracy = float(
            self._problem.scoring.utility(_answers(candidate, self._problem, self._inputs), self.labels).mean()
        )
        if accuracy > self.accuracy:
            self.accuracy = accuracy
            training = f", trained on {examples:,} examples" if examples else ""
            # The candidate may be trained further, and get worse.
            trainable = copy.deepcopy(candidate.trainable)
            self.winner = replace(candidate, description=candidate.description + training, trainable=trainable)
        return accuracy


def _race(
    candidates: Iterator[Candidate],
    problem: DeviceProblem,
    contest: _Contest,
    random: torch.Generator,
    on_progress: Callable[[float], None],
) -> None:
    """Give each candidate a short trial and the best two a longer one. Those that are left share the rest of the work.

    One short trial would not do, since it favours a candidate that starts well over one that ends well. A plan with no
    trials trains only the first candidate.
    """
    trials = problem.plan.trials
    field = list(candidates if trials else islice(candidates, 1))
    examples: Counter[Candidate] = Counter()
    spent = 0.0

    def train_and_judge(candidate: Candidate, share: float) -> float:
        nonlocal spent
        seen = train(candidate, problem, share, random, lambda done: on_progress(spent + share * done))
        spent += share
        examples[candidate] += seen
        # One that is too costly to train has been entered as it is.
        return contest.enter(candidate, examples[candidate]) if seen else -math.inf

    for share, places in zip(trials, (_FINALISTS, 1), strict=False):
        if len(field) > places:
            accuracies = {candidate: train_and_judge(candidate, share) for candidate in field}
            ranked = sorted(field, key=accuracies.__getitem__, reverse=True)
            field = finalists(ranked) if len(trials) == 1 else ranked[:places]
    rest = 1 - spent
    for candidate in field:
        train_and_judge(candidate, rest / len(field))


def finalists(ranked: list[Candidate]) -> list[Candidate]:
    """Choose two candidates, best first, to train in full.

    One is a wholly new network if there is any, since those trail after a short trial and often lead in the end.
    """
    leader, *others = ranked
    new_networks = [candidate for candidate in ranked if not (candidate.is_pretrained or candidate.frozen_operations)]
    return [leader, new_networks[0] if new_networks and new_networks[0] is not leader else others[0]]


def _answers(candidate: Candidate, problem: DeviceProblem, inputs: np.ndarray) -> np.ndarray:
    # A user's network may begin with an in-place operation, which must not reach the data.
    answers = map_all(lambda batch: problem.scoring.answers(candidate(batch.clone())), inputs, problem.device).numpy()
    return problem.classes[answers] if answers.ndim == 1 else answers
