"""Inversion of pictures."""

import math

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from shredder_core.audit import decoders, public_photographs, residual
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.inversion import Measures, Recovery, TrainedInversion
from shredder_core.ml import similarity
from shredder_core.ml.batches import Rows, as_tensor, batch_slices
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import to_unit_range
from shredder_core.spec.audit_plan import FEW_PICTURES, is_small
from shredder_core.spec.query_trace import Display
from shredder_core.system.arrays import Arrays
from shredder_core.system.pictures import data_uri, thumbnails

# As many pictures are scored as hold this many values, but never fewer than the minimum. A small scenario's runs take
# seconds, so it has lower numbers.
_SCORED_VALUES = 1 << 23
_MIN_SCORED_PICTURES = 200
_SMALL_SCORED_VALUES = 1 << 21
_SQUARED_ERROR_WEIGHT = 10


class PictureInversion(TrainedInversion):
    """Reconstructs pictures, and scores them by SSIM, PSNR and mean absolute error."""

    main_measure = "ssim"

    def __init__(self, prepared: PreparedCut) -> None:
        self._picture_shape = prepared.scenario.input_shape
        values = _SMALL_SCORED_VALUES if is_small(prepared.scenario) else _SCORED_VALUES
        affordable_rows = max(_MIN_SCORED_PICTURES, values // math.prod(self._picture_shape))
        has_few = len(prepared.splits.attack) < FEW_PICTURES
        self.uses_public_inputs = has_few and public_photographs.can_stand_in_for(self._picture_shape)
        sources = prepared.scenario.photographs
        self._withheld = sources.withheld if sources else ()
        self.public_sources = public_photographs.count(self._withheld) if self.uses_public_inputs else None
        self.own_sources = len(sources.attack) if sources else None
        super().__init__(prepared, scored_rows=min(len(prepared.splits.test), affordable_rows))

    def target_of(self, inputs: Tensor) -> Tensor:
        return to_unit_range(inputs, self._prepared.scenario.input_range)

    def architectures_for(self, sent_shape: tuple[int, ...]) -> list[str]:
        return decoders.architectures_for(sent_shape, self._picture_shape)

    def build(self, architecture: str, sent_shape: tuple[int, ...]) -> AttackerNetwork:
        return decoders.BUILDERS[architecture](sent_shape, self._picture_shape)

    def build_residual(self, sent_shape: tuple[int, ...], width: int) -> AttackerNetwork:
        return residual.decoder(sent_shape, self._picture_shape, width)

    def public_inputs(self, seed: int) -> np.ndarray:
        black, white = self._prepared.scenario.input_range
        crops = public_photographs.random_crops(self._picture_shape, np.random.default_rng(seed), self._withheld)
        return crops.astype(np.float32) * np.float32((white - black) / 255) + np.float32(black)

    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        squared_error = _SQUARED_ERROR_WEIGHT * F.mse_loss(reconstructions, targets)
        ssim = similarity.differentiable_ssim(reconstructions, targets, strided=True).mean()
        return squared_error - ssim

    def validation_score(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        return similarity.differentiable_ssim(reconstructions, targets)

    def score_rows(self, reconstructions: Rows) -> Arrays:
        targets = self.targets(self._prepared.splits.test)
        batches = [
            similarity.compare(as_tensor(targets[rows]).numpy(), as_tensor(reconstructions[rows]).numpy())
            for rows in batch_slices(0, self.scored_rows, math.prod(self._picture_shape))
        ]
        return {
            "ssim": np.concatenate([batch.ssim for batch in batches]),
            "psnr": np.concatenate([batch.psnr for batch in batches]),
            "l1": np.concatenate([batch.l1 for batch in batches]),
        }

    def summarise(self, row_scores: Arrays) -> Measures:
        return super().summarise(row_scores) | {"ssim_p95": float(np.percentile(row_scores["ssim"], 95))}

    def recoveries(self, reconstructions: Tensor, inputs: Tensor) -> list[Recovery]:
        pictures = reconstructions.numpy()
        ssims = similarity.compare(self.target_of(inputs).numpy(), pictures).ssim
        return [
            Recovery(Display(picture=data_uri(picture)), float(ssim))
            for picture, ssim in zip(pictures, ssims, strict=True)
        ]

    def display(self, reconstructions: Tensor, rows: np.ndarray) -> np.ndarray:
        return thumbnails(reconstructions.cpu().numpy())

    def clip(self, reconstructions: Tensor) -> Tensor:
        return reconstructions.clamp(0, 1)
