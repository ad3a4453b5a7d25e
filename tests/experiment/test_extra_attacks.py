"""Repeated queries and likelihood maximisation, on a part of MNIST."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn

from shredder_core.audit.likelihood import maximise_likelihood
from shredder_core.defences.gaussian.defence import GaussianNoise
from shredder_core.experiment import pipeline
from shredder_core.experiment.extra_attacks import likelihood_maximisation, repeated_queries
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.defence import Defence
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import select_prefix


def ignore_progress(*progress):
    pass


def test_averaging_queries_undoes_fresh_noise(lenet):
    result = pipeline.run(make_request(lenet.scenario, method="gaussian", settings={"scale": 3}), lenet, device="cpu")
    run = FinishedRun(result.report, lenet, partial(select_prefix, arrays=result.artefacts))
    points = repeated_queries(run, ignore_progress).points
    assert [point.queries for point in points] == [1, 4, 16, 64]
    for fewer, more in pairwise(points):
        assert fewer.private < more.private + 0.01
        assert fewer.ssim < more.ssim
    assert points[0].private < 0.8
    assert points[-1].private > 0.95


def test_an_image_prior_inverts_a_shallow_activation_unless_the_noise_is_strong(lenet):
    report = Report.pending(make_request(lenet.scenario, cut="conv1", method="gaussian"))
    run = FinishedRun(report, lenet, partial(select_prefix, arrays={"defence.deviation": np.array([30.0])}))
    samples = likelihood_maximisation(run, [2, 7], ignore_progress).samples
    assert [sample.sample for sample in samples] == [2, 7]
    for sample in samples:
        assert sample.clean_ssim > 0.7
        assert sample.ssim < 0.3


@pytest.mark.parametrize(("deviation", "goes_on"), [(0.0, True), (0.2, False)])
def test_further_steps_sharpen_a_picture_but_never_fit_its_noise(deviation, goes_on):
    picture = torch.linspace(0.1, 0.9, 64).view(1, 1, 8, 8)
    defence = Defence(nn.Identity(), GaussianNoise(deviation), nn.Identity())
    sent = defence.mechanism(picture, seeded_generator(0, "query"))
    short, long = (
        maximise_likelihood(defence, None, sent, (1, 8, 8), (0, 1), steps, ignore_progress) for steps in (400, 800)
    )
    if goes_on:
        assert (long - picture).norm() < (short - picture).norm()
    else:
        assert torch.allclose(long, short, atol=0.01)
