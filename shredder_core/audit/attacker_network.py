"""An attacker's network: layers that are fitted to the traffic, followed by layers that are trained."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from shredder_core.ml.batches import LazyRows, Rows, map_batches
from shredder_core.ml.layers import MAX_DENSE_INPUTS, FittedLayer, RestoreMoments
from shredder_core.ml.modules import load_arrays, state_arrays
from shredder_core.system.arrays import Arrays
from shredder_core.system.cache import concatenate_batches


class AttackerNetwork(nn.Module):
    """A `front` of preprocessing layers that are fitted to the data, followed by a `body` that is trained.

    `operations` is the cost of the body's forward pass on one row, by which the first pass plans its training.
    """

    def __init__(
        self, front: Sequence[nn.Module], body: nn.Module, operations: float = 0, *, learning_rate: float = 5e-3
    ) -> None:
        super().__init__()
        self.front = nn.Sequential(*front)
        self.body = body
        self.operations = operations
        self.learning_rate = learning_rate

    def forward(self, sent: Tensor) -> Tensor:
        return self.body(self.front(sent))

    def fit_front(self, rows: Rows, device: torch.device) -> Rows:
        """Fit the front to `rows`, layer by layer, and return its output for them."""
        for layer in self.front.to(device):
            if isinstance(layer, FittedLayer):
                layer.fit(rows)
            rows = LazyRows(layer, rows, device)
            # Narrow rows are computed once and kept. Wide ones are computed again whenever they are read.
            if math.prod(rows.shape[1:]) <= MAX_DENSE_INPUTS:
                rows = concatenate_batches(map_batches(lambda batch: batch, rows))
        return rows

    def arrays(self) -> Arrays:
        """Return a copy of all that was fitted or trained. Frozen layers copied from the cloud half are left out."""
        return {name: array.copy() for name, array in state_arrays(self._stored_layers()).items()}

    def load(self, arrays: Arrays) -> None:
        """Load what `arrays` returned, and switch to evaluation mode."""
        load_arrays(self._stored_layers(), arrays)
        self.eval()

    def _stored_layers(self) -> nn.Module:
        fitted = [layer for layer in self.front if isinstance(layer, FittedLayer | RestoreMoments)]
        return nn.ModuleList([*fitted, self.body])
