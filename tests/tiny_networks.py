"""Small networks that tests of several packages use."""

from torch import nn
from torchvision import models


def transformer():
    network = models.VisionTransformer(32, 8, num_layers=2, num_heads=2, hidden_dim=16, mlp_dim=32, num_classes=5)
    nn.init.normal_(network.heads.head.weight)  # it starts at zero, where any two outputs are equal
    return network
