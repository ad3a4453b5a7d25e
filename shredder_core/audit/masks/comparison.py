"""A defence's own ranking of each picture's pixels, beside random, fixed, Grad-CAM and occlusion rankings."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.audit.masks import rivals
from shredder_core.audit.masks.rivals import Importance
from shredder_core.data.splits import Split
from shredder_core.ml.batches import as_tensor, batches, map_all
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows, unit_pictures
from shredder_core.spec.audit_plan import MASK_COMPARISON_OPERATIONS
from shredder_core.spec.device_plan import whole_operations
from shredder_core.spec.effort import LEARNING_WORK, Effort
from shredder_core.spec.figures import MaskPoint
from shredder_core.spec.query_trace import Display, as_byte_rows
from shredder_core.spec.request import ENGINE
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix
from shredder_core.system.cache import cached_arrays
from shredder_core.system.digest import digest
from shredder_core.system.pictures import thumbnails

VISIBLE_SHARES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.85, 1.0)
# All five rankings are judged on the same first rows of the test split: as many as the effort affords.
_RANKINGS = 5
_PASSES_PER_ROW = rivals.OCCLUSION_WINDOWS + _RANKINGS * len(VISIBLE_SHARES)
_MIN_ROWS = 16
_MAX_ROWS = 2000
_SHOWN_SAMPLES = 5
# The fixed ranking is a mean over as many training pictures as there are test rows, within these limits.
_MIN_FIXED_ROWS = 200
_MAX_FIXED_ROWS = 1000
# Of two fixed rankings, the better is chosen on this many hold-out rows for each test row.
_CHOOSING_SHARE = 0.25


class MaskResult(NamedTuple):
    """How one ranking fares."""

    curve: list[MaskPoint]
    seconds: float
    """The time to rank one picture's pixels."""
    shown: Arrays
    """For the first few samples: `ranks`, as pictures in which white comes first, and `answers` at each share."""

    def as_arrays(self) -> Arrays:
        curve = [(point.visible, point.utility, point.ci95) for point in self.curve]
        return {"curve": np.array(curve), "seconds": np.array([self.seconds]), **add_prefix("shown", self.shown)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "MaskResult":
        curve = [MaskPoint(visible=visible, utility=utility, ci95=ci95) for visible, utility, ci95 in arrays["curve"]]
        return cls(curve, arrays["seconds"].item(), select_prefix("shown", arrays))


@torch.no_grad()
def compare_masks(prepared: PreparedCut, name: str, importance: Importance, effort: Effort) -> dict[str, MaskResult]:
    """Judge the defence called `name` and its rivals. Those that do not depend on the defence are cached."""
    judge = _Judge(prepared, effort)
    example = prepared.example_inputs()
    network, scoring = judge.network, prepared.scoring

    def cached(rival: str, ranking: Importance) -> MaskResult:
        key = digest(ENGINE, "masks", prepared.key, rival, judge.rows)
        return MaskResult.from_arrays(cached_arrays(key, lambda: judge.measure(ranking).as_arrays()))

    results = {
        name: judge.measure(importance),
        "random": cached("random", rivals.random_ranking(seeded_generator(0, "random mask"))),
        "fixed": judge.measure(judge.best_fixed_ranking(importance)),
    }
    if grad_cam := rivals.grad_cam(network, scoring, example):
        results["grad-cam"] = cached("grad-cam", grad_cam)
    return results | {"occlusion": cached("occlusion", rivals.occlusion(network, scoring, judge.fill))}


def pixel_ranks(importance: Tensor) -> Tensor:
    """Give each pixel the share of its picture's pixels that are more important. Of equals, the earlier comes first."""
    order = importance.flatten(1).argsort(dim=1, descending=True, stable=True)
    return (order.argsort(dim=1) / order.shape[1]).view(importance.shape)


class _Judge:
    """Shows the clean network pictures in which all but the most important pixels have their channel's median."""

    def __init__(self, prepared: PreparedCut, effort: Effort) -> None:
        self._prepared = prepared
        self._device = prepared.device
        self.network = nn.Sequential(prepared.network.edge, prepared.network.cloud)
        affordable = (
            LEARNING_WORK[effort]
            * MASK_COMPARISON_OPERATIONS
            / (_PASSES_PER_ROW * (whole_operations(prepared.scenario) + 1))
        )
        self.rows = int(np.clip(affordable, _MIN_ROWS, _MAX_ROWS))
        self._training_inputs = prepared.splits.train.inputs[: min(_MAX_FIXED_ROWS, max(_MIN_FIXED_ROWS, self.rows))]
        # On a plain background the mean is a grey that no picture has, and would itself mislead the network.
        medians = map_all(lambda batch: batch.flatten(2).median(2).values, self._training_inputs)
        self.fill = medians.median(0).values.view(-1, 1, 1).to(self._device)

    def measure(self, importance: Importance) -> MaskResult:
        """Measure a ranking on the test split."""
        test, scoring = self._prepared.splits.test, self._prepared.scoring
        started = time.perf_counter()
        ranking = map_all(importance, test.inputs[: self.rows], self._device)
        seconds = (time.perf_counter() - started) / len(ranking)
        curve = [
            MaskPoint(visible=share, utility=utilities.mean(), ci95=scoring.margin(utilities))
            for share, utilities in zip(VISIBLE_SHARES, self._utilities(test, ranking), strict=True)
        ]
        return MaskResult(curve, seconds, self._show(importance))

    def best_fixed_ranking(self, importance: Importance) -> Importance:
        """Return the mean of the defence's training masks, or of the true masks if that does better on the hold-out."""
        means = [pixel_ranks(map_all(importance, self._training_inputs, self._device)).mean(0).neg()]
        if self._prepared.scoring.takes_maps:
            means.append(torch.from_numpy(self._prepared.splits.train.truth[:_MAX_FIXED_ROWS] > 0).float().mean(0))
        holdout = self._prepared.splits.holdout
        rows = min(len(holdout), max(_MIN_ROWS, round(_CHOOSING_SHARE * self.rows)))

        def utility(mean: Tensor) -> float:
            return float(self._utilities(holdout, mean.expand(rows, -1, -1)).mean())

        return rivals.fixed_ranking(max(means, key=utility) if len(means) > 1 else means[0])

    def _utilities(self, split: Split, ranking: Tensor) -> np.ndarray:
        """Score the split's first rows at each share, as [shares, n]."""
        scoring = self._prepared.scoring
        answers = []
        start = 0
        for pictures in batches(split.inputs[: len(ranking)], self._device):
            hide = self._hider(pictures, pixel_ranks(ranking[start : start + len(pictures)].to(self._device)))
            answers.append(torch.stack([scoring.answers(self.network(hide(share))) for share in VISIBLE_SHARES]).cpu())
            start += len(pictures)
        return scoring.utility(torch.cat(answers, 1).numpy(), split.truth[: len(ranking)])

    def _show(self, importance: Importance) -> Arrays:
        test, scoring = self._prepared.splits.test, self._prepared.scoring
        input_range = self._prepared.scenario.input_range
        pictures = as_tensor(test.inputs[sample_rows(test)[:_SHOWN_SAMPLES]], self._device)
        ranks = pixel_ranks(importance(pictures))
        hide = self._hider(pictures, ranks)
        # A mask is drawn on black, which is a small part of the size that a picture under it would have.
        blank = np.zeros_like(unit_pictures(pictures, input_range))
        answers = [
            Display(text=prediction.name, picture=prediction.picture)
            for share in VISIBLE_SHARES
            for prediction in scoring.predictions(self.network(hide(share)), blank)
        ]
        return {
            "ranks": thumbnails(1 - ranks[:, None].cpu().numpy()),
            "answers": as_byte_rows(answers).reshape(len(VISIBLE_SHARES), len(pictures), -1),
        }

    def _hider(self, pictures: Tensor, ranks: Tensor) -> Callable[[float], Tensor]:
        return lambda share: torch.where(ranks[:, None] < share, pictures, self.fill)
