"""Cloak: noise on the input finds the features that the answer needs, and constants replace the others.

From Mireshghallah et al., "Not All Features Are Equal: Discovering Essential Features for Preserving Prediction
Privacy" (WWW 2021). With x the input, ε standard Gaussian noise and CE the cross-entropy of the public label:

    σ    = σmin + (σmax − σmin) · (1 + tanh ρ) / 2
    sent = x + μ + σ · ε
    loss = λ · CE − mean log σ²

The first phase learns ρ for each feature. The features that tolerate most noise are then suppressed, and the second
phase learns μ and the constants that are sent in their place. The whole network runs in the cloud.

CE is taken against the clean network's probabilities. The literal recipe uses the labels, learns μ in both phases, and
has the paper's relaxed term, log mean σ². A few very noisy features satisfy that term, so it does not rank the rest.
"""

import math
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.cloak import CloakSettings
from shredder_core.defences.cloak.smoothing import smoothed
from shredder_core.defences.shared.on_input import before_whole_network
from shredder_core.defences.shared.training import Phase, channels_last, resolved_sizes, train
from shredder_core.ml.batches import shuffled_batches
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.modules import load_arrays
from shredder_core.ml.randomness import normal_like, seeded_generator
from shredder_core.ml.statistics import moments
from shredder_core.spec.schedule import Schedule
from shredder_core.system.arrays import Arrays

_NOISE_PHASE = Phase(0, 0.6)
_CONSTANTS_PHASE = Phase(_NOISE_PHASE.end, 1)
_CONSTANTS_RATE_FACTOR = 0.2
_INITIAL_RHO = -2.0  # σ starts 1.8% of the way from σmin to σmax.
_MEAN_INPUT_ROWS = 2048
_SMOOTHINGS = (0.0, 0.025, 0.05, 0.1)
_SMOOTHING_BATCHES_PER_STEP = 0.03


class Cloak(LearnedMechanism):
    """Adds noise to the features that are kept, and sends constants for the rest. `shift` is the paper's μ."""

    kept: Tensor
    """True for each feature that is not suppressed."""

    def __init__(self, shape: tuple[int, ...], sigma_min: float, sigma_max: float) -> None:
        super().__init__()
        self._sigma_min = sigma_min
        self._sigma_max = sigma_max
        self.shift = nn.Parameter(torch.zeros(shape))
        self.constants = nn.Parameter(torch.zeros(shape))
        self.rho = nn.Parameter(torch.full(shape, _INITIAL_RHO))
        self.register_buffer("kept", torch.ones(shape, dtype=torch.bool))

    @property
    def sigma(self) -> Tensor:
        return self._sigma_min + (self._sigma_max - self._sigma_min) * (1 + self.rho.tanh()) / 2

    def forward(self, inputs: Tensor, random: torch.Generator) -> Tensor:
        noisy = inputs + self.shift + self.sigma * normal_like(inputs, random)
        return torch.where(self.kept, noisy, self.constants)

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        # A little is added to σ, or the features with almost no noise would outweigh all the others.
        return self.kept * (activation + self.shift - seen) / (self.sigma + 0.02 * self._sigma_max)

    def suppress(self, ratio: float) -> None:
        """Suppress this share of the features, starting with the noisiest."""
        self.kept.copy_(quietest(self.rho, ratio))


def build(site: Site, settings: CloakSettings) -> Defence:
    """Make the defence untrained, with no feature suppressed."""
    return before_whole_network(site, _new_cloak(site, settings))


def fit(problem: Problem, settings: CloakSettings) -> FitResult:
    """Learn the noise, suppress the noisiest features, and learn their constants."""
    learner = CloakLearner(problem, settings)
    # The first phase does not depend on the ratio, so the runs of a sweep share it.
    return learner.finish(problem.learn_once(learner.learn_noise))


class CloakLearner:
    """The two phases of learning Cloak against a problem's network."""

    def __init__(self, problem: Problem, settings: CloakSettings) -> None:
        self._problem = problem
        self._settings = settings
        self._cloak = _new_cloak(problem, settings)
        self._defence = before_whole_network(problem, self._cloak)
        self._schedule = settings.schedule(problem.cut, len(problem.train), problem.effort)

    def learn_noise(self) -> Arrays:
        """Learn how much noise each feature bears, and return the mechanism's arrays."""
        cloak = self._cloak
        self._train(_NOISE_PHASE, [cloak.rho, cloak.shift] if self._settings.recipe == "literal" else [cloak.rho])
        return {name: array.copy() for name, array in cloak.arrays().items()}

    def finish(self, noise: Arrays) -> FitResult:
        """From what `learn_noise` returned, suppress the noisiest features and learn their constants."""
        problem, settings, cloak = self._problem, self._settings, self._cloak
        load_arrays(cloak, noise)
        mean_input = moments(problem.train.inputs[:_MEAN_INPUT_ROWS]).mean.to(problem.device)
        with torch.no_grad():
            cloak.constants.copy_(mean_input + cloak.shift)
            smoothing = settings.smoothing
            if problem.scenario.kind != "picture":
                smoothing = 0.0
            elif smoothing is None:
                smoothing = _best_smoothing(problem, cloak, self._defence.cloud, settings.ratio, self._schedule)
            cloak.rho.copy_(smoothed(cloak.rho, smoothing))
        cloak.suppress(settings.ratio)
        self._train(_CONSTANTS_PHASE, [cloak.constants, cloak.shift], _CONSTANTS_RATE_FACTOR)

        features = math.prod(problem.scenario.input_shape)
        return FitResult(
            self._defence.frozen(),
            resolved=resolved_sizes(self._schedule) | {"smoothing": smoothing},
            parameters=3 * features,
            edge_operations=3 * features - problem.cut.edge_operations,
            maps=_feature_maps(cloak) if problem.scenario.kind == "picture" else {},
        )

    def _train(self, phase: Phase, parameters: list[Tensor], rate_factor: float = 1) -> None:
        problem, settings, cloak, defence = self._problem, self._settings, self._cloak, self._defence
        random = seeded_generator(problem.seed, f"cloak ({phase.start}, {phase.end})")

        def loss(rows: np.ndarray) -> Tensor:
            sent = cloak(problem.read(problem.train.inputs, rows), random)
            scores = defence.cloud(sent)
            variances = cloak.sigma.square()
            if settings.recipe == "literal":
                return settings.lambda_ * problem.cross_entropy(scores, rows) - variances.mean().log()
            # Labels would add a gradient of their own that, over a short training, drowns that of the noise.
            cross_entropy = problem.scoring.loss(scores, _clean_answers(problem, rows))
            return settings.lambda_ * cross_entropy - (variances + 1e-12).log().mean()

        with channels_last(problem, defence.cloud):
            train(problem, settings, self._schedule, parameters, loss, defence, phase=phase, rate_factor=rate_factor)


def quietest(rho: Tensor, ratio: float) -> Tensor:
    """Return a mask that is False for the noisiest `ratio` of the features."""
    noisiest_first = rho.flatten().argsort(descending=True, stable=True)
    return (noisiest_first.argsort() >= round(ratio * rho.numel())).view(rho.shape)


def _clean_answers(problem: Problem, rows: np.ndarray) -> Tensor:
    """The clean network's answers to these rows of the training split, as soft targets."""
    return problem.scoring.soft_targets(problem.network.cloud(problem.read(problem.train.activations, rows)))


def _best_smoothing(problem: Problem, cloak: Cloak, network: nn.Module, ratio: float, schedule: Schedule) -> float:
    """Choose the smoothing whose mask changes the network's answers least, on a few batches of the training split.

    Suppressing scattered pixels of a photograph draws speckles, which mislead a network far more than a blank region
    does. On a plain background, such as a digit's, they do little harm and a fine mask is better.
    """
    random = seeded_generator(problem.seed, "smoothing")
    batches = shuffled_batches(len(problem.train), schedule.batch_size, random)
    masks = [quietest(smoothed(cloak.rho, width), ratio) for width in _SMOOTHINGS]
    losses = torch.zeros(len(masks), device=problem.device)
    for rows in islice(batches, math.ceil(_SMOOTHING_BATCHES_PER_STEP * schedule.steps)):
        inputs = problem.read(problem.train.inputs, rows) + cloak.shift
        answers = _clean_answers(problem, rows)
        for index, kept in enumerate(masks):
            losses[index] += problem.scoring.loss(network(torch.where(kept, inputs, cloak.constants)), answers)
    return _SMOOTHINGS[int(losses.argmin())]


def _new_cloak(site: Site, settings: CloakSettings) -> Cloak:
    low, high = site.scenario.input_range
    sigma_min, sigma_max = sorted((high - low) * sigma for sigma in (settings.sigma_min, settings.sigma_max))
    return Cloak(site.scenario.input_shape, sigma_min, sigma_max).to(site.device)


def _feature_maps(cloak: Cloak) -> Arrays:
    """Pictures of how important each pixel is, and of which are kept, averaged over the colour channels."""
    # Importance goes by rank, since σ itself crowds at its two limits.
    noise_ranks = cloak.rho.flatten().argsort().argsort().view_as(cloak.rho)
    importance = 1 - noise_ranks / max(1, cloak.rho.numel() - 1)
    return {"importance": importance.mean(0).cpu().numpy(), "kept": cloak.kept.float().mean(0).cpu().numpy()}
