"""The cloud's server: whom it answers, what it receives, and the queries that it refuses."""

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
from fastapi.testclient import TestClient
from helpers import shredder
from safetensors.numpy import save

import shredder_core
from shredder_core import ShredderError
from shredder_core.defences.wire import round_to_precision
from shredder_core.deploy import messages
from shredder_core.deploy.halves import load_half
from shredder_core.deploy.server import make_app
from shredder_core.ml.randomness import seeded_generator


def test_a_wrong_token_is_refused(bundle, server):
    with pytest.raises(ShredderError, match=r"401.*token is missing or wrong"):
        ask(bundle, server.url, token="guess")


def test_other_addresses_need_a_token(bundle, monkeypatch):
    monkeypatch.delenv("SHREDDER_TOKEN", raising=False)
    assert "needs a token" in shredder("serve", bundle, "--address", "0.0.0.0", expect=2).stderr


def test_an_oversized_body_is_refused_whether_or_not_it_gives_its_length(bundle, server):
    valid_body = shredder_core.connect(bundle, UNUSED_URL).message(BLANK_DIGIT)
    with httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as raw:
        raw.headers[messages.BUNDLE_HEADER] = raw.get(messages.ABOUT).json()["id"]
        assert raw.post(messages.INFER, content=bytes(3_000_000)).status_code == 413
        assert raw.post(messages.INFER, content=iter([bytes(100_000)] * 30)).status_code == 413
        assert raw.post(messages.INFER, content=valid_body).status_code == 200


def query(**arrays):
    return save({name: np.asarray(array) for name, array in arrays.items()})


@pytest.fixture(scope="module")
def app(bundle_template):
    """An in-process client of the server, which sends the right bundle id."""
    half = load_half(bundle_template, "cloud")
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
