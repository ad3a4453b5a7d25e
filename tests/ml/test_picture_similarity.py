"""SSIM, PSNR and mean absolute error, against scikit-image."""

import numpy as np
import pytest
import torch
from skimage import metrics

from shredder_core.ml import similarity

ORIGINALS, NOISE = np.random.default_rng(0).random((2, 3, 3, 20, 16), dtype=np.float32)
RECONSTRUCTIONS = (ORIGINALS + NOISE) / 2


def for_each_pair(measure, **options):
    return [measure(*pair, **options) for pair in zip(ORIGINALS, RECONSTRUCTIONS, strict=True)]


def expected_ssim():
    return for_each_pair(metrics.structural_similarity, channel_axis=0, data_range=1)


def test_the_measures_match_scikit_image():
    measured = similarity.compare(ORIGINALS, RECONSTRUCTIONS)
    assert measured.ssim == pytest.approx(expected_ssim(), rel=1e-4)
    assert measured.psnr == pytest.approx(for_each_pair(metrics.peak_signal_noise_ratio, data_range=1), rel=1e-4)
    assert measured.l1 == pytest.approx(for_each_pair(lambda a, b: np.abs(a - b).mean()), rel=1e-4)


def test_the_differentiable_ssim_matches_scikit_image():
    ssim = similarity.differentiable_ssim(torch.tensor(RECONSTRUCTIONS), torch.tensor(ORIGINALS))
    assert ssim.numpy() == pytest.approx(expected_ssim(), rel=1e-3)
