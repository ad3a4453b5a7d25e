"""Small networks that tests of several packages use."""

from torch import nn
from torchvision import models


def transformer():
    """A vision transformer for 32×32 colour pictures and five classes."""
    network = models.VisionTransformer(32, 8, num_layers=2, num_heads=2, hidden_dim=16, mlp_dim=32, num_classes=5)
    nn.init.normal_(network.heads.head.weight)  # It starts at zero, which would make all outputs equal.
    return network
