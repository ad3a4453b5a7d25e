"""Loading a user's checkpoint or network code, and naming a pretrained network's outputs."""

from argparse import Namespace

import numpy as np
import pytest
import torch
from samples import folder

from shredder_core.networks.architectures import lenet as build_lenet
from shredder_core.networks.pretrained import imagenet_outputs
from shredder_core.networks.user_code import build_from_code
from shredder_core.networks.weights import load_weights, read_weights
from shredder_core.system.paths import ASSETS

WEIGHTS = ASSETS / "weights" / "lenet-mnist-digits.safetensors"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: {"state_dict": state, "best": np.float64(0.9), "curve": np.arange(3), "args": Namespace(lr=1)},
        lambda state: {f"module.{name}": tensor for name, tensor in state.items()},
        lambda state: {"epoch": 3, "optimizer": {"state": {0: {"step": torch.ones(1)}}}, "model_state_dict": state},
        lambda state: {"state_dict": {f"model.module.{name}": tensor.double() for name, tensor in state.items()}},
    ],
)
def test_checkpoints_however_they_are_wrapped(tmp_path, wrap):
    state = read_weights(WEIGHTS)
    network = build_lenet(10)
    torch.save(wrap(state), tmp_path / "checkpoint.pt")
    load_weights(network, read_weights(tmp_path / "checkpoint.pt"), "LeNet")
    assert all(torch.equal(tensor, state[name]) for name, tensor in network.state_dict().items())


def test_imagenettes_folders_map_to_imagenets_outputs():
    output_indices = {names[0]: index for index, names in enumerate(imagenet_outputs()) if len(names) == 2}
    assert list(output_indices.values()) == [0, 217, 482, 491, 497, 566, 569, 571, 574, 701]


def test_two_files_of_one_name_are_two_networks(tmp_path):
    files = {f"{width}/model.py": f"from torch import nn\nmake = lambda: nn.Linear(1, {width})" for width in (2, 3)}
    folder(tmp_path, files)
    assert [build_from_code("model:make", str(tmp_path / width)).out_features for width in "23"] == [2, 3]
