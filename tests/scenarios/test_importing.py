"""From files to a scenario that runs."""

import shutil
import textwrap

import numpy as np
import pytest
import torch
from helpers import shredder, shredder_json
from safetensors.torch import save_file
from samples import folder, label_rows, pictures, posts, sheet, zipped

import shredder_core
from shredder_core import ShredderError
from shredder_core.networks.architectures import lenet as build_lenet
from shredder_core.networks.weights import read_weights
from shredder_core.scenarios import registry
from shredder_core.scenarios.importing.preview import preview
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.recipes import make_recipe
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
    assert added["clean_accuracy"] == 1
    assert added["skipped"] == ["img/3.png (corrupt)", "img/120.png (missing)"]
    data.unlink()
    assert "already" in shredder("add", "MINE", "--data", tmp_path, expect=2).stderr

    cuts = shredder_json(
        "cuts", "mine", "--link", "3g", "--precision", "8-bit", "--scan", "--cut", "fc2", "--method", "laplace"
    )
    sizes = {"conv1": 520, "conv2": 200, "conv3": 264, "conv4": 72, "fc1": 200, "fc2": 104}
    assert [(cut["name"], cut["bytes"]) for cut in cuts] == list(sizes.items())
    assert sum(cut["recommended"] for cut in cuts) == 1
    assert [cut["edge_ms"] for cut in cuts] == sorted(cut["edge_ms"] for cut in cuts)
    report = shredder_json("show", cuts[-1]["run"])
    assert cuts[-1]["leak"] == report["private"]["best"]
    assert "too small to tell" in report["warnings"][0]
    shredder("export", report["id"], "--traffic", tmp_path / "sent.npz")
    sent = np.load(tmp_path / "sent.npz")["z_test"][0] * 1.0
    levels = (sent - sent.min()) * 255 / np.ptp(sent)
    assert levels == pytest.approx(levels.round(), abs=0.01)

    shredder("remove", "mine")
    assert list(home.glob("scenarios/*")) == []
    assert shredder_json("show", report["id"]) == report


def test_text_has_its_words_recovered_and_its_rare_authors_set_aside(home, tmp_path):
    (tmp_path / "posts.csv").write_text(sheet(["group", "author", "text"], posts(480)))
    added = shredder_core.add_scenario("posts", tmp_path / "posts.csv", private="author", epochs=6)
    assert added["clean_accuracy"] > 0.9
    assert added["default_cut"] == "conv3"
    assert "160 classes of author" in added["notices"][0]
    clean = shredder_core.run("posts", method="none")
    noisy = shredder_core.run("posts", method="laplace", settings={"scale": 100})
    assert clean.private.best > 0.75
    assert noisy.private.best < 0.75
    assert clean.reconstruction.words > clean.reconstruction.floor_words + 0.2
    assert noisy.reconstruction.words < clean.reconstruction.floor_words + 0.2
    assert clean.reconstruction.ssim is None
    assert "of a text's words" in clean.verdict


class Trap:
    """Creates a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda state, trap: build_lenet(10), r"whole pickled model.*model\.state_dict\(\)"),
        (lambda state, trap: {"model": state, "extra": Trap(trap)}, "can run code"),
        (lambda state, trap: state | {"fc1.weight": torch.zeros(5, 5)}, r"fc1.weight is \[5, 5\] where \[84, 120\]"),
        (lambda state, trap: state | {"fc1.bias": state["fc1.bias"] * np.nan}, "NaN or infinity, in fc1.bias"),
        (lambda state, trap: build_lenet(3).state_dict(), "3 outputs and the data has 10 classes"),
        (lambda state, trap: {"other": torch.zeros(1)}, "Missing: conv1.weight"),
        (lambda state, trap: [1, 2], "no named tensors"),
    ],
)
def test_bad_weights_are_refused_and_nothing_is_saved_or_run(home, tmp_path, digits, content, message):
    torch.save(content(read_weights(WEIGHTS), tmp_path / "sprung"), tmp_path / "weights.pt")
    with pytest.raises(ShredderError, match=message):
        add_digits(digits, weights=tmp_path / "weights.pt")
    assert list(home.glob("scenarios/*")) == []
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (pictures(120, "dark/{index}.png"), {}, "only one class"),
        (pictures(30), {}, "too few rows to audit"),
        (pictures(120), {"network": "text"}, "Use --network convnet"),
        (pictures(120), {"network": "resnet"}, "Choose from: convnet, cifar, lenet"),
        (pictures(120), {"groups": {"dim": ["drak"]}}, "Did you mean dark"),
        (pictures(120), {"encoding": "klingon"}, "Unknown encoding 'klingon'"),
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
    assert add_digits(digits)["clean_accuracy"] > 0.95
    assert not any("near chance" in notice for notice in registry.find_scenario("mine").notices)
    for wrong in ({"classes": "1,2,3,4,5,6,7,8,9,0"}, {"mean": 1, "std": 100}):
        assert "near chance" in add_digits(digits, replace=True, **wrong)["notices"][0]


def test_grouped_classes_become_the_public_label(home, digits):
    weights = ASSETS / "weights" / "lenet-mnist.safetensors"
    added = add_digits(digits, weights=weights, groups={"high": list("6789")})
    assert added["classes"] == ["not high", "high"]
    assert added["private"] == "class"
    assert added["clean_accuracy"] > 0.95


def test_a_reused_name_shares_neither_runs_nor_cache_entries(home, tmp_path, digits):
    state = read_weights(WEIGHTS)
    save_file(state | {"conv1.weight": -state["conv1.weight"]}, tmp_path / WEIGHTS.name)
    identities = []
    for weights in (WEIGHTS, tmp_path / WEIGHTS.name):
        add_digits(digits, weights=weights, replace=True)
        workload = load_workload(registry.find_scenario("mine"))
        prepared = PreparedCut(workload, workload.scenario.cut(), torch.device("cpu"))
        identities.append(
            (workload.scenario.fingerprint, prepared.key, prepared.activations(workload.splits.test).tobytes())
        )
    assert all(first != second for first, second in zip(*identities, strict=True))


def test_data_with_only_some_of_the_classes_has_the_clean_outputs_as_its_targets(home, tmp_path, lenet):
    split = lenet.splits.attack
    np.savez(tmp_path / "few.npz", x=split.inputs[split.private < 3], y=split.private[split.private < 3])
    add_digits(tmp_path / "few.npz")
    workload = load_workload(registry.find_scenario("mine"))
    targets = PreparedCut(workload, workload.scenario.cut(), torch.device("cpu")).training_data().targets
    assert targets.shape[1] == 10
    assert targets.sum(1) == pytest.approx(1, abs=1e-5)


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
    flags = "--data", "data", "--network", "nets:make", "--effort", "standard"
    assert shredder_json("add", "own", *flags, cwd=project)["clean_accuracy"] == 1
    assert shredder_json("run", "own", "--method", "none", cwd=tmp_path)["accuracy"]["clean"] == 1
    (project / "nets.py").write_text(textwrap.dedent(code).replace("ReLU", "Sigmoid"))
    assert "no longer the network" in shredder("run", "own", "--method", "laplace", expect=2).stderr


def test_a_damaged_scenario_is_named_and_can_be_removed(home, digits):
    add_digits(digits)
    shutil.copytree(home / "scenarios" / "mine", home / "scenarios" / "torn")
    (home / "scenarios" / "torn" / "scenario.json").write_text("{")
    (home / "scenarios" / "mine" / "test.npy").unlink()
    for name in ("mine", "torn"):
        with pytest.raises(ShredderError, match=f"scenario {name} is damaged"):
            shredder_core.run(name)
        shredder_core.remove_scenario(name)
    assert registry.added_names() == []


def write_russian_table(path, encoding):
    rows = np.random.default_rng(0).choice(["кошка", "собака"], 120)
    path.write_bytes(sheet(["вид", "text"], [[label, f"это моя {label}"] for label in rows]).encode(encoding))
    return path


def test_the_preview_names_the_encoding_beside_the_classes(tmp_path):
    result = preview(make_recipe("pets", data=write_russian_table(tmp_path / "pets.csv", "cp1251")))
    assert result.encodings == {"pets.csv": "cp1251"}
    assert list(result.facts)[-2:] == ["Class order", "Encoding"]
    assert "0 = кошка" in result.facts["Class order"]
    assert result.facts["Encoding"] == "cp1251 (Cyrillic) in pets.csv"


def test_adding_says_which_encoding_was_assumed(home, tmp_path):
    added = shredder_core.add_scenario("pets", write_russian_table(tmp_path / "pets.csv", "cp1251"), epochs=0.1)
    assert added["classes"] == ["кошка", "собака"]
    assert added["notices"][0].startswith("pets.csv was assumed to be in cp1251 (Cyrillic).")


def test_utf_8_needs_no_notice(tmp_path):
    assert preview(make_recipe("pets", data=write_russian_table(tmp_path / "pets.csv", "utf-8"))).notices == []


def test_names_that_do_not_match_point_to_the_assumed_encoding(tmp_path):
    recipe = make_recipe("pets", data=write_russian_table(tmp_path / "pets.csv", "koi8-r"), public="вид")
    assert "give its --encoding" in preview(recipe).problem


def test_a_given_encoding_applies_to_every_text_file(home, tmp_path):
    (tmp_path / "classes.txt").write_bytes("собака\nкошка".encode("koi8-r"))
    (tmp_path / "words.txt").write_bytes("?\nсобака\nкошка".encode("koi8-r"))
    result = shredder_json(
        *("add", "pets", "--preview", "--encoding", "KOI8_R"),
        *("--data", write_russian_table(tmp_path / "pets.csv", "koi8-r")),
        *("--classes", tmp_path / "classes.txt", "--vocabulary", tmp_path / "words.txt"),
    )
    assert result["encodings"] == dict.fromkeys(["pets.csv", "classes.txt", "words.txt"], "koi8-r")
    assert result["captions"][0] == ["собака"]
    assert result["samples"][0]["text"] == "собака"
    assert result["notices"] == []
