"""From files to a scenario that runs."""

import shutil
import textwrap
from argparse import Namespace

import numpy as np
import pytest
import torch
from helpers import shredder, shredder_json
from safetensors.torch import save_file
from samples import folder, label_rows, pictures, posts, sheet, zipped

import shredder_core
from shredder_core import ShredderError
from shredder_core.networks.architectures import lenet as new_lenet
from shredder_core.networks.own_code import build_from_code
from shredder_core.networks.pretrained import imagenet_outputs
from shredder_core.networks.weights import load_weights, read_weights
from shredder_core.scenarios import registry
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.storage import load_workload
from shredder_core.system.paths import ASSETS

WEIGHTS = ASSETS / "weights" / "lenet-mnist-digits.safetensors"


@pytest.fixture
def digits(tmp_path, lenet):
    split = lenet.splits.attack
    np.savez(tmp_path / "digits.npz", x=split.inputs[:400, 0], y=split.private[:400])
    return tmp_path / "digits.npz"


def add_digits(data, name="mine", **options):
    return shredder_core.add_scenario(name, data, **{"network": "lenet", "weights": WEIGHTS} | options)


def test_pictures_with_a_table_are_added_run_and_scanned_from_the_command_line(home, tmp_path):
    files = pictures(120, "img/{index}.png") | {
        "img/3.png": b"torn",
        "l.csv": sheet(["file", "shade", "owner"], label_rows(121)),
    }
    data = zipped(tmp_path / "data.zip", files)
    assert "from: shade, owner" in shredder("add", "mine", "--data", data, expect=2).stderr
    flags = "--data", data, "--public", "shade", "--private", "owner", "--size", "8", "--epochs", "40"
    assert shredder_json("add", "mine", *flags, "--preview")["captions"][0][0] == "dark"
    assert list(home.glob("scenarios/*")) == []
    added = shredder_json("add", "mine", *flags)
    assert (added["clean_accuracy"], added["skipped"]) == (1, ["img/3.png (corrupt)", "img/120.png (missing)"])
    data.unlink()
    assert "already" in shredder("add", "MINE", "--data", tmp_path, expect=2).stderr

    cuts = shredder_json(
        "cuts", "mine", "--link", "3g", "--precision", "8-bit", "--scan", "--cut", "fc2", "--method", "laplace"
    )
    assert [(cut["name"], cut["bytes"]) for cut in cuts] == [("conv1", 520), ("conv2", 200), ("fc1", 200), ("fc2", 104)]
    assert sum(cut["recommended"] for cut in cuts) == 1
    assert [cut["edge_ms"] for cut in cuts] == sorted(cut["edge_ms"] for cut in cuts)
    report = shredder_json("show", cuts[-1]["run"])
    assert cuts[-1]["leak"] == report["private"]["best"]
    assert "too small to tell" in report["warnings"][0]
    shredder("export", report["id"], "--traffic", tmp_path / "sent.npz")
    steps = (sent := np.load(tmp_path / "sent.npz")["z_test"][0] * 1.0) - sent.min()
    assert steps * 255 / steps.max() == pytest.approx((steps * 255 / steps.max()).round(), abs=0.01)

    shredder("remove", "mine")
    assert list(home.glob("scenarios/*")) == []
    assert shredder_json("show", report["id"]) == report


def test_text_has_its_words_recovered_and_its_rare_authors_set_aside(home, tmp_path):
    (tmp_path / "posts.csv").write_text(sheet(["group", "author", "text"], posts(480)))
    added = shredder_core.add_scenario("posts", tmp_path / "posts.csv", private="author", epochs=6)
    assert (added["clean_accuracy"] > 0.9, added["default_cut"]) == (True, "conv3")
    assert "160 classes of author" in added["notices"][0]
    clean, noisy = (
        shredder_core.run("posts", method=m, settings=s) for m, s in (("none", {}), ("laplace", {"scale": 100}))
    )
    assert clean.private.best > 0.75 > noisy.private.best
    assert clean.reconstruction.words > clean.reconstruction.floor_words + 0.2 > noisy.reconstruction.words
    assert (clean.reconstruction.ssim, "of a text's words" in clean.verdict) == (None, True)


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
    state, network = read_weights(WEIGHTS), new_lenet(10)
    torch.save(wrap(state), tmp_path / "checkpoint.pt")
    load_weights(network, read_weights(tmp_path / "checkpoint.pt"), "LeNet")
    assert all(torch.equal(tensor, state[name]) for name, tensor in network.state_dict().items())


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda state, trap: new_lenet(10), r"whole pickled model.*model\.state_dict\(\)"),
        (lambda state, trap: {"model": state, "extra": Trap(trap)}, "can run code"),
        (lambda state, trap: state | {"fc1.weight": torch.zeros(5, 5)}, r"fc1.weight is \[5, 5\] where \[84, 120\]"),
        (lambda state, trap: state | {"fc1.bias": state["fc1.bias"] * np.nan}, "NaN or infinity, in fc1.bias"),
        (lambda state, trap: new_lenet(3).state_dict(), "3 outputs and the data has 10 classes"),
        (lambda state, trap: {"other": torch.zeros(1)}, "Missing: conv1.weight"),
        (lambda state, trap: [1, 2], "no named tensors"),
    ],
)
def test_bad_weights_are_refused_and_nothing_is_saved_or_run(home, tmp_path, digits, content, message):
    torch.save(content(read_weights(WEIGHTS), tmp_path / "sprung"), tmp_path / "weights.pt")
    with pytest.raises(ShredderError, match=message):
        add_digits(digits, weights=tmp_path / "weights.pt")
    assert (list(home.glob("scenarios/*")), (tmp_path / "sprung").exists()) == ([], False)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (pictures(120, "dark/{index}.png"), {}, "only one class"),
        (pictures(30), {}, "too few rows to audit"),
        (pictures(120), {"network": "text"}, "Use --network cifar"),
        (pictures(120), {"network": "resnet"}, "Choose from: cifar, lenet"),
        (pictures(120), {"groups": {"dim": ["drak"]}}, "Did you mean dark"),
        (pictures(120), {"std": "0"}, "greater than 0"),
        (pictures(120), {"mean": "1,2"}, "one for each of the 3 channels"),
        (pictures(120), {"network": "lenet", "size": 16}, "cannot run on inputs of shape 3×16×16"),
        (pictures(120), {"name": "../up"}, "cannot be a scenario's name"),
        (pictures(120), {"name": "lenet-mnist", "replace": True}, "Choose another name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused(home, tmp_path, files, options, message):
    with pytest.raises(ShredderError, match=message):
        shredder_core.add_scenario(**{"name": "mine", "data": folder(tmp_path / "data", files)} | options)
    assert list(home.glob("scenarios/*")) == []


def test_the_wrong_class_order_or_normalisation_raises_a_warning(home, digits):
    assert (add_digits(digits)["clean_accuracy"] > 0.95, registry.find_scenario("mine").notices) == (True, ())
    for wrong in ({"classes": "1,2,3,4,5,6,7,8,9,0"}, {"mean": 1, "std": 100}):
        assert "near chance" in add_digits(digits, replace=True, **wrong)["notices"][0]


def test_grouped_classes_become_the_public_label(home, digits):
    weights = ASSETS / "weights" / "lenet-mnist.safetensors"
    added = add_digits(digits, weights=weights, groups={"high": list("6789")})
    assert (added["classes"], added["private"], added["clean_accuracy"] > 0.95) == (["not high", "high"], "class", True)


def test_a_reused_name_shares_neither_runs_nor_cache_entries(home, tmp_path, digits):
    state = read_weights(WEIGHTS)
    save_file(state | {"conv1.weight": -state["conv1.weight"]}, tmp_path / WEIGHTS.name)
    found = []
    for weights in (WEIGHTS, tmp_path / WEIGHTS.name):
        add_digits(digits, weights=weights, replace=True)
        workload = load_workload(registry.find_scenario("mine"))
        prepared = PreparedCut(workload, workload.scenario.cut(), torch.device("cpu"))
        found.append(
            (workload.scenario.fingerprint, prepared.key, prepared.activations(workload.splits.test).tobytes())
        )
    assert all(first != second for first, second in zip(*found, strict=True))


def test_data_with_only_some_of_the_classes_teaches_by_the_clean_outputs(home, tmp_path, lenet):
    split = lenet.splits.attack
    np.savez(tmp_path / "few.npz", x=split.inputs[split.private < 3], y=split.private[split.private < 3])
    add_digits(tmp_path / "few.npz")
    workload = load_workload(registry.find_scenario("mine"))
    targets = PreparedCut(workload, workload.scenario.cut(), torch.device("cpu")).examples().targets
    assert (targets.shape[1], targets.sum(1)) == (10, pytest.approx(1, abs=1e-5))


def test_own_code_is_trained_kept_and_checked(home, tmp_path):
    code = """
        from torch import nn
        print("loading")
        def make():
            return nn.Sequential(nn.Conv2d(3, 4, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 2))
    """
    project = folder(
        tmp_path / "project", pictures(120, "data/{shade}/{index}.png") | {"nets.py": textwrap.dedent(code)}
    )
    assert (
        "AttributeError"
        in shredder("add", "own", "--data", "data", "--network", "nets:nope", cwd=project, expect=2).stderr
    )
    assert shredder_json("add", "own", "--data", "data", "--network", "nets:make", cwd=project)["clean_accuracy"] == 1
    assert shredder_json("run", "own", "--method", "none", cwd=tmp_path)["accuracy"]["clean"] == 1
    (project / "nets.py").write_text(textwrap.dedent(code).replace("ReLU", "Sigmoid"))
    assert "no longer the network" in shredder("run", "own", "--method", "laplace", expect=2).stderr


def test_two_files_of_one_name_are_two_networks(tmp_path):
    files = {f"{width}/model.py": f"from torch import nn\nmake = lambda: nn.Linear(1, {width})" for width in (2, 3)}
    folder(tmp_path, files)
    assert [build_from_code("model:make", str(tmp_path / width)).out_features for width in "23"] == [2, 3]


def test_a_damaged_scenario_is_named_and_can_be_removed(home, digits):
    add_digits(digits)
    shutil.copytree(home / "scenarios" / "mine", home / "scenarios" / "torn")
    (home / "scenarios" / "torn" / "scenario.json").write_text("{")
    (home / "scenarios" / "mine" / "test.npy").unlink()
    for name in ("mine", "torn"):
        with pytest.raises(ShredderError, match=f"scenario {name} is damaged"):
            shredder_core.run(name)
        shredder_core.remove_scenario(name)
    assert registry.added() == []


def test_imagenettes_folders_map_to_imagenets_outputs():
    known = {names[0]: index for index, names in enumerate(imagenet_outputs()) if len(names) == 2}
    assert list(known.values()) == [0, 217, 482, 491, 497, 566, 569, 571, 574, 701]
