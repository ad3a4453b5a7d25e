"""The proxy attackers that the deep encoder trains against. They guide its learning, and the audit never uses them."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.defences.bottleneck.coders import ResidualConvolution
from shredder_core.defences.bottleneck.design import Design
from shredder_core.defences.shared.proxy import count_private_classes, private_labels
from shredder_core.ml.defence import Problem
from shredder_core.ml.optimiser import CosineMuon
from shredder_core.ml.portable import AdaptiveAverage
from shredder_core.ml.randomness import seeded
from shredder_core.ml.similarity import differentiable_ssim
from shredder_core.ml.statistics import masked_mean
from shredder_core.scenarios.samples import to_unit_range
from shredder_core.spec.scenario import UNLABELLED

_ADAM_RATE = 3e-3
_DECODER_MUON_RATE = 0.01
# A classifier that lags behind the encoder is merely dodged, and the label stays readable. So it learns far faster.
_CLASSIFIER_MUON_RATE = 0.1
_WEIGHT_DECAY = 0.05
# The adversaries' schedule is this many times as long as the encoder's, so they are still learning when it stops.
_SCHEDULE_FACTOR = 1.3
_MIN_WIDTH = 48
_DECODER_LAYERS = 3
_SQUARED_ERROR_WEIGHT = 2


class ReconstructionAdversary:
    """A decoder that learns to redraw the picture from what is sent, while the encoder learns to lower its SSIM."""

    def __init__(self, problem: Problem, design: Design, steps: int) -> None:
        self._input_range = problem.scenario.input_range
        channels, *self._picture_size = problem.scenario.input_shape
        zoom = max(1, round(design.stride * self._picture_size[0] / design.activation_shape[1]))
        width = max(_MIN_WIDTH, 2 * design.code_size)
        with seeded(problem.seed, "reconstruction adversary"):
            self._decoder = (
                nn.Sequential(
                    *_first_layers(design, width),
                    *(ResidualConvolution(width) for _ in range(_DECODER_LAYERS)),
                    nn.Conv2d(width, channels * zoom**2, kernel_size=3, padding=1),
                    nn.PixelShuffle(zoom),
                )
                .to(problem.device)
                .to(memory_format=torch.channels_last)
            )
        self._optimiser = _optimiser(self._decoder, _DECODER_MUON_RATE, steps)

    def train_and_score(self, sent: Tensor, pictures: Tensor) -> Tensor:
        """Train the decoder for one step. Returns how like the pictures it came, with a gradient for `sent`."""
        seen = sent.detach().requires_grad_(True)
        targets = to_unit_range(pictures, self._input_range)
        redrawn = 0.5 + F.interpolate(self._decoder(seen), self._picture_size) / 4
        ssim = differentiable_ssim(redrawn, targets, strided=True).mean()
        likeness = ssim - _SQUARED_ERROR_WEIGHT * F.mse_loss(redrawn, targets)
        # The encoder wants the opposite of what the decoder wants, so one backward pass serves both.
        [gradient] = self._optimiser.minimise(-likeness, inputs=[seen])
        # The second term is zero, and gives the result the gradient that `likeness` has.
        return likeness.detach() - ((sent - sent.detach()) * gradient).sum()


class LabelAdversary:
    """A classifier that learns the private label from what is sent, while the encoder learns to leave it guessing."""

    def __init__(self, problem: Problem, design: Design, steps: int) -> None:
        self._problem = problem
        self._priors = _private_given_public(problem).to(problem.device)
        width = max(_MIN_WIDTH, 2 * design.code_size)
        with seeded(problem.seed, "label adversary"):
            self._classifier = (
                nn.Sequential(
                    *_first_layers(design, width),
                    ResidualConvolution(width),
                    nn.MaxPool2d(2, ceil_mode=True),
                    ResidualConvolution(width),
                    nn.ReLU(),
                    AdaptiveAverage((2, 2)),
                    nn.Flatten(),
                    nn.Linear(4 * width, count_private_classes(problem)),
                )
                .to(problem.device)
                .to(memory_format=torch.channels_last)
            )
        self._optimiser = _optimiser(self._classifier, _CLASSIFIER_MUON_RATE, steps)

    def train_and_score(self, sent: Tensor, rows: np.ndarray) -> Tensor:
        """Train the classifier for one step. Returns how far its beliefs are from those that the answer alone gives.

        That is a KL divergence, in nats. Rewarding wrong guesses instead would teach the encoder to mislead this one
        classifier, and asking for uniform beliefs would fight the public label.
        """
        problem = self._problem
        labels = problem.read(private_labels(problem), rows)
        row_losses = F.cross_entropy(self._classifier(sent.detach()), labels, ignore_index=UNLABELLED, reduction="none")
        self._optimiser.minimise(masked_mean(row_losses, labels != UNLABELLED))
        prior = self._priors[problem.read(problem.train.public, rows)]
        return F.kl_div(self._classifier(sent).log_softmax(1), prior, reduction="batchmean")


def _first_layers(design: Design, width: int) -> list[nn.Module]:
    # Without the normalisation, shrinking the code would be enough to fool an adversary.
    return [nn.BatchNorm2d(design.code_size), nn.Conv2d(design.code_size, width, kernel_size=3, padding=1)]


def _optimiser(network: nn.Module, rate: float, steps: int) -> CosineMuon:
    return CosineMuon(network, _ADAM_RATE, rate, round(_SCHEDULE_FACTOR * steps), weight_decay=_WEIGHT_DECAY)


def _private_given_public(problem: Problem) -> Tensor:
    """Return the share of each private class among the training rows of each public class: [public, private]."""
    private = private_labels(problem)
    labelled = private != UNLABELLED
    counts = np.full((len(problem.scenario.public.classes), count_private_classes(problem)), 1e-3, np.float32)
    np.add.at(counts, (problem.train.public[labelled], private[labelled]), 1)
    return torch.from_numpy(counts / counts.sum(1, keepdims=True))
