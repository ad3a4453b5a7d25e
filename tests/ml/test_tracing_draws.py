"""No way of recording a graph may freeze a mechanism's noise."""

import pytest
import torch
from torch import nn

from shredder_core import ShredderError
from shredder_core.defences.gaussian.defence import GaussianNoise
from shredder_core.defences.laplace.defence import LaplaceNoise
from shredder_core.defences.random_pruning.defence import RandomPruning
from shredder_core.defences.shredder.collection import NoiseCollection
from shredder_core.ml.randomness import SecureGenerator, seeded_generator

pytestmark = pytest.mark.filterwarnings("ignore")
EXAMPLE = torch.ones(2, 8)
MECHANISMS = [
    GaussianNoise(1.0),
    LaplaceNoise(1.0),
    RandomPruning(0.5),
    NoiseCollection.fitted_to({"additive": torch.arange(16.0).view(2, 8)}),
]
RECORDERS = {
    "jit.trace": lambda module: torch.jit.trace(module, EXAMPLE, check_trace=False),
    "export": lambda module: torch.export.export(module, (EXAMPLE,)),
    "fx": torch.fx.symbolic_trace,
}


class Sender(nn.Module):
    def __init__(self, mechanism, random):
        super().__init__()
        self.send = lambda activation: mechanism(activation, random)

    def forward(self, activation):
        return self.send(activation)


@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("random", [SecureGenerator, lambda: seeded_generator(0, "test")], ids=["secure", "seeded"])
@pytest.mark.parametrize("mechanism", MECHANISMS, ids=lambda mechanism: type(mechanism).__name__)
def test_a_mechanism_refuses_to_be_recorded(mechanism, random, recorder):
    sender = Sender(mechanism, random())
    with pytest.raises(ShredderError, match="export_onnx"):
        RECORDERS[recorder](sender)
    assert not torch.equal(sender(EXAMPLE.repeat(9, 1)), sender(EXAMPLE.repeat(9, 1)))


@pytest.mark.parametrize("dynamo", [True, False])
def test_torchs_own_onnx_export_is_refused(tmp_path, dynamo):
    with pytest.raises(Exception, match="noise would be frozen"):
        torch.onnx.export(Sender(MECHANISMS[0], SecureGenerator()), (EXAMPLE,), tmp_path / "edge.onnx", dynamo=dynamo)
    assert not list(tmp_path.iterdir())


def test_a_compiled_mechanism_draws_on_every_call():
    compiled = torch.compile(Sender(MECHANISMS[0], SecureGenerator()), backend="eager")
    assert len({compiled(EXAMPLE).numpy().tobytes() for _ in range(3)}) == 3
