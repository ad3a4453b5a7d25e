"""Bundles, the edge's client and the cloud's server. They share one run and one server, which are slow to make."""

import hashlib
import http.server
import json
import math
import os
import select
import shutil
import socket
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from helpers import cloud, shredder, shredder_in_process, shredder_json
from safetensors.numpy import load_file, save
from scipy import stats

import shredder_core
from shredder_core import Report, ShredderError
from shredder_core.defences.wire import round_to_precision
from shredder_core.deploy import messages
from shredder_core.deploy.halves import load_half
from shredder_core.deploy.server import make_app
from shredder_core.ml.randomness import seeded_generator

# A user's module, which leaves a file behind when it is imported.
OWN_NETWORK = """
from pathlib import Path
from torch import nn

Path("imported").touch()
def make(): return nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 2))
def other(): return nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 2))
"""
# For clients that send nothing.
UNUSED_URL = "http://127.0.0.1:1"
TOKEN = "open sesame"
# A batch of one activation, of the shape and type that the bundle sends.
VALID = np.zeros((1, 120, 1, 1), np.float32)
BLANK_DIGIT = np.zeros((1, 28, 28), np.float32)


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


@pytest.fixture
def bundle(exported, tmp_path):
    """A copy of the bundle, which a test may change."""
    return shutil.copytree(exported.bundle, tmp_path / "bundle")


@pytest.fixture(scope="module")
def server(exported, tmp_path_factory):
    """A real server that has a token, only the cloud's part, and no store. Its SHREDDER_HOME is `home`."""
    folder = tmp_path_factory.mktemp("cloud")
    cloud_part = shutil.copytree(exported.bundle / "cloud", folder / "elsewhere")
    environment = os.environ | {"SHREDDER_HOME": str(folder / "home"), "SHREDDER_TOKEN": TOKEN}
    with cloud(cloud_part, env=environment) as process:
        process.home = folder / "home"
        yield process


def ask(bundle, url, **options):
    """Send one query."""
    with shredder_core.connect(bundle, url, **options) as client:
        return client.infer(BLANK_DIGIT)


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


def test_a_wrong_token_is_refused(bundle, server):
    with pytest.raises(ShredderError, match=r"401.*token is missing or wrong"):
        ask(bundle, server.url, token="guess")


def test_an_oversized_body_is_refused_whether_or_not_it_gives_its_length(bundle, server):
    valid_body = shredder_core.connect(bundle, UNUSED_URL).message(BLANK_DIGIT)
    with httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as raw:
        raw.headers[messages.BUNDLE_HEADER] = raw.get(messages.ABOUT).json()["id"]
        assert raw.post(messages.INFER, content=bytes(3_000_000)).status_code == 413
        assert raw.post(messages.INFER, content=iter([bytes(100_000)] * 30)).status_code == 413
        assert raw.post(messages.INFER, content=valid_body).status_code == 200


@pytest.mark.filterwarnings("ignore:.*fork")
def test_noise_is_new_for_each_query_whatever_is_seeded_or_forked(bundle, lenet):
    client = shredder_core.connect(bundle, UNUSED_URL)
    picture = lenet.splits.test.inputs[0]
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
    assert max(map(len, sent)) < VALID.nbytes + 100


def test_the_parts_are_separate_and_hold_no_seed(bundle):
    edge, cloud_part = (load_file(bundle / side / "weights.safetensors") for side in ("edge", "cloud"))
    assert {name.split(".")[1] for name in cloud_part if "." in name} == {"fc1", "fc2"}
    assert set(edge) & set(cloud_part) == {"probe"}
    packed_bits = 20 * 120 * math.ceil(math.log2(120))  # For each of 20 members, an order of 120 values.
    assert 8 * edge["mechanism.additive.order"].nbytes <= 1.2 * packed_bits
    assert not any(b"seed" in path.read_bytes() for path in bundle.glob("*/*"))


def query(**arrays):
    return save({name: np.asarray(array) for name, array in arrays.items()})


@pytest.fixture(scope="module")
def app(exported):
    """An in-process client of the server, which sends the right bundle id."""
    half = load_half(exported.bundle, "cloud")
    return TestClient(make_app(half), headers={messages.BUNDLE_HEADER: half.manifest.id})


BAD_QUERIES = {
    "shape": (query(sent=VALID[:, :60]), 422, "Wrong shape: this bundle sends [n, 120, 1, 1], not [1, 60, 1, 1]"),
    "no rows": (query(sent=VALID[:0]), 422, "Wrong shape"),
    "type": (query(sent=VALID.astype(np.float64)), 422, "Wrong type: this bundle sends float32, not float64"),
    "nan": (query(sent=VALID + np.nan), 422, "NaN"),
    "huge values": (query(sent=VALID + 3e38), 422, "overflows"),
    "name": (query(other=VALID), 422, "must hold the tensors"),
    "too many rows": (query(sent=VALID.repeat(257, 0)), 413, "too large"),
    "truncated": (query(sent=VALID)[:-1], 400, "not a whole safetensors"),
    "empty": (b"", 400, "not a whole safetensors"),
}


@pytest.mark.parametrize(("body", "status", "reason"), BAD_QUERIES.values(), ids=BAD_QUERIES)
def test_the_server_explains_a_bad_query_and_keeps_serving(app, body, status, reason):
    response = app.post(messages.INFER, content=body)
    assert response.status_code == status
    assert reason in response.json()["detail"]
    assert app.post(messages.INFER, content=query(sent=VALID)).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status", "reason"),
    [({}, 400, "is missing"), ({messages.BUNDLE_HEADER: "other"}, 409, "Mismatched bundle")],
)
def test_the_server_needs_its_own_bundles_id(app, headers, status, reason):
    response = TestClient(app.app).post(messages.INFER, content=query(sent=VALID), headers=headers)
    assert response.status_code == status
    assert reason in response.json()["detail"]
    assert app.post(messages.INFER, content=query(sent=VALID)).status_code == 200


@pytest.mark.parametrize(("precision", "bytes_per_value"), [("float32", 4), ("float16", 2), ("8-bit", 1)])
def test_what_arrives_is_what_the_audit_saw(bundle, precision, bytes_per_value):
    manifest = load_half(bundle, "cloud").manifest.model_copy(update={"precision": precision})
    sent = torch.randn(30, 120, 1, 1, generator=seeded_generator(0, "sent"))
    body = messages.encode(sent, precision)
    assert torch.equal(messages.decode(body, manifest), round_to_precision(sent, precision))
    assert len(body) // sent.numel() == bytes_per_value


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


def test_exporting_replaces_only_a_bundle(exported, bundle, tmp_path):
    shredder_core.export_bundle(exported.report, bundle)
    with pytest.raises(ShredderError, match="something other than a bundle"):
        shredder_core.export_bundle(exported.report, tmp_path)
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


def test_other_addresses_need_a_token(bundle, monkeypatch):
    monkeypatch.delenv("SHREDDER_TOKEN", raising=False)
    assert "needs a token" in shredder("serve", bundle, "--address", "0.0.0.0", expect=2).stderr


@pytest.fixture
def closed_port():
    """A port on loopback that is reserved for the test, and refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@contextmanager
def one_connection(handle):
    """Yield the port of a server on loopback that gives its first connection to `handle`."""

    def accept():
        with listener.accept()[0] as connection:
            handle(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


def test_the_client_explains_an_unreachable_cloud(bundle, closed_port):
    with pytest.raises(ShredderError, match="Cannot reach the cloud"):
        ask(bundle, f"127.0.0.1:{closed_port}")


def test_the_client_needs_an_http_url(bundle):
    with pytest.raises(ShredderError, match="must be a URL"):
        ask(bundle, "ftp://127.0.0.1")


def test_the_client_gives_up_on_a_silent_cloud(bundle):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(ShredderError, match=r"within 0\.2 seconds"):
        ask(bundle, f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)


def test_the_client_notices_another_kind_of_server(bundle):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request).start()
        with pytest.raises(ShredderError, match="not as `shredder serve` does"):
            ask(bundle, f"127.0.0.1:{other.server_port}")


@pytest.fixture
def set_proxy(monkeypatch):
    """A function that sets ALL_PROXY, and has the client treat a cloud on loopback as if it were elsewhere."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)

    def set_all_proxy(url):
        monkeypatch.setenv("ALL_PROXY", url)
        monkeypatch.setattr("shredder_core.deploy.connection.is_loopback", lambda host: False)

    return set_all_proxy


def test_a_query_goes_through_a_socks_proxy(bundle, server, set_proxy, closed_port):
    def relay_to_the_server(client):
        client.recv(100)
        client.sendall(b"\x05\x00")  # SOCKS 5, no authentication.
        client.recv(100)
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))  # Connected.
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as upstream:
            peers = {client: upstream, upstream: client}
            while chunk := (source := select.select(peers, [], [])[0][0]).recv(65536):
                peers[source].sendall(chunk)

    with one_connection(relay_to_the_server) as port:
        set_proxy(f"socks5://127.0.0.1:{port}")
        assert len(ask(bundle, f"127.0.0.1:{closed_port}", token=TOKEN)) == 1


def test_a_cloud_on_loopback_is_reached_without_the_proxy(bundle, server, closed_port, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{closed_port}")
    assert len(ask(bundle, server.url, token=TOKEN)) == 1


@pytest.mark.parametrize(
    ("proxy", "message"),
    [
        ("socks5://user:secret@127.0.0.1:{port}", "Cannot reach the cloud.*ALL_PROXY"),
        ("http://user:secret@127.0.0.1:{port}", "Cannot reach the cloud.*ALL_PROXY"),
        ("socks4://user:secret@127.0.0.1:{port}", "proxy settings cannot be used.*ALL_PROXY"),
        ("socks5://user:secret@127.0.0.1:port", "proxy settings cannot be used.*ALL_PROXY"),
    ],
)
def test_an_unusable_proxy_is_explained_without_its_password(bundle, set_proxy, closed_port, proxy, message):
    set_proxy(proxy.format(port=closed_port))
    with pytest.raises(ShredderError, match=message) as raised:
        ask(bundle, f"127.0.0.1:{closed_port}")
    assert "secret" not in str(raised.value)


def test_a_proxy_that_does_not_speak_socks_is_explained(bundle, set_proxy, closed_port):
    def answer_in_http(client):
        client.recv(100)
        client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with one_connection(answer_in_http) as port:
        set_proxy(f"socks5://127.0.0.1:{port}")
        with pytest.raises(ShredderError, match=r"Cannot reach the cloud.*ALL_PROXY"):
            ask(bundle, f"127.0.0.1:{closed_port}")


def test_the_client_gives_up_on_a_silent_socks_proxy(bundle, set_proxy, closed_port):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        set_proxy(f"socks5://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(ShredderError, match=r"SOCKS proxy did not answer within 0\.2 seconds"):
            ask(bundle, f"127.0.0.1:{closed_port}", timeout=0.2)


def test_missing_socks_support_gives_the_install_command(bundle, set_proxy, closed_port, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    set_proxy(f"socks5://127.0.0.1:{closed_port}")
    np.save(tmp_path / "digit.npy", BLANK_DIGIT)
    arguments = [bundle, tmp_path / "digit.npy", "--cloud", f"127.0.0.1:{closed_port}"]
    assert "pip install 'httpx[socks]'" in shredder_in_process("infer", *arguments, expect=2).stderr


def test_the_html_report_holds_all_that_a_reviewer_needs(exported):
    report = exported.report
    page = exported.html.read_text().partition("<body>")[2]
    for expected in (report.verdict[:20], report.request.command, "Threat model", report.versions["torch"], "lambda"):
        assert expected in page
    assert page.count("Plotly.newPlot") == 7  # Attackers, trade-off, three of training, two of the noise.
    assert page.count('src="data:image/png') == 60
    assert page.count('src="') == 60
