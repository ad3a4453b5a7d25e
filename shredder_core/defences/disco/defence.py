"""DISCO: a small network, the filter, scores each input's channels, and those that leak most are pruned.

From Singh et al., "DISCO: Dynamic and Invariant Sensitive Channel Obfuscation for Deep Neural Networks" (CVPR 2021).
With a the retrained edge's activation and CE the cross-entropy of the public label:

    sent                  = a, with the lowest-scoring share R of its channels zeroed
    loss (filter)         = CE − (a proxy attacker's loss) / ρ
    loss (edge and cloud) = CE

The paper writes the filter's loss multiplied by ρ. The proxy predicts the private label or reconstructs the input,
according to the mode. A first phase trains on CE alone. Each step draws its own pruning ratio, so R can be set after
training.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.defences.disco import DiscoSettings
from shredder_core.defences.disco.decoupler import count_tiles, insert_decoupler
from shredder_core.defences.shared.proxy import ProxyAdversary
from shredder_core.defences.shared.pruning import mask_channels, top_channels_mask, unpruned_residuals
from shredder_core.defences.shared.training import (
    Phase,
    channels_last,
    count_values,
    resolved_sizes,
    train,
    trainable_copy,
    trainable_parameters,
    with_learning_rate,
)
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.randomness import seeded, seeded_generator
from shredder_core.spec.schedule import Schedule
from shredder_core.system.arrays import Arrays

_ACCURACY_PHASE = Phase(0, 0.3)
_PRIVACY_PHASE = Phase(_ACCURACY_PHASE.end, 1)
_WORK = 1.5
# The decoupler discards what the first layer had learned, so the network needs longer to recover.
_DECOUPLER_WORK = 3
_MAX_AUTOMATIC_DECOUPLER_HEIGHT = 64
# Training is shared by every R, so the history is measured at this one.
_HISTORY_RATIO = 0.6
_FILTER_HIDDEN_UNITS = 64


class ChannelFilter(LearnedMechanism):
    """Scores each input's channels from their means, and zeroes the lowest-scoring `ratio` of them."""

    random = False

    def __init__(self, channels: int, ratio: float) -> None:
        super().__init__()
        self.ratio = ratio
        self.score = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, _FILTER_HIDDEN_UNITS),
            nn.ReLU(),
            nn.Linear(_FILTER_HIDDEN_UNITS, channels),
        )

    def mask(self, activation: Tensor, ratio: float) -> Tensor:
        """Return zeros and ones, [n, channels], with the gradient of a sigmoid around each row's threshold."""
        channel_means = activation.detach().reshape(*activation.shape[:2], -1).mean(2)
        scores = F.layer_norm(self.score(channel_means), channel_means.shape[1:])
        hard_mask = top_channels_mask(scores.detach(), ratio)
        threshold = scores.detach().masked_fill(hard_mask == 0, math.inf).amin(1, keepdim=True)
        soft_mask = (2 * (scores - threshold)).sigmoid()
        return hard_mask + (soft_mask - soft_mask.detach())

    def forward(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return mask_channels(activation, self.mask(activation, self.ratio))

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return unpruned_residuals(activation, seen)


def build(site: Site, settings: DiscoSettings) -> Defence:
    """Make the defence untrained: a copy of the network, with a new filter."""
    return _as_defence(site, settings, _new_filter(site, settings.ratio))


def fit(problem: Problem, settings: DiscoSettings) -> FitResult:
    """Train the network and the filter, unless a run that differed only in R has done so, and set R."""
    settings = with_learning_rate(problem, settings)
    has_decoupler = _has_decoupler(problem, settings)
    work = _DECOUPLER_WORK if has_decoupler else _WORK
    schedule = settings.schedule(problem.cut, len(problem.train), problem.effort, work=work)
    channel_filter = _new_filter(problem, settings.ratio)
    defence = _as_defence(problem, settings, channel_filter)
    defence = defence.with_arrays(problem.learn_once(lambda: _learn(problem, settings, schedule)), problem.network)

    choices = {"mode": _mode(problem, settings), "decoupler": "on" if has_decoupler else "off"}
    filter_operations = 2 * problem.cut.size + 4 * problem.cut.shape[0] * _FILTER_HIDDEN_UNITS
    decoupler_operations = 8 * count_tiles(defence.edge) * math.prod(problem.scenario.input_shape)
    return FitResult(
        defence,
        resolved=resolved_sizes(schedule) | choices | {"learning_rate": settings.learning_rate},
        parameters=sum(count_values(part.parameters()) for part in (defence.edge, channel_filter, defence.cloud)),
        edge_operations=filter_operations + decoupler_operations,
    )


def _learn(problem: Problem, settings: DiscoSettings, schedule: Schedule) -> Arrays:
    """Train through both phases, and return the defence's arrays."""
    channel_filter = _new_filter(problem, _HISTORY_RATIO)
    defence = _as_defence(problem, settings, channel_filter)
    proxy = ProxyAdversary(problem, schedule.steps, reconstructs_input=_mode(problem, settings) == "input")
    random = seeded_generator(problem.seed, "ratios")

    def loss(rows: np.ndarray, *, against_proxy: bool) -> Tensor:
        activation = defence.edge(problem.read(problem.train.inputs, rows))
        mask = channel_filter.mask(activation, _draw_ratio(problem.cut.shape[0], random))
        cross_entropy = problem.cross_entropy(defence.cloud(mask_channels(activation, mask)), rows)
        # The activation is detached, so the proxy's gradient reaches the filter and not the edge.
        intercepted = mask_channels(activation.detach(), mask)
        proxy.train_step(intercepted, rows)
        if not against_proxy:
            return cross_entropy
        proxy_loss = proxy.capped_loss(intercepted, rows)
        return cross_entropy - proxy_loss / settings.rho

    parameters = trainable_parameters(defence.edge, channel_filter, defence.cloud)
    train_phase = partial(train, problem, settings, schedule, parameters, defence=defence)
    with channels_last(problem, defence.edge, defence.cloud):
        train_phase(partial(loss, against_proxy=False), phase=_ACCURACY_PHASE)
        train_phase(partial(loss, against_proxy=True), phase=_PRIVACY_PHASE)
    return defence.arrays(problem.network)


def _draw_ratio(channels: int, random: torch.Generator) -> float:
    """Draw a pruning ratio. The share that is kept is log-uniform, since the last few channels matter most."""
    kept_share = channels ** -float(torch.rand((), generator=random))
    return 1 - kept_share


def _new_filter(site: Site, ratio: float) -> ChannelFilter:
    with seeded(0, "filter"):
        return ChannelFilter(site.cut.shape[0], ratio).to(site.device)


def _as_defence(site: Site, settings: DiscoSettings, channel_filter: ChannelFilter) -> Defence:
    network = trainable_copy(site)
    if _has_decoupler(site, settings):
        insert_decoupler(network.edge, site)
    return replace(network, mechanism=channel_filter)


def _mode(site: Site, settings: DiscoSettings) -> str:
    """What is protected: the private label ("attribute"), or the "input"."""
    return settings.mode or ("attribute" if site.scenario.private else "input")


def _has_decoupler(site: Site, settings: DiscoSettings) -> bool:
    if settings.decoupler is not None:
        return settings.decoupler == "on"
    protects_pictures = _mode(site, settings) == "input" and site.scenario.kind == "picture"
    return protects_pictures and site.scenario.input_shape[1] <= _MAX_AUTOMATIC_DECOUPLER_HEIGHT
