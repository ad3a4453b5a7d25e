"""What the two ways of training a bottleneck's coders are both given."""

from dataclasses import dataclass

from torch import nn

from shredder_core.defences.bottleneck import BottleneckSettings
from shredder_core.defences.bottleneck.channel import GaussianChannel
from shredder_core.defences.bottleneck.design import Design
from shredder_core.defences.bottleneck.pricing import Price
from shredder_core.ml.defence import Defence, Problem
from shredder_core.spec.schedule import Schedule


@dataclass(frozen=True)
class TrainingSetup:
    """A bottleneck that is ready to be trained in place."""

    problem: Problem
    settings: BottleneckSettings
    design: Design
    schedule: Schedule
    channel: GaussianChannel
    """The encoder with its noise, which is the defence's mechanism."""
    decoder: nn.Module
    """The first part of the defence's cloud."""
    defence: Defence
    price: Price
