"""What users stored with a release opens, whole, in every later one."""

import json
import shutil

import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers import ROOT, shredder_json

import shredder_core
from shredder_core.deploy import messages
from shredder_core.deploy.halves import load_half
from shredder_core.deploy.server import make_app
from shredder_core.runs.side_tasks import trace_queries

VERSIONS = sorted((ROOT / "tests" / "fixtures").glob("v*"))


def holds(now, then):
    """Later versions may add keys, and nothing else."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_an_old_store_and_its_bundle_still_work(version, home, tmp_path):
    shutil.copytree(version / "store", home, dirs_exist_ok=True)
    stored = json.loads((version / "reports.json").read_text())
    assert holds(shredder_json("runs"), stored)
    (run,) = (report for report in stored if report["status"] == "finished")
    assert [point["queries"] for point in shredder_json("attack", run["id"], "--repeats")["repeats"]] == [1, 4, 16, 64]
    shredder_core.export_report(run["id"], tmp_path / "report.html")
    assert "missing or damaged" not in (tmp_path / "report.html").read_text()
    journeys = trace_queries(run["id"], None, range(10))
    assert np.mean([journey.defended.ssim for journey in journeys]) > run["reconstruction"]["floor_ssim"] - 0.1

    shredder_core.export_traffic(run["id"], tmp_path / "traffic.npz")
    client = shredder_core.connect(version / "bundle", "127.0.0.1:1")
    server = TestClient(make_app(load_half(version / "bundle", "cloud")))
    server.headers[messages.BUNDLE_HEADER] = client.manifest.id
    with np.load(tmp_path / "traffic.npz") as traffic:
        pictures, truth = np.load(home / "scenarios" / run["scenario"] / "test.npy"), traffic["public_test"]
    served = [server.post(messages.INFER, content=client.message(picture)).json()[0]["label"] for picture in pictures]
    assert np.mean(served == truth) == pytest.approx(run["accuracy"]["defended"], abs=0.1)
    assert shredder_core.run(run["scenario"], cut=run["cut"], method="none").accuracy.clean == run["accuracy"]["clean"]
