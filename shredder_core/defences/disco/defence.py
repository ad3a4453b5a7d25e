"""DISCO (Singh et al., CVPR 2021): a network scores each input's channels, and the telling ones are pruned.

    filter: ρ · CE − the loss of a proxy attacker        edge and cloud: CE alone

Both phases see every pruning ratio, so R can be set after training.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.defences.disco import DiscoSettings
from shredder_core.defences.shared.proxy import ProxyAdversary
from shredder_core.defences.shared.pruning import by_channel, highest, where_sent
from shredder_core.defences.shared.training import count, descend, fast_layout, resolved, retrainable, trainable
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.randomness import seeded, seeded_generator
from shredder_core.system.arrays import Arrays

_FIRST_PHASE = 0.3
_WATCHED_RATIO = 0.6
_HIDDEN = 64


class Decoupler(nn.Module):
    """Stands in for the first convolution, so that each of its channels sees one tile of the picture.

    A tile is enlarged to the picture's size, convolved, and averaged over the filters.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        tiles = convolution.out_channels
        rows = max(count for count in range(1, math.isqrt(tiles) + 1) if tiles % count == 0)
        self.convolution, self._grid = convolution, (rows, tiles // rows)
        self.gain = nn.Parameter(torch.full((tiles, 1, 1), math.sqrt(tiles)))

    def forward(self, x: Tensor) -> Tensor:
        (count, channels, height, width), (rows, columns), layer = x.shape, self._grid, self.convolution
        enlarged = F.interpolate(x, (rows * height, columns * width), mode="bilinear")
        tiles = enlarged.reshape(count, channels, rows, height, columns, width).permute(0, 2, 4, 1, 3, 5)
        # Averaging the filters first gives the same, at the cost of one filter for each tile.
        kernel = layer.weight.mean(0, keepdim=True).expand_as(layer.weight)
        stacked = tiles.reshape(count, -1, height, width)
        return self.gain * F.conv2d(
            stacked, kernel, layer.bias, layer.stride, layer.padding, layer.dilation, rows * columns
        )


class Filter(LearnedMechanism):
    random = False

    def __init__(self, channels: int, ratio: float) -> None:
        super().__init__()
        self.ratio = ratio
        self.score = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, channels)
        )

    def mask(self, activation: Tensor, ratio: float) -> Tensor:
        """[n, channels] of 0 and 1. Its gradient is that of a sigmoid around each row's threshold."""
        scores = self.score(activation.detach().reshape(*activation.shape[:2], -1).mean(2))
        scores = F.layer_norm(scores, scores.shape[1:])
        hard = highest(scores.detach(), ratio)
        soft = (2 * (scores - scores.detach().masked_fill(hard == 0, math.inf).amin(1, keepdim=True))).sigmoid()
        return hard + (soft - soft.detach())

    def forward(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return by_channel(activation, self.mask(activation, self.ratio))

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return where_sent(activation, seen)


def _choices(site: Site, settings: DiscoSettings) -> tuple[str, bool]:
    """What is protected, and whether the decoupler is on."""
    mode = settings.mode or ("attribute" if site.scenario.private else "input")
    automatic = mode == "input" and site.scenario.kind == "picture" and site.scenario.input_shape[1] <= 64
    return mode, automatic if settings.decoupler is None else settings.decoupler == "on"


def _built(site: Site, settings: DiscoSettings, ratio: float) -> tuple[Defence, Filter]:
    defence = retrainable(site)
    if _choices(site, settings)[1]:
        layers = ((name, layer) for name, layer in defence.edge.named_modules() if isinstance(layer, nn.Conv2d))
        name, first = next(layers, ("", None))
        if first is None or first.groups > 1 or first.in_channels != site.scenario.input_shape[0]:
            raise ShredderError(
                "DISCO's decoupler needs an edge that starts with a plain convolution. Set decoupler=off."
            )
        defence.edge.set_submodule(name, Decoupler(first).to(site.device))
    with seeded(0, "filter"):
        pruning = Filter(site.cut.shape[0], ratio).to(site.device)
    return replace(defence, mechanism=pruning), pruning


def fit(problem: Problem, settings: DiscoSettings) -> FitResult:
    mode, decoupled = _choices(problem, settings)
    # The decoupler discards what the first layer had learned, so the network has much further to go.
    schedule = settings.schedule(problem.cut, len(problem.train), effort=3 if decoupled else 1.5)
    channels = problem.cut.shape[0]

    def learn() -> Arrays:
        defence, pruning = _built(problem, settings, _WATCHED_RATIO)
        proxy, random = (
            ProxyAdversary(problem, schedule.steps, of_input=mode == "input"),
            seeded_generator(problem.seed, "ratios"),
        )

        def loss(rows: np.ndarray, private: bool) -> Tensor:
            activation = defence.edge(problem.read(problem.train.inputs, rows))
            # Evenly in the logarithm of the channels kept, since the last few decide the most.
            mask = pruning.mask(activation, 1 - channels ** -float(torch.rand((), generator=random)))
            utility = problem.utility(defence.cloud(by_channel(activation, mask)), rows)
            seen = by_channel(activation.detach(), mask)  # the edge gets the utility's gradient only
            proxy.practise(seen, rows)
            return utility - private * proxy.confusion(seen, rows) / settings.rho

        parameters = trainable(defence.edge, pruning, defence.cloud)
        with fast_layout(problem, defence.edge, defence.cloud):
            descend(
                problem,
                settings,
                schedule,
                parameters,
                lambda rows: loss(rows, False),
                defence,
                phase=(0, _FIRST_PHASE),
            )
            descend(
                problem, settings, schedule, parameters, lambda rows: loss(rows, True), defence, phase=(_FIRST_PHASE, 1)
            )
        return defence.arrays(problem.network)

    defence = build(problem, settings).with_arrays(problem.learn_once(learn), problem.network)
    parts = defence.edge, defence.mechanism, defence.cloud
    tiles = next((len(layer.gain) for layer in defence.edge.modules() if isinstance(layer, Decoupler)), 0)
    return FitResult(
        defence,
        resolved=resolved(schedule) | {"mode": mode, "decoupler": "on" if decoupled else "off"},
        parameters=count(parameter for part in parts if isinstance(part, nn.Module) for parameter in part.parameters()),
        edge_operations=2 * problem.cut.size
        + 4 * channels * _HIDDEN
        + 8 * tiles * math.prod(problem.scenario.input_shape),
    )


def build(site: Site, settings: DiscoSettings) -> Defence:
    return _built(site, settings, settings.ratio)[0]
