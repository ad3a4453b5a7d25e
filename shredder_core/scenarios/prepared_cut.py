"""A workload at one cut, with its clean activations computed once and kept on disk."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import nn

from shredder_core.data.splits import Split
from shredder_core.ml.batches import map_batches
from shredder_core.ml.defence import Defence, Problem, Site, TrainingData
from shredder_core.ml.modules import module_key
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.scenario import Cut
from shredder_core.system.cache import cached_rows, concatenate_batches
from shredder_core.system.digest import digest


class PreparedCut:
    def __init__(self, workload: Workload, cut: Cut, device: torch.device) -> None:
        self.scenario, self.splits, self.cut, self.device = workload.scenario, workload.splits, cut, device
        self.vocabulary = workload.vocabulary
        self.network = workload.network.at(cut)
        self._edge_key, self._cloud_key = module_key(self.network.edge), module_key(self.network.cloud)
        self.network.edge.to(device)
        self.network.cloud.to(device)
        self.site = Site(self.network, cut, self.scenario, device)
        self._held: dict[str, np.ndarray] = {}

    @cached_property
    def key(self) -> str:
        """A digest of both halves and the data."""
        return digest(self._edge_key, self._cloud_key, self.splits.key, self.scenario.input_range)

    def activations(self, split: Split) -> np.ndarray:
        key = digest(self._edge_key, split.inputs_key)
        return self._cached(key, self.network.edge, lambda: split.inputs, len(split))

    def scores(self, split: Split) -> np.ndarray:
        """The clean network's output."""
        key = digest(self._edge_key, self._cloud_key, split.inputs_key)
        return self._cached(key, self.network.cloud, lambda: self.activations(split), len(split))

    def through_edge(self, defence: Defence, split: Split, most: int | None = None) -> np.ndarray:
        """What a defence's edge hands to its mechanism, for the first `most` rows."""
        if defence.edge is self.network.edge:
            return self.activations(split)[:most]
        return concatenate_batches(map_batches(defence.edge, split.inputs[:most], self.device))

    def problem(self, seed: int = 0) -> Problem:
        return Problem(self.network, self.cut, self.scenario, self.device, self.examples(), seed)

    def examples(self) -> TrainingData:
        train = self.splits.train
        targets = train.public
        # Given labels, noise would learn which classes are present, and spoil the answers for the others.
        if len(np.unique(train.public)) < len(self.scenario.public.classes):
            targets = concatenate_batches(map_batches(lambda scores: scores.softmax(1), self.scores(train)))
        return TrainingData(train.inputs, self.activations(train), train.public, train.private, targets)

    def _cached(self, key: str, half: nn.Module, rows: Callable[[], np.ndarray], count: int) -> np.ndarray:
        if key not in self._held:
            self._held[key] = cached_rows(key, count, lambda: map_batches(half, rows(), self.device))
        return self._held[key]
