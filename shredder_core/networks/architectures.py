"""Building the architectures that Shredder knows by name.

A scenario's fingerprint covers the names of these classes and of their layers. Renaming one orphans its stored runs.
"""

from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn

from shredder_core.ml.unet import unet
from shredder_core.spec.architectures import find_architecture
from shredder_core.spec.input_kind import looks_time_first

Shape = tuple[int, ...]
"""The shape of one input."""


def lenet(classes: int, shape: Shape = (1, 32, 32)) -> nn.Sequential:
    """LeNet-5 as the Shredder papers use it, for 32×32 pictures in [0, 1]."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(shape[0], 6, 5),
            relu1=nn.ReLU(),
            pool1=nn.MaxPool2d(2),
            conv2=nn.Conv2d(6, 16, 5),
            relu2=nn.ReLU(),
            pool2=nn.MaxPool2d(2),
            conv3=nn.Conv2d(16, 120, 5),
            relu3=nn.ReLU(),
            flatten=nn.Flatten(),
            fc1=nn.Linear(120, 84),
            relu4=nn.ReLU(),
            fc2=nn.Linear(84, classes),
        )
    )


class Residual(nn.Module):
    """Two 3×3 convolutions and a shortcut. A block that changes the number of channels halves the sides."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = 1 if in_channels == out_channels else 2
        self.body = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(),
            nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False),
            nn.BatchNorm2d(out_channels),
        )
        projection = [nn.Conv2d(in_channels, out_channels, 1, stride, bias=False), nn.BatchNorm2d(out_channels)]
        self.shortcut = nn.Identity() if in_channels == out_channels else nn.Sequential(*projection)
        self.relu = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.relu(self.body(x) + self.shortcut(x))


def resnet14(classes: int, shape: Shape) -> nn.Sequential:
    """A residual network of 14 layers for 32×32 pictures, small enough to explore on a laptop."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(shape[0], 16, 5, 2, 2, bias=False),
            norm=nn.BatchNorm2d(16),
            relu=nn.ReLU(),
            layer1=nn.Sequential(Residual(16, 16), Residual(16, 16)),
            layer2=nn.Sequential(Residual(16, 32), Residual(32, 32)),
            layer3=nn.Sequential(Residual(32, 64), Residual(64, 64)),
            pool=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),
            fc=nn.Linear(64, classes),
        )
    )


def _convolution(index: int, in_channels: int, out_channels: int, *, pool: bool) -> dict[str, nn.Module]:
    """Return a 3×3 convolution, its normalisation, its ReLU and any pooling, by name."""
    layers: dict[str, nn.Module] = {
        f"conv{index}": nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False),
        f"norm{index}": nn.BatchNorm2d(out_channels),
        f"relu{index}": nn.ReLU(),
    }
    if pool:
        layers[f"pool{index}"] = nn.MaxPool2d(2)
    return layers


def _dense(*widths: int) -> dict[str, nn.Module]:
    """Return a flattening and then dense layers from each width to the next, by name."""
    layers: dict[str, nn.Module] = {"flatten": nn.Flatten()}
    for index, (in_features, out_features) in enumerate(pairwise(widths), 1):
        if index > 1:
            layers |= {f"fc{index - 1}_relu": nn.ReLU(), f"fc{index - 1}_dropout": nn.Dropout(0.2)}
        layers[f"fc{index}"] = nn.Linear(in_features, out_features)
    return layers


def cifar(classes: int, shape: Shape) -> nn.Sequential:
    """Two convolutions and three dense layers, the depth of the Shredder papers' CIFAR-10 network."""
    channels, height, width = shape
    layers = _convolution(1, channels, 32, pool=True) | _convolution(2, 32, 48, pool=True)
    features = 48 * (height // 4) * (width // 4)
    return nn.Sequential(OrderedDict(layers | _dense(features, 192, 96, classes)))


def convnet(classes: int, shape: Shape) -> nn.Sequential:
    """Four convolutions and three dense layers. It is `cifar` with two more convolutions, and far more accurate."""
    channels, height, width = shape
    layers = _convolution(1, channels, 32, pool=True) | _convolution(2, 32, 48, pool=True)
    layers |= _convolution(3, 48, 64, pool=False) | _convolution(4, 64, 64, pool=True)
    features = 64 * (height // 8) * (width // 8)
    return nn.Sequential(OrderedDict(layers | _dense(features, 192, 96, classes)))


def svhn(classes: int, shape: Shape) -> nn.Sequential:
    """Seven convolutions and one dense layer, the depth of the papers' SVHN network."""
    channels, height, width = shape
    layers: dict[str, nn.Module] = {}
    for index, (in_channels, out_channels) in enumerate(pairwise((channels, 24, 24, 48, 48, 64, 64, 64)), 1):
        layers |= _convolution(index, in_channels, out_channels, pool=index % 2 == 0)
    features = 64 * (height // 8) * (width // 8)
    return nn.Sequential(OrderedDict(layers | _dense(features, classes)))


def mlp(classes: int, shape: Shape) -> nn.Sequential:
    """Three dense layers, for rows of numbers."""
    return nn.Sequential(OrderedDict({"norm": nn.BatchNorm1d(shape[0])} | _dense(shape[0], 128, 64, classes)))


def small_unet(classes: int, shape: Shape) -> nn.Sequential:
    """A U-Net of four levels, which gives each pixel a score for each class."""
    return unet(shape[0], classes, (8, 16, 32, 48))


class _ChannelsFirst(nn.Module):
    """Turns [n, tokens, width] into the [n, width, tokens] that convolutions take."""

    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2)


def conv1d(classes: int, shape: Shape) -> nn.Sequential:
    """Three convolutions over time and two dense layers, for signals. Its first layer standardises each channel."""
    is_time_first = looks_time_first(shape)
    channels = shape[1] if is_time_first else shape[0]
    layers: dict[str, nn.Module] = {"turn": _ChannelsFirst()} if is_time_first else {}
    layers["norm"] = nn.BatchNorm1d(channels)
    for index, (in_channels, out_channels) in enumerate(pairwise((channels, 32, 64, 64)), 1):
        layers |= {
            f"conv{index}": nn.Conv1d(in_channels, out_channels, 5, padding=2, bias=False),
            f"norm{index}": nn.BatchNorm1d(out_channels),
            f"relu{index}": nn.ReLU(),
            f"pool{index}": nn.MaxPool1d(2, ceil_mode=True),
        }
    return nn.Sequential(OrderedDict(layers | {"pool": nn.AdaptiveAvgPool1d(1)} | _dense(64, 64, classes)))


class _TextBlock(nn.Module):
    """A residual convolution that starts near the identity, then halves the length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(width, width, 3, padding=1)
        self.halve = nn.AvgPool1d(2)
        nn.init.normal_(self.convolution.weight, std=0.01)

    def forward(self, x: Tensor) -> Tensor:
        return self.halve(x + self.convolution(x).relu())


def text(classes: int, vocabulary_size: int, width: int) -> nn.Sequential:
    """Three convolutions and two dense layers, the depth of the papers' 20 Newsgroups network."""
    layers: dict[str, nn.Module] = {"embed": nn.Embedding(vocabulary_size, width), "turn": _ChannelsFirst()}
    layers |= {f"conv{index}": _TextBlock(width) for index in (1, 2, 3)}
    return nn.Sequential(OrderedDict(layers | {"pool": nn.AdaptiveAvgPool1d(1)} | _dense(width, 128, classes)))


_BUILDERS: dict[str, Callable[[int, Shape], nn.Module]] = {
    "lenet": lenet,
    "resnet14": resnet14,
    "convnet": convnet,
    "cifar": cifar,
    "svhn": svhn,
    "unet": small_unet,
    "conv1d": conv1d,
    "mlp": mlp,
}
_TEXT_WIDTHS = {"text": 96, "text_small": 60}


def build(architecture: str, classes: int, shape: Shape = (1, 32, 32), vocabulary_size: int = 0) -> nn.Module:
    """Build an untrained network, one of Shredder's or torchvision's. Only text has a `vocabulary_size`."""
    name = find_architecture(architecture).name
    if name in _TEXT_WIDTHS:
        return text(classes, vocabulary_size, _TEXT_WIDTHS[name])
    if name in _BUILDERS:
        return _BUILDERS[name](classes, shape)
    from torchvision import models  # slow to import

    if name.startswith("vit"):
        return models.get_model(name, num_classes=classes, image_size=shape[1])
    return models.get_model(name, num_classes=classes)
