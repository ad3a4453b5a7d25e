"""A workload at one cut, with its clean activations computed once and cached on disk."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import nn

from shredder_core.data.splits import Split
from shredder_core.ml.batches import LazyRows, Rows, as_tensor, map_batches
from shredder_core.ml.defence import Defence, Problem, Site, TrainingData
from shredder_core.scenarios.workload import Workload, network_digest
from shredder_core.spec.scenario import Cut
from shredder_core.system.cache import cached_rows, concatenate_batches
from shredder_core.system.digest import digest


class PreparedCut:
    """A network's two halves on a device, with the scenario's data. Defences and the audit both start from this."""

    def __init__(self, workload: Workload, cut: Cut, device: torch.device) -> None:
        self.scenario = workload.scenario
        self.splits = workload.splits
        self.vocabulary = workload.vocabulary
        self.cut = cut
        self.device = device
        self.network = workload.network.at(cut)
        self._halves_digest = self._digest_halves()
        # Devices round differently, so no result of one kind of device stands in for another's.
        self._edge_key = digest(network_digest(self.network.edge, self.splits), device.type)
        self._network_key = digest(self._edge_key, self._halves_digest)
        self.network.edge.to(device)
        self.network.cloud.to(device)
        self.site = Site(self.network, cut, self.scenario, device)
        self.scoring = self.site.scoring
        self._mapped_rows: dict[str, np.ndarray] = {}

    @cached_property
    def key(self) -> str:
        """A digest of both halves, the data and the type of device, for use in the keys of cached results."""
        return digest(self._network_key, self.splits.key, self.scenario.input_range)

    def network_has_changed(self) -> bool:
        """Return whether something has changed the halves' layers or weights since they were cut."""
        return self._digest_halves() != self._halves_digest

    def example_inputs(self) -> torch.Tensor:
        """Return the first two training inputs, on the device. Stored runs depend on this choice."""
        return as_tensor(self.splits.train.inputs[:2], self.device)

    def activations(self, split: Split) -> np.ndarray:
        """Return the clean edge's output for a split."""
        key = digest(self._edge_key, split.inputs_key)
        return self._cached_outputs(key, self.network.edge, lambda: split.inputs, len(split))

    def scores(self, split: Split) -> np.ndarray:
        """Return the clean network's scores for a split."""
        key = digest(self._network_key, split.inputs_key)
        return self._cached_outputs(key, self.network.cloud, lambda: self.activations(split), len(split))

    def answers(self, split: Split) -> np.ndarray:
        """Return the clean network's answers for a split."""
        return self.scoring.answers_from(self.scores(split))

    def edge_outputs(self, defence: Defence, split: Split, max_rows: int | None = None) -> np.ndarray:
        """Return what a defence's edge hands to its mechanism, for a split or for its first `max_rows`."""
        if defence.edge is self.network.edge:
            return self.activations(split)[:max_rows]
        return concatenate_batches(map_batches(defence.edge, split.inputs[:max_rows], self.device))

    def lazy_edge_outputs(self, defence: Defence, split: Split) -> Rows:
        """Like `edge_outputs`, for rows that may never be read: a retrained edge runs only on those that are."""
        if defence.edge is self.network.edge:
            return self.activations(split)
        return LazyRows(defence.edge, split.inputs, self.device)

    @property
    def first_queried_row(self) -> int:
        """The attack split's rows from this one on may be used for querying the network."""
        return len(self.splits.attack) // 2

    def problem(self, seed: int = 0) -> Problem:
        """Return all that a defence is given to learn from."""
        train = self.training_data()
        unseen = self.splits.attack.inputs[self.first_queried_row :]
        return Problem(self.network, self.cut, self.scenario, self.device, train, seed, unseen_inputs=unseen)

    def training_data(self) -> TrainingData:
        """Return the training split with its activations, and the answers that a defence should preserve."""
        train = self.splits.train
        targets = train.truth
        # If the data lacks some of the network's classes, noise trained on its labels would spoil the answers for
        # those. The clean network's own probabilities cover every class.
        if train.targets is None and len(np.unique(train.public)) < len(self.scenario.public.classes):
            targets = concatenate_batches(map_batches(self.scoring.soft_targets, self.scores(train)))
        return TrainingData(train.inputs, self.activations(train), train.public, train.private, targets)

    def _digest_halves(self) -> str:
        return network_digest(nn.Sequential(self.network.edge, self.network.cloud), self.splits)

    def _cached_outputs(self, key: str, half: nn.Module, inputs: Callable[[], np.ndarray], rows: int) -> np.ndarray:
        """Return a half's outputs from the cache. `inputs` is called only if they must be computed."""
        if key not in self._mapped_rows:
            self._mapped_rows[key] = cached_rows(key, rows, lambda: map_batches(half, inputs(), self.device))
        return self._mapped_rows[key]
