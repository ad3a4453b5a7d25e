"""What `shredder export` writes for a full run. The tests share that run, which is slow to make."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from deployments import TOKEN, bundle_fixture, server_fixture  # noqa: F401
from helpers import shredder_in_process, shredder_json
from safetensors.numpy import load_file
from scipy import stats

import shredder_core
from shredder_core import Report, ShredderError


@dataclass(frozen=True)
class Export:
    report: Report
    bundle: Path
    html: Path


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    report = shredder_core.run("lenet-mnist")
    folder = tmp_path_factory.mktemp("exported")
    shredder_in_process("export", report.id, "--bundle", folder / "bundle", "--report", folder / "report.html")
    return Export(report, folder / "bundle", folder / "report.html")


@pytest.fixture(scope="module")
def bundle_template(exported):
    """Makes `bundle` and `server` use the full run's bundle."""
    return exported.bundle


def test_separate_processes_give_the_runs_accuracy_without_a_store(
    exported, bundle, server, lenet, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHREDDER_HOME", str(tmp_path / "edge home"))
    monkeypatch.setenv("SHREDDER_TOKEN", TOKEN)
    shutil.rmtree(bundle / "cloud")
    np.save(tmp_path / "digits.npy", lenet.splits.test.inputs[:1000])
    answers = shredder_json("infer", bundle, tmp_path / "digits.npy", "--cloud", server.url)
    assert answers[0]["name"] == lenet.scenario.public.classes[answers[0]["label"]]
    assert answers[7]["input"].endswith("digits.npy[7]")

    # The noise is truly random, so a second try keeps this from failing once in a hundred times.
    with shredder_core.connect(bundle, server.url) as client:
        second_try = [answer.label for answer in client.infer(tmp_path / "digits.npy")]
    first_try = [answer["label"] for answer in answers]
    low, high = stats.binom.interval(0.99, 1000, exported.report.accuracy.defended)
    correct = [(labels == lenet.splits.test.public[:1000]).sum() for labels in (first_try, second_try)]
    assert any(low <= count <= high for count in correct)
    assert not (tmp_path / "edge home").exists()
    assert not server.home.exists()


def test_the_parts_are_separate_and_hold_no_seed(bundle):
    edge, cloud_part = (load_file(bundle / side / "weights.safetensors") for side in ("edge", "cloud"))
    assert {name.split(".")[1] for name in cloud_part if "." in name} == {"fc1", "fc2"}
    assert set(edge) & set(cloud_part) == {"probe"}
    packed_bits = 20 * 120 * math.ceil(math.log2(120))  # For each of 20 members, an order of 120 values.
    assert 8 * edge["mechanism.additive.order"].nbytes <= 1.2 * packed_bits
    assert not any(b"seed" in path.read_bytes() for path in bundle.glob("*/*"))


def test_exporting_replaces_only_a_bundle(exported, bundle, tmp_path):
    shredder_core.export_bundle(exported.report, bundle)
    with pytest.raises(ShredderError, match="something other than a bundle"):
        shredder_core.export_bundle(exported.report, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]


def test_the_html_report_holds_all_that_a_reviewer_needs(exported):
    report = exported.report
    page = exported.html.read_text().partition("<body>")[2]
    for expected in (report.verdict[:20], report.request.command, "Threat model", report.versions["torch"], "lambda"):
        assert expected in page
    assert page.count("Plotly.newPlot") == 7  # Attackers, trade-off, three of training, two of the noise.
    assert page.count('src="data:image/png') == 60
    assert page.count('src="') == 60
