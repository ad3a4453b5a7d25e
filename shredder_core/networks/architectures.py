"""The architectures that Shredder knows by name."""

from collections import OrderedDict
from collections.abc import Callable

from torch import Tensor, nn

from shredder_core.errors import unknown


def lenet(classes: int) -> nn.Sequential:
    """LeNet-5 as the Shredder papers use it, for 32×32 grey pictures in [0, 1]."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(1, 6, 5),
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


def resnet14(classes: int) -> nn.Sequential:
    """A residual network of 14 layers for 32×32 grey pictures, small enough to explore on a laptop."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(1, 16, 5, 2, 2, bias=False),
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


ARCHITECTURES: dict[str, Callable[[int], nn.Module]] = {"lenet": lenet, "resnet14": resnet14}


def build(architecture: str, classes: int) -> nn.Module:
    if architecture not in ARCHITECTURES:
        raise unknown("architecture", architecture, ARCHITECTURES)
    return ARCHITECTURES[architecture](classes)
