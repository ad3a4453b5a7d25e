"""Bundles that release 1 exported, of networks that are now traced differently."""

import pytest
import torch
from helpers import ROOT
from ordinary_networks import EVERY_KIND, INPUTS, make
from safetensors.numpy import save
from torch import nn

from shredder_core.defences.probe import probe_input
from shredder_core.deploy import files
from shredder_core.deploy.halves import PROBE, load_half
from shredder_core.ml.modules import state_arrays
from shredder_core.networks.cutting import CutNetwork
from shredder_core.system.arrays import add_prefix


class WithFlag(nn.Module):
    """Release 1 could cut this only between its two children."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 2, 3, 2), nn.Tanh())
        self.classifier = nn.Linear(18, 5)

    def forward(self, x, return_features=False):
        features = self.features(x)
        return features if return_features else self.classifier(features.flatten(1))


@pytest.mark.parametrize(
    "options", [EVERY_KIND["softmax layer"], EVERY_KIND["size"], {"kind": WithFlag}], ids=["softmax", "size", "flag"]
)
def test_an_earlier_cloud_opens_and_gives_logits(tmp_path, options):
    earlier = CutNetwork(make(**options), INPUTS[:3], legacy=True)
    cut = earlier.cuts[0]
    halves = earlier.at(cut)
    model = files.read_part(ROOT / "tests/fixtures/v1/defences/bundles/none", "cloud").manifest
    form = model.input.model_copy(update={"shape": (1, 8, 8)})
    manifest = model.model_copy(update={"architecture": None, "input": form, "cut": cut, "sent_shape": cut.shape})
    arrays = add_prefix("half", state_arrays(halves.cloud)) | {PROBE: halves.cloud(probe_input(cut.shape)).numpy()}
    (tmp_path / "cloud").mkdir()
    for name, content in files.part_files(manifest, save(arrays)).items():
        (tmp_path / name).write_bytes(content)

    cloud = load_half(tmp_path, "cloud", make(seed=1, **options)).module
    assert torch.equal(cloud(halves.edge(INPUTS)), CutNetwork(make(**options), INPUTS[:3]).whole(INPUTS))
