"""Several private labels, and labels whose test classes the attack split would lack."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import shredder_in_process
from samples import folder, pictures, sheet
from torch import nn
from torch.utils.data import TensorDataset

import shredder_core
from shredder_core import ShredderError
from shredder_core.data.division import LabelledRows, divide_rows
from shredder_core.defences.laplace.defence import LaplaceNoise
from shredder_core.experiment.holdout import HoldOut
from shredder_core.scenarios import registry
from shredder_core.scenarios.importing.preview import preview
from shredder_core.scenarios.live import live_workload
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.recipes import make_recipe
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.scenario import UNLABELLED

ROWS = np.arange(240)


@pytest.fixture
def people(tmp_path):
    """Each input starts with its row's number. The age of every tenth row is missing, and that of row 1 is rare."""
    inputs = np.stack([ROWS, ROWS % 2], 1)
    age = np.where(ROWS % 10 == 0, "", np.array(["old", "young"])[ROWS // 2 % 2])
    age[1] = "rare"
    np.savez(tmp_path / "people.npz", x=inputs, smiling=ROWS % 2, race=ROWS % 3, age=age)
    return tmp_path / "people.npz"


def test_every_label_is_stored_listed_and_exported_with_its_own_rows(home, tmp_path, people):
    added = shredder_core.add_scenario("people", people, private=["race", "age"], epochs=1)
    assert (added["public"], added["private"], added["other_private"]) == ("smiling", "race", ["age"])
    assert "race, age" in shredder_in_process("scenarios").stdout
    workload = load_workload(registry.find_scenario("people"))
    assert workload.scenario.other_private[0].classes == ("old", "young")

    def ages(inputs):
        rows = inputs[:, 0].astype(int)
        return np.where((rows % 10 == 0) | (rows == 1), UNLABELLED, rows // 2 % 2).tolist()

    for split in workload.splits.named().values():
        assert split.other_private[0].tolist() == ages(split.inputs)
    shredder_core.export_traffic(shredder_core.run("people", method="none"), tmp_path / "sent.npz")
    traffic = np.load(tmp_path / "sent.npz")
    assert traffic["other_private_names"].tolist() == ["age"]
    assert traffic["other_private_test"][:, 0].tolist() == ages(traffic["x_test"])


def test_a_further_label_changes_the_fingerprint_but_not_the_splits(home, people):
    shredder_core.add_scenario("one", people, public="smiling", private="race", epochs=1)
    shredder_core.add_scenario("two", people, public="smiling", private=("race", "age"), epochs=1)
    one, two = (load_workload(registry.find_scenario(name)) for name in ("one", "two"))
    assert one.scenario.fingerprint != two.scenario.fingerprint
    assert one.splits.attack.inputs_key == two.splits.attack.inputs_key


def test_a_table_of_pictures_gives_several_labels(tmp_path):
    rows = [[f"{row}.png", "ab"[row % 2], "cd"[row // 2 % 2], "ef"[row // 4 % 2]] for row in range(120)]
    files = pictures(120, "{index}.png") | {"labels.csv": sheet(["file", "shade", "Owner", "Town"], rows)}
    result = preview(make_recipe("mine", data=folder(tmp_path, files), private=["town", "owner"]))
    assert (result.public, result.private, result.other_private) == ("shade", "Town", ["Owner"])
    assert len(result.captions[0]) == 3


@pytest.mark.parametrize(
    ("private", "message"),
    [
        (["race", "Race"], "race is given more than once"),
        (["race", "agee"], "Did you mean age"),
        (["race", "smiling"], "both the public and the private label"),
        (["race", "none"], "none must be given alone"),
        (["race", "x"], "column"),  # The inputs can never be a label too.
    ],
)
def test_bad_private_labels_are_refused(people, private, message):
    assert message in preview(make_recipe("people", data=people, public="smiling", private=private)).problem


@pytest.mark.parametrize("private", [["race", 3], {"race", "age"}])
def test_private_labels_must_be_names_in_an_order(people, private):
    with pytest.raises(ShredderError, match="private cannot be"):
        make_recipe("people", data=people, private=private)


def test_a_recipe_of_release_1_has_one_private_label():
    assert Recipe.model_validate({"name": "old", "private": "race"}).private_names == ("race",)


def divide(private, **counts):
    parts = np.repeat(list(counts), list(counts.values()))
    rows = LabelledRows(np.arange(len(parts)) % 2, private, parts)
    division = divide_rows(rows, trained_elsewhere=False)
    assert sorted(np.concatenate(list(division.indices.values()))) == list(range(len(parts)))
    return division, division.splits(np.arange(len(parts))[:, None])


def test_people_who_are_only_in_the_test_part_are_shared_with_the_attack_split():
    division, splits = divide({"person": np.arange(400) // 20}, train=300, test=100)
    assert np.bincount(splits.test.private).tolist() == [0] * 15 + [10] * 5
    labelled = splits.attack.private[splits.attack.private != UNLABELLED]
    assert np.bincount(labelled).tolist() == [0] * 15 + [10] * 5
    assert len(splits.attack) == 60 + 50
    assert set(splits.train.private) == set(range(15))
    assert "100% belong to classes of person" in division.notices[0]


def test_where_the_parts_overlap_only_the_missing_people_are_moved():
    person = np.concatenate([np.arange(300) % 3, np.arange(90) % 3 + 1])
    _, splits = divide({"person": person}, train=300, test=90)
    assert np.bincount(splits.test.private).tolist() == [0, 30, 30, 15]
    assert set(splits.attack.private) == {UNLABELLED, 1, 2, 3}


def test_an_identity_that_is_a_further_label_is_shared_and_the_first_label_is_kept_whole():
    _, splits = divide({"sex": np.arange(400) // 2 % 2, "person": np.arange(400) // 20}, train=300, test=100)
    assert set(splits.test.other_private[0]) == set(splits.attack.other_private[0]) - {UNLABELLED}
    assert UNLABELLED not in splits.attack.private


def test_a_label_that_only_the_test_part_has_can_be_audited():
    person = np.concatenate([np.full(300, UNLABELLED), np.arange(100) // 20])
    _, splits = divide({"person": person}, train=300, test=100)
    assert (splits.attack.private != UNLABELLED).sum() == 50


def test_parts_that_share_their_people_stay_as_they_are():
    division, _ = divide({"person": np.arange(400) % 5}, train=300, test=100)
    assert all(np.array_equal(rows, division.indices[name]) for name, rows in division.rows.plain_indices().items())
    assert division.notices == ()


def test_a_test_part_that_is_too_small_to_share_stays_with_a_notice():
    division, splits = divide({"person": np.arange(330) // 15}, train=300, test=30)
    assert len(splits.test) == 30
    assert "too few to share" in division.notices[0]


def test_a_further_label_that_no_test_row_has_is_refused_by_name():
    age = np.concatenate([np.arange(300) % 2, np.full(100, UNLABELLED)])
    with pytest.raises(ShredderError, match=r"hardly any .* \(age\)"):
        divide({"sex": np.arange(400) // 2 % 2, "age": age}, train=300, test=100)


def test_live_items_may_have_further_labels_and_unknown_people_are_not_scored(home):
    rows = torch.arange(400)
    data = TensorDataset(torch.rand(400, 3), rows % 2, rows // 20, rows % 3)
    network = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
    workload = live_workload(network, TensorDataset(*data[:300]), TensorDataset(*data[300:]))
    assert [label.name for label in workload.scenario.other_private] == ["private label 2"]
    assert set(workload.splits.test.private) <= set(workload.splits.attack.private)

    strangers = workload.splits.train.take(np.arange(30))
    workload = replace(workload, splits=replace(workload.splits, holdout=strangers))
    prepared = PreparedCut(workload, workload.scenario.cut(), torch.device("cpu"))
    holdout = HoldOut(prepared, 0, frozen_attacker=nn.Linear(4, 20))
    assert holdout.history_point(0, prepared.site.defended_by(LaplaceNoise(0))).private_accuracy is None
