"""The edge's client: the noise that it sends, and how it reaches the cloud, directly or through a proxy."""

import http.server
import os
import select
import socket
import sys
import threading
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
import torch
from deployments import (  # noqa: F401
    BLANK_DIGIT,
    TOKEN,
    UNUSED_URL,
    VALID,
    ask,
    bundle_fixture,
    bundle_template_fixture,
    server_fixture,
)
from helpers import shredder_in_process

import shredder_core
from shredder_core import ShredderError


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
