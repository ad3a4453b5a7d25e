"""Loading a bundle: one that is damaged, altered or zipped, and one of a user's own network."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from deployments import UNUSED_URL, bundle_fixture, bundle_template_fixture  # noqa: F401
from helpers import cloud, shredder_in_process

import shredder_core
from shredder_core import ShredderError
from shredder_core.deploy.halves import load_half

# A user's module, which leaves a file behind when it is imported.
OWN_NETWORK = """
from pathlib import Path
from torch import nn

Path("imported").touch()
def make(): return nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 2))
def other(): return nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 2))
"""


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[:9])


@pytest.mark.parametrize("name", ["edge/weights.safetensors", "cloud/manifest.json", "cloud/SHA256SUMS"])
@pytest.mark.parametrize("damage", [flip_a_bit, truncate, Path.unlink])
def test_a_damaged_bundle_is_refused_with_the_files_name(bundle, name, damage):
    damage(bundle / name)
    with pytest.raises(ShredderError, match=f"{bundle} is damaged: .*{name.partition('/')[2]}"):
        load_half(bundle, "cloud")


def rewrite_manifest(folder, **changes):
    """Change a part's manifest, and give it a checksum that matches."""
    content = json.dumps(json.loads((folder / "manifest.json").read_text()) | changes).encode()
    (folder / "manifest.json").write_bytes(content)
    with (folder / "SHA256SUMS").open("a") as sums:
        sums.write(f"{hashlib.sha256(content).hexdigest()}  manifest.json\n")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "newer Shredder"),
        ({"id": "other"}, "different exports"),
        ({"architecture": "mine:make"}, "Unknown network"),
        ({"method": "..mine"}, "Unknown method"),
    ],
)
def test_a_bundle_cannot_bring_code_or_another_format(bundle, tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN_NETWORK)
    rewrite_manifest(bundle / "edge", **changes)
    with pytest.raises(ShredderError, match=message):
        load_half(bundle, "edge")
    assert not (tmp_path / "imported").exists()


def test_a_bundle_survives_zipping_and_windows_line_endings(bundle, tmp_path):
    for path in (bundle / "edge" / "manifest.json", bundle / "edge" / "SHA256SUMS"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    archive = shutil.make_archive(tmp_path / "wrapped", "zip", tmp_path, "bundle")
    assert shredder_core.connect(archive, UNUSED_URL).manifest.run == load_half(bundle, "cloud").manifest.run


def test_a_users_architecture_is_asked_for_and_checked(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN_NETWORK)
    rows = np.random.default_rng(0).normal(size=(200, 6))
    np.savez("rows.npz", x=rows, y=rows[:, 0] > 0)
    shredder_core.add_scenario("own", "rows.npz", network="mine:make")
    shredder_core.export_bundle(shredder_core.run("own", method="laplace"), "own.zip")
    (tmp_path / "imported").unlink()
    with pytest.raises(ShredderError, match="--network module:function"):
        shredder_core.connect("own.zip", UNUSED_URL)
    assert not (tmp_path / "imported").exists()
    assert str(tmp_path).encode() not in (tmp_path / "own.zip").read_bytes()
    with pytest.raises(ShredderError, match="another output"):
        shredder_core.connect("own.zip", UNUSED_URL, network="mine:other")
    with cloud("own.zip", "--network", "mine:make") as own_server:
        flags = ["--cloud", own_server.url, "--network", "mine:make", "--json"]
        (negative,) = json.loads(shredder_in_process("infer", "own.zip", "-90,0,0,0,0,0", *flags).stdout)
        with shredder_core.connect("own.zip", own_server.url, network="mine:make") as client:
            (positive,) = client.infer([90, 0, 0, 0, 0, 0])
    assert negative["name"] == "False"
    assert positive.name == "True"
