"""The real network as its customer meets it: it answers a limited number of queries, and shows nothing else."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from shredder_core.errors import ShredderError
from shredder_core.ml.batches import map_all
from shredder_core.ml.task import Scoring


class Provider:
    """Answers with probabilities, or with labels only. Answers are arrays, so no gradient can flow through them."""

    def __init__(
        self,
        network: Callable[[Tensor], Tensor],
        scoring: Scoring,
        device: torch.device,
        *,
        labels_only: bool,
        max_queries: int,
    ) -> None:
        to_answers = scoring.answers if labels_only else scoring.soft_targets
        self._answer: Callable[[Tensor], Tensor] = lambda inputs: to_answers(network(inputs))
        self._device = device
        self.max_queries = max_queries
        self.queries = 0
        """How many inputs it has answered."""

    def ask(self, inputs: Tensor) -> np.ndarray:
        """Return the answer to each input, in a form that the task's loss takes as its target."""
        if self.queries + len(inputs) > self.max_queries:
            raise ShredderError(f"The provider's limit on queries, {self.max_queries:,}, has been reached.")
        self.queries += len(inputs)
        return map_all(self._answer, inputs, self._device).numpy()
