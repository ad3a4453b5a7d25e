"""The bundles of release 1 load, serve and answer, on the same routes."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache

import httpx
import numpy as np
import pytest
from helpers import ROOT, started
from safetensors.numpy import load, load_file, save
from v1 import BUNDLED, FIXTURES, each, every_bundle, lost, printed, recorded

import shredder_core

# One `shredder serve` for each line that it reads. As threads of one process, they import torch only once.
SERVERS = """
import json, sys, threading
from shredder_core.cli import main
for line in sys.stdin:
    sys.argv = ["shredder", "serve", "--port", "0", *json.loads(line)]
    threading.Thread(target=main, daemon=True).start()
"""
THEN = recorded("runs")
SENT = load_file(FIXTURES / "recorded" / "sent.safetensors")
RANDOM = [run for run in BUNDLED.values() if THEN[run.name]["noise"]]
PLAIN = BUNDLED["none"]


@pytest.fixture(scope="module")
def serve():
    """Gives the URL at which a run's cloud part is served."""
    environment = {name: value for name, value in os.environ.items() if name != "SHREDDER_TOKEN"}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with started(command=[sys.executable, "-c", SERVERS], cwd=ROOT, env=environment, **pipes) as servers:

        @cache
        def url(run, *flags):
            print(json.dumps([str(run.bundle / "cloud"), *flags]), file=servers.stdin, flush=True)
            line = servers.stderr.readline()
            assert line.startswith("Serving"), line
            return line.split()[-1]

        yield url


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


def header(run):
    return {"X-Shredder-Bundle": run.manifest["id"]}


def message(rows, precision="float32"):
    """A query's body, as docs/reference/bundle.md describes it."""
    if precision != "8-bit":
        return save({"sent": rows.astype(precision)})
    flat = rows.reshape(len(rows), -1)
    low, high = flat.min(1, keepdims=True), flat.max(1, keepdims=True)
    steps = ((flat - low) / (high - low) * 255).round().astype(np.uint8)
    return save({"sent": steps.reshape(rows.shape), "range": np.hstack([low, high])})


def values(body):
    parts = load(body)
    sent = parts["sent"][0].astype(np.float32)
    if "range" not in parts:
        return sent
    low, high = parts["range"][0]
    return low + sent * (high - low) / 255


def noise(client, item, queries):
    """The RMS of what changes from one query of an input to the next."""
    return float(np.sqrt(np.var([values(client.message(item)) for _ in range(queries)], axis=0, dtype=float).mean()))


@every_bundle
def test_the_cloud_describes_its_bundle_as_it_did(run, serve, http):
    assert lost(http.get(f"{serve(run)}/v1/bundle").json(), THEN[run.name]["about"]) == []


@every_bundle
def test_the_cloud_gives_the_same_answers_to_the_same_message(run, serve, http):
    body = message(SENT[run.name], run.manifest["precision"])
    answers = http.post(f"{serve(run)}/v1/infer", content=body, headers=header(run)).json()
    expected = [
        then | {"probability": pytest.approx(then["probability"], abs=1e-4)} for then in THEN[run.name]["answers"]
    ]
    assert lost(answers, expected) == []


@every_bundle
def test_edge_and_cloud_together_are_as_accurate_as_the_bundle_says(run, serve):
    inputs, labels = run.test_split()
    repeats = 5 if run in RANDOM else 1
    with shredder_core.connect(run.bundle / "edge", serve(run)) as client:
        answered = [answer.label for answer in client.infer(inputs * repeats)]
    accuracy = np.mean(answered == np.tile(labels, repeats))
    assert accuracy == pytest.approx(run.manifest["accuracy"], abs=0.15 if run in RANDOM else 0.001)


@each(run for run in BUNDLED.values() if run not in RANDOM)
def test_an_edge_without_noise_sends_what_it_did(run, serve):
    then = SENT[run.name]
    with shredder_core.connect(run.bundle, serve(run)) as client:
        sent = [values(client.message(item)) for item in run.test_split()[0][: len(then)]]
    np.testing.assert_allclose(sent, then, atol=np.ptp(then) / 10_000)


@each(RANDOM)
def test_a_random_edge_draws_as_much_new_noise_for_each_query_as_it_did(run, serve):
    item = run.test_split()[0][0]
    with shredder_core.connect(run.bundle, serve(run)) as client:
        assert client.message(item) != client.message(item)
        # A code of one value varies most from trial to trial: by 6% over 150 queries.
        assert noise(client, item, 150) == pytest.approx(THEN[run.name]["noise"], rel=0.33)


def test_a_zipped_bundle_answers_the_infer_command(serve, tmp_path, capsys):
    archive = shutil.make_archive(tmp_path / "bundle", "zip", PLAIN.bundle)
    row = ",".join(map(str, PLAIN.test_split()[0][0]))
    (answer,) = json.loads(printed(capsys, "infer", archive, row, "--cloud", serve(PLAIN), "--json"))
    assert answer.keys() >= {"input", "label", "name", "probability"}
    assert answer["name"] == THEN["none"]["answers"][0]["name"]


@pytest.mark.parametrize(
    ("status", "headers", "body"),
    [
        pytest.param(400, {}, message(SENT["none"]), id="no header"),
        pytest.param(400, header(PLAIN), message(SENT["none"])[:-1], id="part of a message"),
        pytest.param(409, header(BUNDLED["laplace"]), message(SENT["none"]), id="another bundle"),
        pytest.param(413, header(PLAIN), message(SENT["none"][[0] * 257]), id="too many inputs"),
        pytest.param(422, header(PLAIN), message(SENT["none"][:, 1:]), id="wrong shape"),
        pytest.param(422, header(PLAIN), message(SENT["none"], "float16"), id="wrong type"),
        pytest.param(422, header(PLAIN), message(SENT["none"] * np.nan), id="not a number"),
    ],
)
def test_a_bad_query_is_refused_with_the_same_status(status, headers, body, serve, http):
    response = http.post(f"{serve(PLAIN)}/v1/infer", content=body, headers=headers)
    assert response.status_code == status
    assert isinstance(response.json()["detail"], str)


@pytest.mark.parametrize(("method", "route"), [("GET", "/v1/bundle"), ("POST", "/v1/infer")])
def test_a_token_guards_each_route(method, route, serve, http):
    url, body = serve(PLAIN, "--token", "sesame") + route, message(SENT["none"])
    assert http.request(method, url, content=body, headers=header(PLAIN)).status_code == 401
    with_token = header(PLAIN) | {"Authorization": "Bearer sesame"}
    assert http.request(method, url, content=body, headers=with_token).status_code == 200
