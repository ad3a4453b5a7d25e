"""The networks that compete to be the best on the device alone. Each costs at most what the problem allows."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from shredder_core.audit.device_only import small_networks
from shredder_core.audit.device_only.bag_of_words import bags_of_words
from shredder_core.audit.device_only.candidate import (
    Candidate,
    DeviceProblem,
    SelectClasses,
    fast_copy,
    largest_fitting,
    light_copy,
)
from shredder_core.audit.device_only.low_rank import lower_rank
from shredder_core.audit.device_only.small_networks import AsGrid
from shredder_core.ml.batches import as_tensor, map_all
from shredder_core.ml.operations import count_operations
from shredder_core.ml.padding import TokenMean
from shredder_core.ml.randomness import seeded
from shredder_core.ml.unet import unet
from shredder_core.spec.audit_plan import TRAINING_COST_FACTOR
from shredder_core.spec.device_plan import whole_operations

# Below this share of the network's operations, too little is left of its layers.
_MIN_LOW_RANK_SHARE = 0.1
_MIN_DOWNSCALED_SIDE = 16
# New layers are kept small enough for the plan to show them this many examples.
_MIN_EXAMPLES = 20_000
# Pictures get a dense network too only if so few operations are allowed.
_MAX_DENSE_PICTURE_OPERATIONS = 500_000
_UNET_STRIDES = (1, 2, 3, 4, 6, 8)
_UNET_WIDTHS = (6, 32)


class _ConstantAnswer(nn.Module):
    scores: Tensor

    def __init__(self, problem: DeviceProblem) -> None:
        super().__init__()
        answer = problem.scoring.constant_answer(problem.labels)
        self.register_buffer("scores", problem.scoring.scores_for(answer, len(problem.classes)))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.scores.expand(len(inputs), *self.scores.shape)


def ready_candidates(problem: DeviceProblem) -> Iterator[Candidate]:
    """Yield the candidates that give useful answers as they are."""
    yield from _low_rank_network(problem)
    yield from _downscaled_network(problem)
    yield from bags_of_words(problem)
    yield Candidate(
        f"always {'giving one answer' if problem.labels.ndim > 1 else 'answering the commonest class'}",
        _ConstantAnswer(problem).to(problem.device),
        0,
    )


def untrained_candidates(problem: DeviceProblem) -> Iterator[Candidate]:
    """Yield the candidates that have new layers."""
    if problem.scoring.takes_maps:
        yield from _new_unet(problem)
        return
    yield from _head_on_frozen_layers(problem)
    yield from _head_on_downscaled_network(problem)
    yield from _new_networks(problem)


def _low_rank_network(problem: DeviceProblem) -> Iterator[Candidate]:
    whole = whole_operations(problem.workload.scenario)
    # A transformer's cost depends on the text's length, so its layers' costs cannot be held against the cuts'.
    if problem.allowed < _MIN_LOW_RANK_SHARE * whole or problem.workload.scenario.sends_tokens:
        return
    network = fast_copy(problem.workload.network.whole, problem.example)
    other_operations = whole - count_operations(network, problem.example)
    if lower_rank(network, problem.sample(whole), whole - problem.allowed, problem.device) is None:
        return
    try:
        network = fast_copy(nn.Sequential(network, SelectClasses(problem.classes)), problem.example, to_train=True)
        operations = other_operations + count_operations(network, problem.example)
    except AttributeError:  # The user's forward reads the weights of a layer that has been replaced.
        return
    if operations > problem.allowed:  # A layer that has two names has been replaced under only one.
        return
    description = "the network itself with layers of lower rank"
    if _can_be_trained(network, problem.example):
        yield Candidate(description, nn.Identity(), 0, network, operations, is_pretrained=True)
    else:
        yield Candidate(description, network, operations)


def _can_be_trained(network: nn.Module, example: Tensor) -> bool:
    """A network that was written for inference may overwrite what its gradient needs, or have no gradient."""
    try:
        with seeded(0, "trial step"), torch.enable_grad():
            light_copy(network).train().requires_grad_(True)(example.clone()).sum().backward()
    except (RuntimeError, TypeError):
        return False
    return True


def _downscaled_network(problem: DeviceProblem) -> Iterator[Candidate]:
    whole = problem.workload.network.whole
    if grid := _affordable_grid(problem, whole, whole_operations(problem.workload.scenario), problem.allowed):
        network = fast_copy(nn.Sequential(AsGrid(grid), whole, SelectClasses(problem.classes)), problem.example)
        description = f"the network itself on pictures of {grid[0]}×{grid[1]}"
        yield Candidate(description, network, count_operations(network, problem.example))


def _head_on_downscaled_network(problem: DeviceProblem) -> Iterator[Candidate]:
    """Smaller pictures shift the features that the last layer was trained on, so a new one may do better."""
    cut = problem.workload.scenario.cuts[-1]
    if cut.size != cut.shape[0]:  # The features have a grid, whose size would change.
        return
    edge = problem.workload.network.at(cut).edge
    room = 2 * cut.size * len(problem.classes)
    if grid := _affordable_grid(problem, edge, cut.edge_operations, problem.allowed - room):
        edge = fast_copy(nn.Sequential(AsGrid(grid), edge), problem.example)
        operations = count_operations(edge, problem.example)
        features = map_all(edge, problem.sample(operations), problem.device)
        if head := small_networks.dense_network(features, len(problem.classes), room, hidden_layers=0):
            description = f"the network itself on pictures of {grid[0]}×{grid[1]}, with a new last layer"
            yield Candidate(description, edge, operations, head.network.to(problem.device), head.operations)


def _affordable_grid(
    problem: DeviceProblem, network: nn.Module, operations: int, allowed: int
) -> tuple[int, int] | None:
    """Return the largest size of picture, below their own, at which a network fits. None if it takes no other size."""
    scenario = problem.workload.scenario
    if scenario.kind != "picture":
        return None
    network = fast_copy(network, problem.example)
    if count_operations(network, problem.example) != operations:  # It has products outside its layers.
        return None
    _, height, width = scenario.input_shape
    longest = max(height, width)

    def grid(side: int) -> tuple[int, int]:
        return max(1, height * side // longest), max(1, width * side // longest)

    def cost(side: int) -> int | None:
        with suppress(RuntimeError, AssertionError, ValueError):
            return count_operations(network, AsGrid(grid(side))(problem.example[:1]))
        return None

    # A size that the network refuses is too small for it, so the search goes on above that.
    side = largest_fitting(lambda side: (cost(side) or 0) <= allowed, _MIN_DOWNSCALED_SIDE, longest - 1)
    return grid(side) if side is not None and cost(side) is not None else None


def _head_on_frozen_layers(problem: DeviceProblem) -> Iterator[Candidate]:
    """Yield the network's layers up to the deepest cut that leaves room for a head."""
    classes = len(problem.classes)
    for cut in reversed(problem.workload.scenario.natural_cuts):
        room = min(problem.allowed - cut.edge_operations, _trainable_operations(problem))
        if room < 2 * cut.shape[0] * classes:
            continue
        edge = fast_copy(problem.workload.network.at(cut).edge, problem.example)
        if cut.masked:
            edge = nn.Sequential(edge, TokenMean(cut.shape))
        features = map_all(edge, problem.sample(cut.edge_operations + 100 * cut.size), problem.device)
        head = small_networks.convolutional_head(features, classes, room)
        if head := head or small_networks.dense_network(features, classes, room, hidden_layers=1):
            description = f"the network's own layers up to {cut.name}, with a new head"
            yield Candidate(description, edge, cut.edge_operations, head.network.to(problem.device), head.operations)
            return


def _new_networks(problem: DeviceProblem) -> Iterator[Candidate]:
    if not problem.example.is_floating_point():
        return
    sample = as_tensor(problem.sample(0))
    classes = len(problem.classes)
    allowed = min(problem.allowed, _trainable_operations(problem))
    networks = {"a small convolutional network": small_networks.convolutional_network(sample, classes, allowed)}
    is_picture = problem.workload.scenario.kind == "picture"
    if not (is_picture and any(networks.values()) and allowed > _MAX_DENSE_PICTURE_OPERATIONS):
        hidden_layers = 1 if is_picture else 2
        dense = small_networks.dense_network(sample, classes, allowed, hidden_layers=hidden_layers)
        networks["a small dense network"] = dense
    for description, sized in networks.items():
        if sized:
            yield Candidate(description, nn.Identity(), 0, sized.network.to(problem.device), sized.operations)


def _new_unet(problem: DeviceProblem) -> Iterator[Candidate]:
    """Yield a U-Net on the finest grid at which one of some width fits."""
    allowed = min(problem.allowed, _trainable_operations(problem))

    def build(stride: int, width: int) -> nn.Module:
        network = unet(problem.example.shape[1], len(problem.classes), (width, 2 * width, 3 * width), stride)
        return nn.Sequential(network, cast(nn.Module, problem.scoring.output_layer())).to(problem.device)

    def fits(stride: int, width: int) -> bool:
        return count_operations(build(stride, width), problem.example[:1]) <= allowed

    for stride in _UNET_STRIDES:
        if width := largest_fitting(partial(fits, stride), *_UNET_WIDTHS):
            network = fast_copy(build(stride, width), problem.example, to_train=True)
            yield Candidate("a small U-Net", nn.Identity(), 0, network, count_operations(network, problem.example))
            return


def _trainable_operations(problem: DeviceProblem) -> int:
    return int(problem.plan.operations / (TRAINING_COST_FACTOR * _MIN_EXAMPLES))
