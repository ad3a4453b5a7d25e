"""Data that has no labels, whose public label is the trained network's own answer."""

import numpy as np
import pytest
import torch
from helpers import shredder, shredder_json
from samples import folder, pictures

import shredder_core
from shredder_core import ShredderError
from shredder_core.audit.device_only.candidate import DeviceProblem
from shredder_core.data.reading import read_data
from shredder_core.ml.batches import as_tensor
from shredder_core.scenarios import registry
from shredder_core.scenarios.importing.build import build_scenario
from shredder_core.scenarios.importing.preview import preview
from shredder_core.scenarios.recipes import make_recipe
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.device_plan import plan_device
from shredder_core.system.paths import ASSETS
from shredder_core.views.facts import scenario_facts
from shredder_core.views.tiles import report_tiles

WEIGHTS = ASSETS / "weights" / "lenet-mnist-digits.safetensors"


@pytest.fixture
def digits(tmp_path, lenet):
    """Digits below five, with no labels."""
    split = lenet.splits.attack
    np.savez(tmp_path / "digits.npz", x=split.inputs[split.private < 5][:200, 0])
    return tmp_path / "digits.npz"


def build(data, **options):
    recipe = make_recipe("mine", data=data, **{"network": "lenet", "weights": WEIGHTS, "unlabelled": True} | options)
    return build_scenario(recipe, lambda stage, done: None)


def test_a_run_reports_agreement_and_never_calls_the_network_right(home, digits):
    flags = "--data", digits, "--network", "lenet", "--weights", WEIGHTS
    assert "--unlabelled" in shredder("add", "mine", *flags, expect=2).stderr
    assert shredder_json("add", "mine", *flags, "--unlabelled")["task"] == "unlabelled"
    assert scenario_facts(registry.find_scenario("mine"))["Clean accuracy"] == "no labels"

    report = shredder_core.run("mine", method="laplace")
    assert report.accuracy.metric == "agreement"
    assert report.accuracy.clean == 1
    assert report.accuracy.defended == pytest.approx(report.accuracy.agreement)
    assert f"agrees with the clean network {report.accuracy.defended:.1%} of the time" in report.verdict
    assert "right" not in report.verdict
    assert "accura" not in report.verdict
    assert report_tiles(report)[0].title == "Agreement"


def test_the_labels_are_the_networks_answers_and_the_device_alone_may_give_any_of_them(home, digits):
    workload = load_workload(build(digits))
    for split in workload.splits.named().values():
        assert workload.network.whole(as_tensor(split.inputs)).argmax(1).tolist() == split.public.tolist()
    problem = DeviceProblem(workload, 1000, plan_device(workload.scenario, "quick"), torch.device("cpu"))
    assert len(set(workload.splits.train.public)) < 10
    assert problem.classes.tolist() == list(range(10))


def test_downloaded_weights_tell_how_many_answers_there_are(home, digits, monkeypatch, tmp_path):
    monkeypatch.setattr("shredder_core.networks.hub_files.fetch_from_hub", lambda *arguments: tmp_path)
    monkeypatch.setattr("shredder_core.networks.pretrained.fetch_weights", lambda *arguments: WEIGHTS)
    assert len(build(digits, weights="hf:someone/lenet").public.classes) == 10


def test_a_preview_gives_the_networks_answers_by_name(home, digits):
    names = list("abcdefghij")
    shown = preview(make_recipe("mine", data=digits, network="lenet", weights=WEIGHTS, classes=names, unlabelled=True))
    assert shown.problem is None
    assert shown.captions[0] == ["no label"]
    assert len(shown.answers) == 10
    assert set(shown.answers) <= set("abcde")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": None}, "needs a trained network"),
        ({"network": "resnet18", "weights": "random"}, "needs a trained network"),
        ({"network": "tiny_code.py:untrained", "weights": None}, "needs a trained network"),
        ({"epochs": 2}, "--epochs needs labels"),
        ({"public": "y"}, "--public needs labels"),
        ({"classes": ["a", "b"]}, "The list has 2 classes, but the network has 10 outputs"),
        ({"mean": 1000}, "to every input"),
    ],
)
def test_what_cannot_give_useful_answers_is_refused(home, digits, monkeypatch, options, message):
    code = "from shredder_core.networks.architectures import lenet\ndef untrained():\n    return lenet(10)\n"
    (digits.parent / "tiny_code.py").write_text(code)
    monkeypatch.chdir(digits.parent)
    with pytest.raises(ShredderError, match=message):
        build(digits, **options)
    assert registry.added_names() == []


def test_loose_pictures_are_all_taken_and_folders_give_their_parts(tmp_path):
    files = pictures(4, "train/{index}.png") | pictures(2, "test/{index}.png") | pictures(1, "loose{index}.png")
    raw = read_data(folder(tmp_path / "parts", files), unlabelled=True)
    assert sorted(raw.parts) == ["test"] * 2 + ["train"] * 5
    assert raw.columns == {}
    with pytest.raises(ShredderError, match="--unlabelled"):
        read_data(folder(tmp_path / "flat", pictures(4, "{index}.png")))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", 'Well, it rained.\n\n"Yes", she said; twice.\n'),
        ("quoted.csv", 'text\n"Well, it rained."\n"""Yes"", she said; twice."\n'),
    ],
)
def test_texts_need_no_second_column(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    raw = read_data(tmp_path / name, unlabelled=True)
    assert [raw.load_input(row) for row in range(len(raw.row_names))] == ["Well, it rained.", '"Yes", she said; twice.']
