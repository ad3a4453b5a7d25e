"""Inversion of pictures."""

import math

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from shredder_core.audit import decoders, similarity
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.reconstruction import Inversion, Measures
from shredder_core.data.splits import Split
from shredder_core.ml.batches import LazyRows, Rows, as_tensor, batch_slices
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import to_unit_range
from shredder_core.system.pictures import thumbnails

# As many pictures are scored as hold this many values, but never fewer than the minimum.
_SCORED_VALUES = 1 << 21
_MIN_SCORED_PICTURES = 100
_SQUARED_ERROR_WEIGHT = 10


class PictureInversion(Inversion):
    """Reconstructs pictures, and scores them by SSIM, PSNR and mean absolute error."""

    measures = ("ssim", "psnr", "l1", "ssim_p95")
    main_measure = "ssim"

    def __init__(self, prepared: PreparedCut) -> None:
        self._picture_shape = prepared.scenario.input_shape
        affordable_rows = max(_MIN_SCORED_PICTURES, _SCORED_VALUES // math.prod(self._picture_shape))
        super().__init__(prepared, scored_rows=min(len(prepared.splits.test), affordable_rows))

    def targets(self, split: Split) -> Rows:
        input_range = self._prepared.scenario.input_range
        return LazyRows(lambda batch: to_unit_range(batch, input_range), split.inputs, "cpu")

    def architectures_for(self, sent_shape: tuple[int, ...]) -> list[str]:
        return decoders.architectures_for(sent_shape, self._picture_shape)

    def build(self, architecture: str, sent_shape: tuple[int, ...]) -> AttackerNetwork:
        return decoders.BUILDERS[architecture](sent_shape, self._picture_shape)

    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        squared_error = _SQUARED_ERROR_WEIGHT * F.mse_loss(reconstructions, targets)
        ssim = similarity.differentiable_ssim(reconstructions, targets, strided=True).mean()
        return squared_error - ssim

    def validation_score(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        return similarity.differentiable_ssim(reconstructions, targets)

    def score(self, reconstructions: Rows) -> Measures:
        targets = self.targets(self._prepared.splits.test)
        batches = [
            similarity.compare(as_tensor(targets[rows]).numpy(), as_tensor(reconstructions[rows]).numpy())
            for rows in batch_slices(0, self.scored_rows, math.prod(self._picture_shape))
        ]
        # [pictures, 3]. One mean over the table fixes the order of the additions, and so the figures' last bits.
        table = np.concatenate([np.stack([batch.ssim, batch.psnr, batch.l1], 1) for batch in batches])
        ssim, psnr, l1 = table.mean(0).tolist()
        ssim_p95 = np.percentile(np.concatenate([batch.ssim for batch in batches]), 95)
        return {"ssim": ssim, "psnr": psnr, "l1": l1, "ssim_p95": float(ssim_p95)}

    def display(self, reconstructions: Tensor, rows: np.ndarray) -> np.ndarray:
        return thumbnails(reconstructions.cpu().numpy())

    def clip(self, reconstructions: Tensor) -> Tensor:
        return reconstructions.clamp(0, 1)
