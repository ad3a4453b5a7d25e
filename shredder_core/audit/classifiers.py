"""The networks with which an attacker guesses the private label."""

import copy
import math

from torch import Tensor, nn

from shredder_core.audit.learner import Learner
from shredder_core.ml.batches import Rows, as_tensor
from shredder_core.ml.layers import RestoreMoments, Standardise, as_vectors, is_spatial

# Beyond either of these, the cloud half's layers are used as they are and only a new head is trained.
_TUNED_OPERATIONS, _TUNED_PARAMETERS = 3e7, 2e6


class Steady(nn.Module):
    """A module that stays in evaluation mode, so that its BatchNorm statistics keep their meaning."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module.eval()

    def train(self, mode: bool = True) -> "Steady":
        return self

    def forward(self, sent: Tensor) -> Tensor:
        return self.module(sent)


def dense(shape: tuple[int, ...], classes: int) -> Learner:
    front, size = as_vectors(shape)
    return Learner(front, *_perceptron(size, classes))


def convolutional(shape: tuple[int, ...], classes: int) -> Learner:
    """Halves the sides until they are small, widening as it goes."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    operations = 0
    for after in (32, 64, 64, 96, 96, 96, 96):
        stride = 2 if min(height, width) > (4 if layers else 16) else 1
        height, width = math.ceil(height / stride), math.ceil(width / stride)
        layers += [nn.Conv2d(channels, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        operations += 18 * channels * after * height * width
        channels = after
        if len(layers) > 3 and min(height, width) <= 4:
            break
    head = [nn.Flatten(), nn.Dropout(0.3), nn.Linear(channels * height * width, classes)]
    return Learner([Standardise(shape)], nn.Sequential(*layers, *head), operations)


def cloud_shaped(cloud: nn.Module, operations: int, expected: Rows, classes: int) -> Learner:
    """The cloud half, from its own weights, with a new last layer. `expected` is what it is used to receiving."""
    shape, example = tuple(expected.shape[1:]), as_tensor(expected[:2]).cpu()
    trunk = copy.deepcopy(cloud).cpu()
    width = trunk(example).shape[1]
    linear = [name for name, layer in trunk.named_modules() if isinstance(layer, nn.Linear)]
    if linear and trunk.get_submodule(linear[-1]).out_features == width:
        trunk.set_submodule(linear[-1], nn.Identity())
    try:
        width = trunk(example).flatten(1).shape[1]
    except RuntimeError:  # what follows the last layer needs its shape, so the scores must serve as features
        trunk = copy.deepcopy(cloud).cpu()
    front: list[nn.Module] = [Standardise(shape), RestoreMoments(expected)]
    if operations > _TUNED_OPERATIONS or sum(p.numel() for p in trunk.parameters()) > _TUNED_PARAMETERS:
        vectors, size = as_vectors((width,))
        return Learner([*front, Steady(trunk).requires_grad_(False), *vectors], *_perceptron(size, classes))
    body = nn.Sequential(Steady(trunk).requires_grad_(True), nn.Flatten(), nn.Linear(width, classes))
    return Learner(front, body, operations + 2 * width * classes, rate=5e-3 if operations < 1e6 else 2e-3)


def kinds(shape: tuple[int, ...]) -> list[str]:
    return ["cloud-shaped", "dense", *(["convolutional"] if is_spatial(shape) else [])]


def _perceptron(size: int, classes: int) -> tuple[nn.Module, int]:
    body = nn.Sequential(
        nn.Dropout(0.2) if size > 1024 else nn.Identity(),
        nn.Linear(size, 256),
        nn.ReLU(),
        nn.Linear(256, 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )
    return body, 2 * (size * 256 + 256 * 128 + 128 * classes)
