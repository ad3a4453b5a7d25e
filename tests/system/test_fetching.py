"""Downloading one file from a loopback server: retries, progress, proxies, and what each failure says."""

import hashlib
from types import SimpleNamespace

import pytest
from helpers import free_port
from servers import LOGIN_PAGE, Answer, file_server, socks_proxy

from shredder_core import ShredderError
from shredder_core.system.download import RemoteFile, downloads_folder, fetch

CONTENT = bytes(range(256)) * 4000
# As torchvision does, this gives only the start of the digest.
REMOTE = RemoteFile("data.bin", "http://127.0.0.1/unused", hashlib.sha256(CONTENT).hexdigest()[:8], "sha256")
CUT_SHORT = Answer(CONTENT[:1000], announced_length=len(CONTENT))


@pytest.fixture
def server(home, monkeypatch):
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    with file_server(monkeypatch, home) as started:
        started.files["data.bin"] = CONTENT
        yield started


def download(progress=lambda stage, fraction: None):
    return fetch(REMOTE, progress, "use a copy")


def test_a_file_is_downloaded_once_and_quietly(server, capfd):
    assert download().read_bytes() == CONTENT
    assert list(downloads_folder().iterdir()) == [download()]
    assert server.requests == ["/data.bin"]
    assert capfd.readouterr().err == ""


def test_progress_rises_from_nothing_to_everything(server):
    fractions = []
    download(lambda stage, fraction: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert fractions[0] == 0
    assert fractions[1] == pytest.approx(0.256)
    assert fractions[-1] == 1


def test_a_damaged_copy_is_replaced(server):
    download().write_bytes(b"damaged")
    assert download().read_bytes() == CONTENT


@pytest.mark.parametrize("failure", [Answer(status=503), Answer(status=429), CUT_SHORT, b"other"], ids=range(4))
def test_a_passing_failure_is_retried(server, failure):
    server.files["data.bin"] = [failure, failure, CONTENT]
    assert download().read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("answer", "cause", "attempts"),
    [
        (Answer(status=403), r"refused access \(403 Forbidden\)", 1),
        (Answer(status=404), r"no such file \(404 Not Found\)", 1),
        (Answer(status=500), r"out of order \(500 Internal Server Error\)", 3),
        (CUT_SHORT, "cut short", 3),
        (LOGIN_PAGE, "web page", 1),
        (b"other", "checksum", 3),
    ],
)
def test_a_failure_names_its_cause_and_leaves_nothing(server, answer, cause, attempts):
    server.files["data.bin"] = answer
    with pytest.raises(ShredderError, match=f"{cause}.*use a copy") as raised:
        download()
    assert "offline" not in str(raised.value)
    assert len(server.requests) == attempts
    assert list(downloads_folder().iterdir()) == []


def test_a_server_that_cannot_be_reached_suggests_being_offline(server, monkeypatch):
    monkeypatch.setenv("SHREDDER_MIRROR", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ShredderError, match=r"refused \(are you offline\?\)"):
        download()


def test_an_interrupted_download_leaves_nothing(server):
    def interrupt(stage, fraction):
        if fraction > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download(interrupt)
    assert list(downloads_folder().iterdir()) == []


def test_a_socks_proxy_is_used(server, monkeypatch):
    with socks_proxy(monkeypatch, server.server_port) as proxy:
        assert download().read_bytes() == CONTENT
    assert proxy.connections == 1


@pytest.mark.parametrize(("scheme", "cause"), [("socks5", "proxy"), ("http", "proxy"), ("socks", "SOCKS version")])
def test_a_proxy_that_cannot_be_used_is_named(server, monkeypatch, scheme, cause):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{free_port()}")
    with pytest.raises(ShredderError, match=cause):
        download()
