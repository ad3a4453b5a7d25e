"""Building the architectures that Shredder knows by name."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn

from shredder_core.spec.architectures import find_architecture

Shape = tuple[int, ...]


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
    """Two 3×3 convolutions and a shortcut. Widening halves the picture's sides."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = 1 if before == after else 2
        self.body = nn.Sequential(
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(),
            nn.Conv2d(after, after, 3, 1, 1, bias=False),
            nn.BatchNorm2d(after),
        )
        projection = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.shortcut = nn.Identity() if before == after else nn.Sequential(*projection)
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


def _convolution(index: int, before: int, after: int, *, pool: bool) -> dict[str, nn.Module]:
    layers = {f"conv{index}": nn.Conv2d(before, after, 3, padding=1, bias=False), f"norm{index}": nn.BatchNorm2d(after)}
    return layers | {f"relu{index}": nn.ReLU()} | ({f"pool{index}": nn.MaxPool2d(2)} if pool else {})


def _dense(*widths: int) -> dict[str, nn.Module]:
    layers: dict[str, nn.Module] = {"flatten": nn.Flatten()}
    for index, (before, after) in enumerate(pairwise(widths), 1):
        if index > 1:
            layers |= {f"fc{index - 1}_relu": nn.ReLU(), f"fc{index - 1}_dropout": nn.Dropout(0.2)}
        layers[f"fc{index}"] = nn.Linear(before, after)
    return layers


def cifar(classes: int, shape: Shape) -> nn.Sequential:
    """Two convolutions and three dense layers, the depth of the Shredder papers' CIFAR-10 network."""
    layers = _convolution(1, shape[0], 32, pool=True) | _convolution(2, 32, 48, pool=True)
    return nn.Sequential(OrderedDict(layers | _dense(48 * (shape[1] // 4) * (shape[2] // 4), 192, 96, classes)))


def svhn(classes: int, shape: Shape) -> nn.Sequential:
    """Seven convolutions and one dense layer, the depth of the papers' SVHN network."""
    layers: dict[str, nn.Module] = {}
    for index, (before, after) in enumerate(pairwise((shape[0], 24, 24, 48, 48, 64, 64, 64)), 1):
        layers |= _convolution(index, before, after, pool=index % 2 == 0)
    return nn.Sequential(OrderedDict(layers | _dense(64 * (shape[1] // 8) * (shape[2] // 8), classes)))


def mlp(classes: int, shape: Shape) -> nn.Sequential:
    return nn.Sequential(OrderedDict({"norm": nn.BatchNorm1d(shape[0])} | _dense(shape[0], 128, 64, classes)))


class _ChannelsFirst(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2)  # [n, width, tokens]


class _TextBlock(nn.Module):
    """A residual convolution that starts near the identity, then halves the length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution, self.halve = nn.Conv1d(width, width, 3, padding=1), nn.AvgPool1d(2)
        nn.init.normal_(self.convolution.weight, std=0.01)

    def forward(self, x: Tensor) -> Tensor:
        return self.halve(x + self.convolution(x).relu())


def text(classes: int, words: int) -> nn.Sequential:
    """Three convolutions and two dense layers, the depth of the papers' 20 Newsgroups network."""
    width = 96
    layers: dict[str, nn.Module] = {"embed": nn.Embedding(words, width), "turn": _ChannelsFirst()}
    layers |= {f"conv{index}": _TextBlock(width) for index in (1, 2, 3)}
    return nn.Sequential(OrderedDict(layers | {"pool": nn.AdaptiveAvgPool1d(1)} | _dense(width, 128, classes)))


_OWN: dict[str, Callable[[int, Shape], nn.Module]] = {
    "lenet": lenet,
    "resnet14": resnet14,
    "cifar": cifar,
    "svhn": svhn,
    "mlp": mlp,
}


def build(architecture: str, classes: int, shape: Shape = (1, 32, 32), words: int = 0) -> nn.Module:
    """A new network for inputs of `shape`, or for text in a vocabulary of so many `words`."""
    name = find_architecture(architecture).name
    if name == "text":
        return text(classes, words)
    if name in _OWN:
        return _OWN[name](classes, shape)
    from torchvision import models

    return models.get_model(name, num_classes=classes, **({"image_size": shape[1]} if name.startswith("vit") else {}))
