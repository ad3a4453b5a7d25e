"""The embedded scenario `resnet18-photos`. Its weights are never downloaded here."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from shredder_core import ShredderError
from shredder_core.analysis.run_warnings import run_warnings
from shredder_core.audit import public_photographs
from shredder_core.audit.pictures import PictureInversion
from shredder_core.audit.reconstruction import _floor_classes
from shredder_core.audit.training import validation_start
from shredder_core.data import photographs
from shredder_core.scenarios.embedded import photos
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request

SCENARIO = find_scenario("resnet18-photos")


def test_no_photograph_is_in_two_splits_and_each_has_its_credit():
    parts = SCENARIO.photographs.model_dump()
    names = [name for part in parts.values() for name in part]
    assert len(names) == len(set(names))
    rows = photographs.read_crops()
    used = {split: [row.crop.photograph for row in rows if row.split == split] for split in SCENARIO.sizes}
    start = validation_start(len(used["attack"]))
    used |= {"attack": used["attack"][:start], "validation": used["attack"][start:]}
    assert {part: set(names) for part, names in used.items()} == {part: set(names) for part, names in parts.items()}
    credits = (photographs.FOLDER / "README.md").read_text("utf-8")
    assert [path.stem for path in photographs.FOLDER.glob("*.webp") if f"`{path.stem}`" not in credits] == []


def test_loading_reports_the_download_and_keeps_test_photographs_from_the_attacker(tmp_path, monkeypatch):
    save_file(photos.untrained_network().state_dict(), tmp_path / "weights.safetensors")

    def fetch(remote, progress, remedy):
        progress(f"Downloading {remote.name}", 0.5)
        return tmp_path / "weights.safetensors"

    monkeypatch.setattr("shredder_core.scenarios.downloaded_weights.fetch", fetch)
    stages = []
    workload = load_workload(SCENARIO, progress=lambda stage, done: stages.append(stage))
    assert stages == ["Downloading resnet18.a1_in1k.safetensors"]
    assert workload.network.cuts == SCENARIO.cuts

    opened = []
    read = public_photographs._read
    monkeypatch.setattr(public_photographs, "_read", lambda path, mode: opened.append(path.stem) or read(path, mode))
    inversion = PictureInversion(PreparedCut(workload, SCENARIO.cut("conv1"), torch.device("cpu")))
    inversion.public_inputs(seed=0)
    assert len(opened) == inversion.public_sources == 8
    assert set(opened).isdisjoint({"astronaut", "camera", "chelsea", "coffee", "coins"})


def test_other_weights_are_refused(home, monkeypatch):
    def download_other_weights(self, url, output_file, fetcher):
        with open(output_file, "wb") as file:  # noqa: PTH123
            file.write(b"other weights")

    monkeypatch.setattr("pooch.HTTPDownloader.__call__", download_other_weights)
    monkeypatch.setattr("shredder_core.system.download.RETRIES", 0)
    with pytest.raises(ShredderError, match="checksum is wrong"):
        load_workload(SCENARIO)


def test_every_run_says_that_its_rows_are_crops_of_few_photographs():
    (warning,) = run_warnings(Report.pending(make_request(SCENARIO, method="none")), SCENARIO)
    assert "240 test inputs are crops of only 4 photographs" in warning


def test_the_floor_pools_rare_classes_only_if_test_rows_have_classes_that_it_never_met():
    attack = np.array([0] * 30 + [1] * 5 + [2] * 5)
    assert _floor_classes(attack, np.array([0, 1, 2])).tolist() == [0, 1, 2]
    assert _floor_classes(attack, np.array([0, 7, 8])).tolist() == [0]
