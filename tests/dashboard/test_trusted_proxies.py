"""Wrong codes are counted by the sender's address, unless the sender is a proxy that the host has named."""

import pytest
import uvicorn
from helpers import free_port, shredder_in_process
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from shredder_core.dashboard import backend, gate, sharing

CODE = "open sesame"
TRIES = gate.MAX_WRONG_CODES_PER_MINUTE


@pytest.fixture
def serve(home, monkeypatch):
    """Return a function that does all that `shredder app --share` does but listen. It gives the gate within uvicorn."""
    monkeypatch.setenv("FORWARDED_ALLOW_IPS", "*")
    monkeypatch.setattr(sharing, "current", None)
    monkeypatch.setattr(backend, "start", lambda *arguments: None)
    monkeypatch.setattr("streamlit.web.cli.main", lambda *arguments, **options: None)

    def start(*flags):
        sharing_flags = "--share", "--access-code", CODE, "--address", "127.0.0.1", "--port", free_port()
        shredder_in_process("app", *sharing_flags, *flags)
        config = uvicorn.Config(gate.Gate(PlainTextResponse("in")), log_config=None, ws="none")
        config.load()
        return config.loaded_app

    return start


def enter(app, sender, forwarded_for, code="wrong"):
    """Return the status of the answer to a code. The client runs in this process, and opens no socket."""
    browser = TestClient(app, client=(sender, 1), follow_redirects=False)
    return browser.post("/", data={"code": code}, headers={"X-Forwarded-For": forwarded_for}).status_code


@pytest.mark.parametrize("flags", [(), ("--trusted-proxy", "192.0.2.1")], ids=["no proxy", "another proxy"])
def test_a_changing_header_does_not_give_more_tries(serve, flags):
    app = serve(*flags)
    statuses = [enter(app, "127.0.0.1", f"198.51.100.{attempt}") for attempt in range(TRIES + 1)]
    assert statuses == [401] * TRIES + [429]


@pytest.mark.parametrize(("proxy", "sender"), [("127.0.0.1", "127.0.0.1"), ("192.0.2.0/24", "::ffff:192.0.2.7")])
def test_each_visitor_behind_a_trusted_proxy_has_tries_of_their_own(serve, proxy, sender):
    app = serve("--trusted-proxy", proxy)
    # The visitor makes up the first address, and the proxy adds the true one.
    statuses = [enter(app, sender, f"198.51.100.{attempt}, 203.0.113.1") for attempt in range(TRIES + 1)]
    assert statuses == [401] * TRIES + [429]
    assert enter(app, sender, "203.0.113.2", CODE) == 303


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--share", "--trusted-proxy", "*"], "an IP address or a network"),
        (["--share", "--trusted-proxy", "0.0.0.0/0"], "without limit"),
        (["--trusted-proxy", "127.0.0.1"], "Add --share"),
    ],
)
def test_a_proxy_that_cannot_be_meant_is_refused(serve, flags, message):
    assert message in shredder_in_process("app", *flags, expect=2).stderr
