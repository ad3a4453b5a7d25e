"""Fetching pretrained weights, from a loopback server that stands in for torchvision's host and huggingface.co."""

import os
from types import SimpleNamespace

import huggingface_hub.constants
import pytest
from helpers import free_port
from servers import Answer, file_server, socks_proxy

from shredder_core import ShredderError
from shredder_core.networks.pretrained import fetch_weights


@pytest.fixture
def server(home, monkeypatch):
    with file_server(monkeypatch, home) as started:
        # The hub's client read the environment when it was imported, and keeps one session with its proxies.
        endpoint = os.environ["HF_ENDPOINT"]
        constants = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": os.environ["HF_HUB_CACHE"],
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in constants.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        huggingface_hub.close_session()
        yield started
        huggingface_hub.close_session()


def download(origin="hf:someone/model"):
    return fetch_weights(origin, "alexnet", lambda stage, fraction: None)


@pytest.mark.parametrize(("status", "cause"), [(403, "refused access"), (404, "no such file"), (500, "out of order")])
def test_an_error_from_the_hub_is_not_blamed_on_the_connection(server, status, cause):
    server.files["model.safetensors"] = Answer(status=status)
    with pytest.raises(ShredderError, match=rf"{cause} \({status} .*--weights"):
        download()


def test_the_hub_is_reached_through_a_socks_proxy(server, monkeypatch):
    server.files["model.safetensors"] = b"weights"
    server.extra_headers = {"X-Repo-Commit": "0" * 40, "ETag": '"abc"'}
    with socks_proxy(monkeypatch, server.server_port) as proxy:
        assert download().read_bytes() == b"weights"
    assert proxy.connections > 0


@pytest.mark.parametrize("origin", ["hf:someone/model", "torchvision"])
@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_socks_proxy_that_cannot_be_used_gives_a_message(server, monkeypatch, origin, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{free_port()}")
    with pytest.raises(ShredderError, match=r"Could not download .*--weights"):
        download(origin)


def test_torchvisions_weights_must_have_the_checksum_in_their_name(server):
    server.files["alexnet-owt-7be5be79.pth"] = b"other"
    with pytest.raises(ShredderError, match="checksum is wrong"):
        download("torchvision")
