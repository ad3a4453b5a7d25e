"""Tiny networks that are written as people write theirs. Each takes [inputs, 1, 8, 8] and most have five classes."""

import warnings
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.autograd import Variable
from torch.nn import functional as F
from torch.nn.utils import parametrizations

from shredder_core.ml.randomness import seeded

INPUTS = torch.rand(4, 1, 8, 8, generator=torch.Generator().manual_seed(0))
Pair = namedtuple("Pair", "features logits")


@dataclass
class Output:
    loss: object
    logits: object


class Net(nn.Module):
    """Two convolutions and two dense layers, run by `body(self, x)`. `layers` adds to them or replaces them."""

    def __init__(self, body=None, **layers):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 2, 3, 2), nn.Tanh(), nn.Conv2d(2, 4, 2), nn.Tanh())
        self.hidden = nn.Linear(16, 6)
        self.out = nn.Linear(6, 5)
        for name, make in layers.items():
            self.add_module(name, make())
        self.body = body or Net.logits

    def embed(self, x):
        return self.hidden(self.features(x).flatten(1)).tanh()

    def logits(self, x):
        return self.out(self.embed(x))

    def forward(self, x):
        return self.body(self, x)


class WithOptions(Net):
    def forward(self, x, labels=None, return_features=False, *, scale=1.0, **ignored):
        features = self.embed(x)
        if return_features:
            return features
        logits = self.out(features) * scale
        return logits if labels is None else F.cross_entropy(logits, labels)


class Masked(Net):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", torch.full((9, 9), -torch.inf).triu(1))

    def forward(self, x):
        h = self.features(x).flatten(2)
        batch, length, _ = h.shape
        weights = (h @ h.transpose(1, 2) + self.mask[:length, :length]).softmax(-1)
        return self.out(self.hidden((weights @ h).reshape(batch, -1)))


def make(body=None, kind=Net, seed=0, **layers):
    with seeded(seed, "network"), warnings.catch_warnings(action="ignore"):
        return (kind(body, **layers) if body or layers else kind()).eval()


def head(net, h):
    return net.out(net.hidden(h).tanh())


def both(arrange):
    def body(net, x):
        features = net.embed(x)
        return arrange(net.out(features), features)

    return {"body": body}


def size_read_first(net, x):
    batch, _, height, _ = x.shape
    return head(net, net.features(x).view(batch, 2 * height))


def checks_its_input(net, x):
    assert isinstance(x, torch.Tensor)
    if x.dim() == 3:
        x = x[None]
    h = net.features(x)
    return head(net, h.view(*h.shape[:-3], np.prod(h.shape[2:]) * int(h.size(1))))


def plus_zeros(net, x):
    h = net.embed(x)
    return net.out(h + torch.zeros(h.size(0), h.size(1)))


def squeezed(net, x):
    return net.out(net.hidden(net.features(x).mean((2, 3), keepdim=True).repeat(1, 4, 1, 1).squeeze()).tanh())


# These compute just what `Net.logits` does, and so should have its cuts.
SAME_AS_PLAIN = {
    "scores first": both(lambda logits, h: (logits, h)),
    "features first": both(lambda logits, h: [F.normalize(h), logits]),
    "dict": both(lambda logits, h: {"embedding": h, "logits": logits}),
    "dict of other names": both(lambda logits, h: {"z": h, "y": logits}),
    "named tuple": both(lambda logits, h: Pair(h, logits)),
    "dataclass": both(lambda logits, h: Output(None, logits)),
    "namespace": both(lambda logits, h: SimpleNamespace(logits=logits)),
    "softmax method": both(lambda logits, h: logits.softmax(1)),
    "softmax function": both(lambda logits, h: (F.softmax(logits, dim=-1).view(-1, 5), h)),
    "softmax layer": {"body": lambda net, x: net.last(net.logits(x)), "last": lambda: nn.Softmax(1)},
    "sigmoid in place": both(lambda logits, h: logits.sigmoid_()),
    "second head": {"body": lambda net, x: (net.logits(x), net.side(x.flatten(1))), "side": lambda: nn.Linear(64, 2)},
    "options": {"kind": WithOptions},
    "size": {"body": lambda net, x: head(net, net.features(x).view(x.size(0), -1))},
    "len": {"body": lambda net, x: head(net, net.features(x).view(len(x), -1))},
    "shape": {"body": size_read_first},
    "checks": {"body": checks_its_input},
    "zeros": {"body": plus_zeros},
}
NORMS = {
    "old weight norm": nn.utils.weight_norm,
    "new weight norm": parametrizations.weight_norm,
    "old spectral norm": nn.utils.spectral_norm,
    "new spectral norm": parametrizations.spectral_norm,
}


def recurrent(body, kind=nn.LSTM, width=6, **options):
    return {"body": body, "features": lambda: kind(8, 6, **options), "hidden": lambda: nn.Linear(width, 6)}


def last_step(net, x):
    steps, _ = net.features(x[:, 0])
    return head(net, steps[:, -1])


def last_state(net, x):
    start = Variable(torch.zeros(3, x.size(0), 6)).to(x.device)
    _, (state, _) = net.features(x[:, 0], (start, start))
    return head(net, state[-1])


def time_first(net, x):
    steps, _ = net.features(x[:, 0].transpose(0, 1))
    steps, _ = net.second(steps)
    return head(net, steps.view(8, x.size(0), 6)[-1])


def cell_in_a_loop(net, x):
    state = x.new_zeros(len(x), 6)
    for step in range(x.size(2)):
        state = net.features(x[:, 0, step], state)
    return head(net, state)


# Each with the operations of its recurrent layers: two for each weight, at each of eight steps.
RECURRENT = {
    "lstm": (recurrent(last_step, batch_first=True), 16 * 24 * 14),
    "gru": (recurrent(last_step, nn.GRU, batch_first=True), 16 * 18 * 14),
    "rnn": (recurrent(last_step, nn.RNN, batch_first=True), 16 * 6 * 14),
    "bidirectional": (recurrent(last_step, width=12, batch_first=True, bidirectional=True), 2 * 16 * 24 * 14),
    "three layers": (recurrent(last_state, batch_first=True, num_layers=3), 16 * 24 * (14 + 12 + 12)),
    "time first": (recurrent(time_first) | {"second": lambda: nn.LSTM(6, 6)}, 16 * 24 * (14 + 12)),
    "cell": (recurrent(cell_in_a_loop, nn.GRUCell), 16 * 18 * 14),
}
ONE_OUTPUT = {
    "column": lambda net, x: net.logits(x),
    "vector": lambda net, x: net.logits(x)[:, 0],
    "squeezed": lambda net, x: net.logits(x).squeeze(),
    "sigmoid": lambda net, x: torch.sigmoid(net.logits(x)).squeeze(1),
}
EVERY_KIND = {
    **SAME_AS_PLAIN,
    **{name: {"hidden": lambda norm=norm: norm(nn.Linear(16, 6))} for name, norm in NORMS.items()},
    **{name: options for name, (options, _) in RECURRENT.items()},
    **{f"one output, {name}": {"body": body, "out": lambda: nn.Linear(6, 1)} for name, body in ONE_OUTPUT.items()},
    "squeeze": {"body": squeezed},
    "mask": {"kind": Masked},
}
