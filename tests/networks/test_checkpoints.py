"""Reading training checkpoints as people save them."""

import enum
import os
from collections import defaultdict, deque
from pathlib import Path

import pytest
import torch
from ordinary_networks import EVERY_KIND, INPUTS, Masked, make
from torch import nn

from shredder_core import ShredderError
from shredder_core.networks.weights import load_weights, read_weights, strip_prefix

PLAIN = make().state_dict()
AVERAGED = make(seed=2).state_dict()
LARGER = nn.Sequential(*(nn.Linear(2, 2) for _ in PLAIN)).state_dict()
TWO_CLASSES = PLAIN | {name: PLAIN[name][:2] for name in ("out.weight", "out.bias")}
DIVERGED = {"out.bias": torch.full((5,), torch.nan)}


class Settings(dict):
    class Mode(enum.Enum):
        FAST = 1


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def renamed(state, old, new):
    return {name.replace(old, new, 1): tensor for name, tensor in state.items()}


@pytest.fixture
def load(tmp_path):
    """Save a checkpoint and load it into a network with other weights. Return the network and all notices."""

    def load(checkpoint, network=None, **options):
        torch.save(checkpoint, tmp_path / "last.pt", **options)
        state = read_weights(tmp_path / "last.pt")
        network = network or make(seed=1)
        return network, " ".join(load_weights(network, state, "Net"))

    return load


@pytest.mark.parametrize(
    ("checkpoint", "notice"),
    [
        ({"state_dict_ema": AVERAGED, "state_dict": PLAIN}, "took 'state_dict', and not 'state_dict_ema'"),
        ({"swaModel": renamed(AVERAGED, "", "module.") | {"n_averaged": torch.tensor(3)}, "g": PLAIN}, "took 'g'"),
        ({"best": AVERAGED, "model": PLAIN}, "took 'model'"),
        ({"model": PLAIN, "discriminator": LARGER}, "took 'model', and not 'discriminator'. It is the only one"),
        ({"adversary": LARGER | DIVERGED, "state_dict": PLAIN}, "took 'state_dict', and not 'adversary'"),
        ({"D": LARGER, "G": renamed(PLAIN, "", "module.")}, "took 'G', and not 'D'"),
        ({"model": LARGER, "teacher": PLAIN}, "took 'teacher', and not 'model'"),
        ({"adversary": TWO_CLASSES, "classifier": PLAIN}, "took 'classifier'"),
        ({"model": PLAIN, "losses": {name: torch.ones(3) for name in LARGER}}, ""),
        ({"ema": {"module": PLAIN}, "epoch": torch.tensor(3)}, ""),
        (renamed(AVERAGED, "", "ema.module.") | renamed(PLAIN, "", "net."), "took 'net.*', and not 'ema.*'"),
        (renamed(AVERAGED, "", "ema.") | PLAIN, "took the one with no prefix"),
        (PLAIN | {"epoch": torch.tensor(3), "best_loss": torch.tensor(torch.inf)}, "epoch, best_loss"),
        (renamed(PLAIN, "features.", "features.module."), ""),
        (renamed(renamed(PLAIN, "hidden.", "hidden._orig_mod."), "", "model."), ""),
        (renamed(PLAIN, "out.", "out.1."), "out.1 were loaded as out"),
        ([PLAIN, 3], ""),
    ],
)
def test_the_plain_weights_are_found_and_any_choice_is_said(load, checkpoint, notice):
    network, notices = load(checkpoint)
    assert torch.equal(network(INPUTS), make()(INPUTS))
    assert notice in notices if notice else notices == ""


def test_a_networks_sizes_are_read_from_the_state_dict_that_has_its_names(tmp_path):
    torch.save({"model": LARGER, "adversary": TWO_CLASSES, "state_dict": PLAIN}, tmp_path / "last.pt")
    assert strip_prefix(read_weights(tmp_path / "last.pt"), TWO_CLASSES)["out.bias"].shape == (5,)


@pytest.mark.parametrize("options", [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}])
def test_objects_beside_the_weights_are_never_made(load, tmp_path, options):
    settings = Settings(
        folder=Path("data"),
        loss=nn.CrossEntropyLoss(torch.ones(5)),
        mode={Settings.Mode.FAST: {1, 2}},
        history=defaultdict(list, loss=deque([0.5])),
        trap=MakesFolder(tmp_path / "made"),
    )
    state = PLAIN | {"out.weight": nn.Parameter(PLAIN["out.weight"].T.contiguous().T)}
    network, _ = load(Settings(state_dict=state, settings=settings), **options)
    assert torch.equal(network(INPUTS), make()(INPUTS))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("kind", ["weight norm", "spectral norm"])
@pytest.mark.parametrize(("saved", "built"), [("old", "old"), ("new", "new"), ("old", "new"), ("new", "old")])
def test_normalised_weights_load_in_either_style(load, kind, saved, built):
    original = make(**EVERY_KIND[f"{saved} {kind}"])
    network, _ = load(original.state_dict(), make(seed=1, **EVERY_KIND[f"{built} {kind}"]))
    torch.testing.assert_close(network(INPUTS), original(INPUTS))


def test_a_mask_may_hold_minus_infinity(load):
    network, _ = load(make(kind=Masked).state_dict(), make(kind=Masked, seed=1))
    assert torch.equal(network(INPUTS), make(kind=Masked)(INPUTS))


@pytest.mark.parametrize(
    ("checkpoint", "message"),
    [
        (PLAIN | {"out.bias": torch.full((5,), -torch.inf)}, "NaN or infinity, in out.bias"),
        ({"D": LARGER, "G": TWO_CLASSES}, r"took 'G', and not 'D'. None of them fits.*out.bias is \[2\] where \[5\]"),
        ({"ema": AVERAGED, "model": PLAIN | DIVERGED}, "took 'model'.*NaN or infinity, in out.bias"),
        (PLAIN | {"temperature": torch.tensor(2.0)}, "Not in the network: temperature"),
        (renamed(PLAIN, "out.", "out.0.") | {"out.2.weight": torch.ones(5, 5)}, "as your own code"),
        ({"model": nn.Linear(2, 2), "epoch": torch.tensor(3)}, "whole pickled model"),
    ],
)
def test_what_could_be_misread_is_refused(load, checkpoint, message):
    with pytest.raises(ShredderError, match=message):
        load(checkpoint)


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_refused(tmp_path):
    torch.jit.trace(nn.Linear(2, 2), torch.ones(1, 2)).save(tmp_path / "script.pt")
    with pytest.raises(ShredderError, match="can run code"):
        read_weights(tmp_path / "script.pt")


def test_a_checkpoint_that_was_cut_short_is_called_damaged(tmp_path):
    path = tmp_path / "last.pt"
    torch.save({"folder": Path("data"), "model": PLAIN}, path, _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ShredderError, match="damaged"):
        read_weights(path)
