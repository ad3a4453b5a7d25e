"""Cutting models of transformers whose blocks are not a plain stack."""

import pytest
import tiny_hub_models as tiny
import torch
import transformers
from torch import nn

from shredder_core import ShredderError
from shredder_core.networks.adapters import PictureAdapter
from shredder_core.networks.blocks import BlockNetwork
from shredder_core.networks.hub_models import adapt
from shredder_core.spec.scenario import PADDING

WINDOWS = {"num_heads": [1, 2, 2], "window_size": 2}


class Looped(nn.Module):
    """Runs the first `count` of its two blocks, and reads a tensor of each."""

    def __init__(self, count):
        super().__init__()
        self.count = count
        self.blocks = nn.ModuleList(nn.Linear(3, 3) for _ in range(2))

    def forward(self, pixel_values):
        hidden = pixel_values.flatten(1)
        for block in self.blocks[: self.count]:
            hidden = block(hidden) + block.bias
        return hidden


@pytest.mark.parametrize(
    ("model_type", "settings"), [("swin", WINDOWS), ("swinv2", WINDOWS), ("focalnet", {"hidden_sizes": [8, 16, 32]})]
)
def test_a_model_that_halves_its_grid_is_cut_after_each_stage(model_type, settings):
    torch.manual_seed(0)
    sizes = {"image_size": 16, "patch_size": 2, "embed_dim": 8, "depths": [2, 1, 1], "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(model_type, **sizes | settings)
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    network = BlockNetwork(adapt(model, (3, 16, 16)), torch.rand(2, 3, 16, 16))
    shapes = {cut.name: cut.shape for cut in network.cuts}
    assert shapes == {"embeddings": (64, 8), "block1": (16, 16), "block2": (4, 32), "block3": (4, 32)}
    pictures = torch.rand(3, 3, 16, 16)
    for halves in map(network.at, network.cuts):
        torch.testing.assert_close(halves.cloud(halves.edge(pictures)), model(pictures).logits)


@pytest.mark.parametrize("groups", [1, 2])
def test_a_model_with_shared_layers_is_cut_after_its_embeddings(groups):
    settings = {"embedding_size": 8, "num_hidden_layers": 4, "num_hidden_groups": groups}
    model = tiny.text_model("albert", transformers.AutoModelForSequenceClassification, **settings)
    network = BlockNetwork(adapt(model, (5,)), torch.tensor([[2, 5, 6, 7, 3], [2, 8, 3, PADDING, PADDING]]))
    (cut,) = network.cuts
    assert (cut.name, cut.shape) == ("embeddings", (32, 5))
    assert cut.edge_operations == 2 * 5 * 8 * 32  # Each token is projected to the layers' width.
    assert "share their weights" in network.notice
    halves = network.at(cut)
    texts = [[2, 9, 3], [2, 11, 12, 13, 3]]
    sent = halves.edge(torch.tensor([text + [PADDING] * (5 - len(text)) for text in texts]))
    torch.testing.assert_close(halves.cloud(sent), torch.cat([model(torch.tensor([text])).logits for text in texts]))


def test_the_cause_of_a_lost_cut_is_given():
    network = BlockNetwork(PictureAdapter(Looped(2), (3, 1, 1)), torch.rand(2, 3, 1, 1))
    assert [cut.name for cut in network.cuts] == ["embeddings"]
    assert "no cut at block1, block2" in network.notice
    assert "no attribute 'bias'" in network.notice


def test_a_model_that_leaves_blocks_out_is_refused_with_the_cause():
    with pytest.raises(ShredderError, match="runs only 1 of its 2 blocks"):
        BlockNetwork(PictureAdapter(Looped(1), (3, 1, 1)), torch.rand(2, 3, 1, 1))
