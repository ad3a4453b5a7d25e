"""Bundles, and the edge and the cloud as separate processes."""

import hashlib
import http.server
import json
import math
import os
import shutil
import socket
import threading

import httpx
import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from helpers import cloud, free_port, shredder, shredder_json
from safetensors.numpy import load_file, save
from scipy import stats

import shredder_core
from shredder_core import ShredderError
from shredder_core.defences.wire import round_to_precision
from shredder_core.deploy import messages
from shredder_core.deploy.halves import load_half
from shredder_core.deploy.server import make_app
from shredder_core.ml import randomness
from shredder_core.ml.randomness import seeded_generator
from shredder_core.system.sockets import listen

OWN_NETWORK = """
from pathlib import Path
from torch import nn

Path("imported").touch()
def make(): return nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 2))
def other(): return nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 2))
"""
NOWHERE = "http://127.0.0.1:1"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    report, folder = shredder_core.run("lenet-mnist"), tmp_path_factory.mktemp("exported")
    shredder("export", report.id, "--bundle", folder / "bundle", "--report", folder / "report.html")
    return report, folder / "bundle"


@pytest.fixture
def bundle(exported, tmp_path):
    return shutil.copytree(exported[1], tmp_path / "bundle")


def test_separate_processes_give_the_runs_accuracy_without_the_store(exported, bundle, lenet, tmp_path, monkeypatch):
    monkeypatch.setenv("SHREDDER_HOME", str(tmp_path / "another machine"))
    monkeypatch.setenv("SHREDDER_TOKEN", "open sesame")
    server_part = (bundle / "cloud").rename(tmp_path / "elsewhere")
    np.save(tmp_path / "digits.npy", lenet.splits.test.inputs[:1000])
    with cloud(server_part) as server:
        answers = shredder_json("infer", bundle, tmp_path / "digits.npy", "--cloud", server.url)
        low, high = stats.binom.interval(0.99, 1000, exported[0].accuracy.defended)
        # The noise is truly random, so a second try keeps this from failing once in a hundred times.
        with shredder_core.connect(bundle, server.url) as client:
            again = [answer.label for answer in client.infer(tmp_path / "digits.npy")]
            tries = [[answer["label"] for answer in answers], again]
            assert any(low <= (labels == lenet.splits.test.public[:1000]).sum() <= high for labels in tries)
            assert answers[0]["name"] == lenet.scenario.public.classes[answers[0]["label"]]
            assert answers[7]["input"].endswith("digits.npy[7]")
        with pytest.raises(ShredderError, match=r"401.*token is missing or wrong"):
            shredder_core.connect(bundle, server.url, token="guess").infer(lenet.splits.test.inputs[0])

        with httpx.Client(base_url=server.url, headers={"Authorization": "Bearer open sesame"}, trust_env=False) as raw:
            raw.headers[messages.BUNDLE_HEADER] = raw.get(messages.ABOUT).json()["id"]
            for oversized in (bytes(3_000_000), iter([bytes(100_000)] * 30)):
                assert raw.post(messages.INFER, content=oversized).status_code == 413
            assert raw.post(messages.INFER, content=client.message(lenet.splits.test.inputs[0])).status_code == 200
    assert not (tmp_path / "another machine").exists()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_noise_is_new_for_each_query_whatever_is_seeded_or_forked(bundle, lenet):
    client, picture = shredder_core.connect(bundle, NOWHERE), lenet.splits.test.inputs[0]
    sent = []
    for _ in range(2):
        torch.manual_seed(0)
        sent.append(client.message(picture))
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            os.write(writer, client.message(picture))
            os._exit(0)
        sent.append(os.read(reader, 1000))
        os.waitpid(child, 0)
    assert len(set(sent)) == 4
    assert {len(message) < 120 * 4 + 100 for message in sent} == {True}


@pytest.mark.parametrize(("draw", "law"), [("uniform", "uniform"), ("normal", "norm"), ("exponential", "expon")])
def test_entropy_has_the_right_distribution_and_ignores_its_seed(draw, law):
    first, second = (
        getattr(randomness, draw)((20_000,), randomness.SecureGenerator().manual_seed(0)) for _ in range(2)
    )
    assert stats.kstest(first, law).pvalue > 1e-7
    assert not torch.equal(first, second)


def test_the_parts_are_separate_and_hold_no_seed(bundle):
    edge, served = (load_file(bundle / side / "weights.safetensors") for side in ("edge", "cloud"))
    assert {name.split(".")[1] for name in served if "." in name} == {"fc1", "fc2"}
    assert not set(edge) & set(served) - {"probe"}
    assert 8 * edge["mechanism.additive.order"].nbytes <= 1.2 * 20 * 120 * math.ceil(math.log2(120))
    assert not any(b"seed" in path.read_bytes() for path in bundle.glob("*/*"))


def query(**arrays):
    return save({name: np.asarray(array) for name, array in arrays.items()})


GOOD = np.zeros((1, 120, 1, 1), np.float32)


def test_the_server_names_each_fault_and_keeps_serving(bundle):
    half = load_half(bundle, "cloud")
    server, own = TestClient(make_app(half)), {messages.BUNDLE_HEADER: half.manifest.id}
    for body, headers, status, cause in [
        (query(sent=GOOD[:, :60]), own, 422, "Wrong shape: this bundle sends [n, 120, 1, 1], not [1, 60, 1, 1]"),
        (query(sent=GOOD[:0]), own, 422, "Wrong shape"),
        (query(sent=GOOD.astype(np.float64)), own, 422, "Wrong type: this bundle sends float32, not float64"),
        (query(sent=GOOD + np.nan), own, 422, "NaN"),
        (query(sent=GOOD + 3e38), own, 422, "overflows"),
        (query(other=GOOD), own, 422, "must hold the tensors"),
        (query(sent=GOOD.repeat(257, 0)), own, 413, "too large"),
        (query(sent=GOOD)[:-1], own, 400, "not a whole safetensors"),
        (b"", own, 400, "not a whole safetensors"),
        (query(sent=GOOD), {}, 400, "is missing"),
        (query(sent=GOOD), {messages.BUNDLE_HEADER: "other"}, 409, "Mismatched bundle"),
    ]:
        response = server.post(messages.INFER, content=body, headers=headers)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), cause
        assert server.post(messages.INFER, content=query(sent=GOOD), headers=own).status_code == 200


@pytest.mark.parametrize(("precision", "size"), [("float32", 4), ("float16", 2), ("8-bit", 1)])
def test_what_arrives_is_what_the_audit_saw(bundle, precision, size):
    manifest = load_half(bundle, "cloud").manifest.model_copy(update={"precision": precision})
    sent = torch.randn(30, 120, 1, 1, generator=seeded_generator(0, "sent"))
    body = messages.encode(sent, precision)
    assert torch.equal(messages.decode(body, manifest), round_to_precision(sent, precision))
    assert len(body) // sent.numel() == size


@pytest.mark.parametrize("name", ["edge/weights.safetensors", "cloud/manifest.json", "cloud/SHA256SUMS"])
@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_a_damaged_bundle_is_refused_by_name(bundle, name, harm):
    content = bytearray((bundle / name).read_bytes())
    content[len(content) // 3] ^= 1
    (bundle / name).unlink() if harm == "remove" else (bundle / name).write_bytes(
        content[: 9 if harm == "cut" else None]
    )
    with pytest.raises(ShredderError, match=f"{bundle} is damaged: .*{name.partition('/')[2]}"):
        load_half(bundle, "cloud")


def rewrite(folder, **changes):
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
    rewrite(bundle / "edge", **changes)
    with pytest.raises(ShredderError, match=message):
        load_half(bundle, "edge")
    assert not (tmp_path / "imported").exists()


def test_a_bundle_survives_zipping_and_windows_line_endings(bundle, tmp_path):
    for path in (bundle / "edge" / "manifest.json", bundle / "edge" / "SHA256SUMS"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    archive = shutil.make_archive(tmp_path / "wrapped", "zip", tmp_path, "bundle")
    assert shredder_core.connect(archive, NOWHERE).manifest.run == load_half(bundle, "cloud").manifest.run


def test_exporting_replaces_only_a_bundle(exported, bundle, tmp_path):
    shredder_core.export_bundle(exported[0], bundle)
    with pytest.raises(ShredderError, match="something other than a bundle"):
        shredder_core.export_bundle(exported[0], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]


def test_a_users_architecture_is_asked_for_and_checked(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN_NETWORK)
    rows = np.random.default_rng(0).normal(size=(200, 6))
    np.savez("rows.npz", x=rows, y=rows[:, 0] > 0)
    shredder_core.add_scenario("own", "rows.npz", network="mine:make")
    shredder_core.export_bundle(shredder_core.run("own", method="laplace"), "own.zip")
    (tmp_path / "imported").unlink()
    with pytest.raises(ShredderError, match="--network module:function"):
        shredder_core.connect("own.zip", NOWHERE)
    assert not (tmp_path / "imported").exists()
    assert str(tmp_path).encode() not in (tmp_path / "own.zip").read_bytes()
    with pytest.raises(ShredderError, match="another output"):
        shredder_core.connect("own.zip", NOWHERE, network="mine:other")
    with cloud("own.zip", "--network", "mine:make") as server:
        (answer,) = shredder_json("infer", "own.zip", "-90,0,0,0,0,0", "--cloud", server.url, "--network", "mine:make")
        with shredder_core.connect("own.zip", server.url, network="mine:make") as client:
            assert (answer["name"], client.infer([90, 0, 0, 0, 0, 0])[0].name) == ("False", "True")


def test_the_server_sends_its_answers_at_once():
    with (
        listen("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as own,
    ):
        assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_other_addresses_need_a_token(bundle, monkeypatch):
    monkeypatch.delenv("SHREDDER_TOKEN", raising=False)
    assert "needs a token" in shredder("serve", bundle, "--address", "0.0.0.0", expect=2).stderr


def test_the_client_says_what_is_wrong_with_the_cloud(bundle, lenet):
    def ask(url, **options):
        with shredder_core.connect(bundle, url, **options) as client:
            client.infer(lenet.splits.test.inputs[0])

    with pytest.raises(ShredderError, match="Cannot reach the cloud"):
        ask(f"127.0.0.1:{free_port()}")
    with pytest.raises(ShredderError, match="must be a URL"):
        ask("ftp://127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(ShredderError, match=r"within 0\.2 seconds"):
        ask(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as stranger:
        threading.Thread(target=stranger.handle_request).start()
        with pytest.raises(ShredderError, match="not as `shredder serve` does"):
            ask(f"127.0.0.1:{stranger.server_port}")


def test_the_report_holds_all_that_a_reviewer_needs(exported):
    report, bundle = exported
    page = (bundle.parent / "report.html").read_text().partition("<body>")[2]
    for expected in (report.verdict[:20], report.request.command, "Threat model", report.versions["torch"], "lambda"):
        assert expected in page
    assert (page.count("Plotly.newPlot"), page.count('src="data:image/png'), page.count('src="')) == (4, 60, 60)
