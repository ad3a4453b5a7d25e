"""Arrays that could be pictures or signals."""

import numpy as np
import pytest
from in_process import added

from shredder_core import ShredderError
from shredder_core.scenarios.importing.draft import Draft
from shredder_core.scenarios.importing.inputs import read_recipe_data
from shredder_core.scenarios.recipes import make_recipe

NETWORKS = """
from torch import nn

def pictures(*first):
    return nn.Sequential(*first, nn.Conv2d(1, 4, (1, 5)), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))

class AddAxis(nn.Module):
    def forward(self, x):
        return x.unsqueeze(1)

def eeg():
    return pictures(AddAxis())
"""


def noise(*shape, rows=8):
    return np.random.default_rng(0).normal(size=(rows, *shape)).astype(np.float32)


def saved(tmp_path, inputs):
    np.savez(tmp_path / "x.npz", x=inputs, y=np.arange(len(inputs)) % 2)
    return tmp_path / "x.npz"


def draft_of(tmp_path, inputs, **options):
    recipe = make_recipe("mine", data=saved(tmp_path, inputs), **options)
    return Draft(recipe, read_recipe_data(recipe))


@pytest.fixture
def networks(tmp_path):
    path = tmp_path / f"nets_{tmp_path.name}.py"
    path.write_text(NETWORKS)
    return path


@pytest.mark.parametrize("shape", [(64, 640), (200, 52), (9, 20), (64, 64), (1, 22, 100), (22, 100, 1)])
def test_a_guess_at_pictures_names_the_flag_for_signals(home, tmp_path, shape):
    sides = tuple(side for side in shape if side > 1)
    (notice,) = draft_of(tmp_path, noise(*shape)).notices
    assert f"picture of {sides[0]}×{sides[1]}, and resized to 32×32" in notice
    assert "--kind signal" in notice
    assert draft_of(tmp_path, noise(*shape), kind="signal").input_shape == sides
    assert draft_of(tmp_path, noise(*shape), kind="picture").notices == []


@pytest.mark.parametrize(
    "inputs",
    [
        noise(28, 28).clip(0, 1),
        ((255 * noise(28, 28).clip(0, 1)).round() / 255 - 0.13) / 0.31,
        noise(20, 60).clip(0, 1).astype(np.uint8),
        noise(1, 28, 28),
        noise(3, 20, 60),
    ],
    ids=["square", "normalised", "bytes", "one channel", "colour"],
)
def test_plain_pictures_get_no_notice(home, tmp_path, inputs):
    draft = draft_of(tmp_path, inputs)
    assert (draft.raw.kind, draft.notices) == ("picture", [])


@pytest.mark.parametrize("shape", [(6, 50), (32, 300)])
def test_a_network_that_adds_its_own_axis_is_given_signals(home, tmp_path, networks, shape):
    scenario = added(saved(tmp_path, noise(*shape, rows=150)), network=f"{networks}:eeg", epochs=0.1).scenario
    assert (scenario.kind, scenario.input_shape) == ("signal", shape)
    assert any("read as a signal" in notice for notice in scenario.notices)


def test_a_network_for_pictures_is_still_given_pictures(home, tmp_path, networks):
    assert draft_of(tmp_path, noise(6, 50), network=f"{networks}:pictures").input_shape == (1, 6, 50)


def test_bytes_that_a_network_takes_only_as_signals_are_refused_with_the_flag(home, tmp_path, networks):
    with pytest.raises(ShredderError, match="use --kind signal"):
        draft_of(tmp_path, np.ones((8, 6, 50), np.uint8), network=f"{networks}:eeg")
