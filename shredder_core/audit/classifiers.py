"""The small networks with which the first pass infers a private label."""

import copy
import math
from collections.abc import Sequence

from torch import Tensor, nn

from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.ml.batches import Rows, as_tensor
from shredder_core.ml.layers import (
    ChannelStatistics,
    RestoreMoments,
    Standardise,
    dense_input_layers,
    is_long,
    is_spatial,
)
from shredder_core.ml.padding import TokenMean

# Reports, artefacts and the cache hold these names.
CLOUD_SHAPED = "cloud-shaped"
DENSE = "dense"
CONVOLUTIONAL = "convolutional"
WHITENED = "whitened"
POOLED = "pooled"
TOKEN_MEAN = "token mean"

# A cloud half beyond either limit is not fine-tuned. It is frozen, and only a head on top of it is trained.
_MAX_FINE_TUNED_OPERATIONS = 3e7
_MAX_FINE_TUNED_PARAMETERS = 2e6
_CONVOLUTION_WIDTHS = (32, 64, 64, 96, 96, 96, 96)
_FINAL_SIDE = 4
# The first convolution keeps the resolution of an activation whose shorter side is at most this.
_FIRST_UNSTRIDED_SIDE = 16


class AlwaysEval(nn.Module):
    """Keeps a module in evaluation mode, so that training does not move its BatchNorm statistics."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module.eval()

    def train(self, mode: bool = True) -> "AlwaysEval":
        return self

    def forward(self, sent: Tensor) -> Tensor:
        return self.module(sent)


def architectures_for(sent_shape: tuple[int, ...]) -> list[str]:
    """Return the names of the first pass's architectures that suit what is sent."""
    suits = {
        CLOUD_SHAPED: True,
        DENSE: True,
        CONVOLUTIONAL: is_spatial(sent_shape),
        WHITENED: is_long(sent_shape),
        POOLED: math.prod(sent_shape[1:]) > 1,
    }
    return [architecture for architecture, is_suitable in suits.items() if is_suitable]


def dense(sent_shape: tuple[int, ...], classes: int) -> AttackerNetwork:
    """Build a multi-layer perceptron on the flattened, standardised activation."""
    front, features = dense_input_layers(sent_shape)
    return _perceptron(front, features, classes)


def whitened(sent_shape: tuple[int, ...], classes: int) -> AttackerNetwork:
    """Build the same for a long activation, whose loudest directions it turns down first."""
    front, features = dense_input_layers(sent_shape, whiten_long=True)
    return _perceptron(front, features, classes)


def pooled(sent_shape: tuple[int, ...], classes: int) -> AttackerNetwork:
    """Build a multi-layer perceptron on each channel's statistics, which few rows are enough to learn from."""
    front, features = dense_input_layers((3 * sent_shape[0],))
    return _perceptron([ChannelStatistics(), *front], features, classes)


def token_mean(sent_shape: tuple[int, ...], classes: int) -> AttackerNetwork:
    """Build a multi-layer perceptron on the mean of a text's token vectors."""
    front, features = dense_input_layers(sent_shape[:1])
    return _perceptron([TokenMean(sent_shape), *front], features, classes)


def convolutional(sent_shape: tuple[int, ...], classes: int) -> AttackerNetwork:
    """Build a convolutional network that halves the activation's sides until they are small."""
    channels, height, width = sent_shape
    layers: list[nn.Module] = []
    operations = 0
    for depth, out_channels in enumerate(_CONVOLUTION_WIDTHS):
        unstrided_side = _FIRST_UNSTRIDED_SIDE if depth == 0 else _FINAL_SIDE
        stride = 2 if min(height, width) > unstrided_side else 1
        height, width = math.ceil(height / stride), math.ceil(width / stride)
        layers += [
            nn.Conv2d(channels, out_channels, 3, stride, 1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(),
        ]
        operations += 2 * 3 * 3 * channels * out_channels * height * width
        channels = out_channels
        if depth > 0 and min(height, width) <= _FINAL_SIDE:
            break
    head = [nn.Flatten(), nn.Dropout(0.3), nn.Linear(channels * height * width, classes)]
    return AttackerNetwork([Standardise(sent_shape)], nn.Sequential(*layers, *head), operations)


def cloud_shaped(cloud: nn.Module, operations: int, cloud_inputs: Rows, classes: int) -> AttackerNetwork:
    """Build a copy of the cloud half, with its trained weights and a new last layer.

    `cloud_inputs` are examples of what the cloud half was trained on. What is sent is given their mean and scale.
    """
    example = as_tensor(cloud_inputs[:2]).cpu()
    trunk = copy.deepcopy(cloud).cpu()
    features = trunk(example).shape[1]
    linear_names = [name for name, layer in trunk.named_modules() if isinstance(layer, nn.Linear)]
    if linear_names and trunk.get_submodule(linear_names[-1]).out_features == features:
        trunk.set_submodule(linear_names[-1], nn.Identity())
    try:
        output = trunk(example).flatten(1)
    except RuntimeError:
        output = None
    if output is not None and len(output) == len(example):
        features = output.shape[1]
    else:  # A later operation depends on the last layer's shape, so the layer stays and its scores are the features.
        trunk = copy.deepcopy(cloud).cpu()

    front: list[nn.Module] = [Standardise(tuple(cloud_inputs.shape[1:])), RestoreMoments(cloud_inputs)]
    parameters = sum(parameter.numel() for parameter in trunk.parameters())
    if operations > _MAX_FINE_TUNED_OPERATIONS or parameters > _MAX_FINE_TUNED_PARAMETERS:
        vector_layers, vector_size = dense_input_layers((features,))
        return _perceptron([*front, AlwaysEval(trunk).requires_grad_(False), *vector_layers], vector_size, classes)
    body = nn.Sequential(AlwaysEval(trunk).requires_grad_(True), nn.Flatten(), nn.Linear(features, classes))
    learning_rate = 5e-3 if operations < 1e6 else 2e-3
    return AttackerNetwork(front, body, operations + 2 * features * classes, learning_rate=learning_rate)


def _perceptron(front: Sequence[nn.Module], features: int, classes: int) -> AttackerNetwork:
    """Put two hidden layers and a classifier behind a front that gives vectors of `features` values."""
    body = nn.Sequential(
        nn.Dropout(0.2) if features > 1024 else nn.Identity(),
        nn.Linear(features, 256),
        nn.ReLU(),
        nn.Linear(256, 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )
    return AttackerNetwork(front, body, operations=2 * (features * 256 + 256 * 128 + 128 * classes))


BUILDERS = {DENSE: dense, CONVOLUTIONAL: convolutional, WHITENED: whitened, POOLED: pooled, TOKEN_MEAN: token_mean}
"""The architectures that need nothing but the shape of what is sent and the number of classes."""
