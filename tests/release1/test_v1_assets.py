"""The embedded scenarios are those of release 1, and `python -m shredder_core.make_assets` describes them again."""

import os
import shutil
import sys

import pytest
from helpers import ROOT, shredder
from v1 import read_json, recorded


def manifests(checkout):
    return {path.stem: read_json(path) for path in (checkout / "assets" / "scenarios").glob("*.json")}


@pytest.mark.parametrize(("name", "fingerprint"), recorded("fingerprints").items())
def test_an_embedded_scenario_keeps_the_fingerprint_that_its_stored_runs_name(name, fingerprint):
    assert manifests(ROOT)[name]["fingerprint"] == fingerprint


def test_make_assets_writes_the_committed_manifests(tmp_path):
    # It writes into the checkout that it was imported from.
    shutil.copytree(ROOT / "shredder_core", tmp_path / "shredder_core")
    shutil.copytree(ROOT / "assets", tmp_path / "assets", ignore=shutil.ignore_patterns("*.json"))
    command = [sys.executable, "-m", "shredder_core.make_assets"]
    shredder(command=command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert manifests(tmp_path) == manifests(ROOT)
