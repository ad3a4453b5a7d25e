"""A whole run on each kind of input, and single queries traced through what it stored."""

import ssl
from functools import partial

import numpy as np
import pytest
import torch
from tiny_workloads import PRIVATE, PUBLIC, tiny_cut, tiny_workload

from shredder_core.audit.attribute import LabelTarget
from shredder_core.audit.traffic import Traffic, TrafficView
from shredder_core.experiment import pipeline
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import SecureGenerator
from shredder_core.runs.dispatcher import record_result
from shredder_core.runs.side_tasks import trace_queries
from shredder_core.runs.tasks import run_task
from shredder_core.runs.worker import JobResult
from shredder_core.scenarios.samples import sample_rows
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import select_prefix

SAMPLES = [0, 1, 2, 3]


@pytest.fixture(scope="module", params=["patches/shredder", "text/bottleneck", "values/cloak"])
def outcome(request):
    form, method = request.param.split("/")
    workload = tiny_workload(form)
    run_request = make_request(workload.scenario, cut=tiny_cut(form).name, method=method, settings={"epochs": 1})
    return pipeline.run(run_request, workload, device="cpu")


@pytest.fixture
def run(outcome, store, monkeypatch):
    """The run as it is restored in memory. It is also put in the store, where `trace_queries` finds it."""
    request = outcome.report.request
    workload = tiny_workload(outcome.report.scenario)
    store.queue.submit([run_task(request)], "owner")
    record_result(
        store, request.id, "owner", JobResult("finished", outcome.report.model_dump_json(), None, outcome.artefacts)
    )
    monkeypatch.setattr("shredder_core.runs.restoring.workload_for", lambda request, live: workload)
    return FinishedRun(outcome.report, workload, partial(select_prefix, arrays=outcome.artefacts))


def sample_inputs(run):
    test = run.workload.splits.test
    return as_tensor(test.inputs[sample_rows(test)])[SAMPLES]


def assert_predicts(prediction, scores, label):
    assert prediction.name == label.classes[scores.argmax()]
    assert prediction.probability == pytest.approx(float(scores.softmax(0).max()), abs=1e-5)


def test_the_audit_finishes_and_attacks_all_that_it_can(outcome):
    assert outcome.report.status == "finished"
    assert len(outcome.report.leaks) == 2


def test_every_kind_of_input_is_reconstructed(run):
    (trace,) = trace_queries(run.report.id, run.report.revision, [0])
    assert trace.defended.recovered.picture or trace.defended.recovered.pieces or trace.defended.recovered.text


def test_each_query_of_the_same_input_gets_new_noise(run):
    first, second = trace_queries(run.report.id, run.report.revision, [0, 0])
    assert first.clean.first_values == pytest.approx(second.clean.first_values, abs=1e-5)
    # The first few values alone may be constants, as those that Cloak suppresses are.
    assert (first.defended.first_values, first.defended.sent) != (second.defended.first_values, second.defended.sent)


@torch.no_grad()
def test_the_clean_trace_is_what_the_network_computes(run):
    network = run.prepared.network
    activations = network.edge(sample_inputs(run))
    scores = network.cloud(activations)
    for row, trace in enumerate(trace_queries(run.report.id, run.report.revision, SAMPLES)):
        assert trace.clean.first_values == pytest.approx(activations[row].flatten()[:4].tolist(), abs=1e-5)
        assert_predicts(trace.clean.answer, scores[row], PUBLIC)


@torch.no_grad()
def test_the_defended_trace_is_what_the_cloud_and_the_stored_attacker_compute(run, monkeypatch):
    # With this in place of the system's entropy, the trace draws the same noise as the test does.
    monkeypatch.setattr(ssl, "RAND_bytes", lambda count: np.random.default_rng(0).bytes(count))
    defence = run.defence
    sent = defence.mechanism(defence.edge(sample_inputs(run)), SecureGenerator())
    cloud_scores = defence.cloud(sent)
    view = TrafficView("sent", defence, Traffic(sent.numpy(), sent.numpy()), sent.numpy())
    attacker = LabelTarget(run.prepared, "quick").restore(
        run.report.private.best_network, run.artefacts("attacker"), view
    )
    attacker_scores = attacker(run.undo(sent) if run.report.private.best_attacker == "informed" else sent)

    for row, trace in enumerate(trace_queries(run.report.id, run.report.revision, SAMPLES)):
        assert trace.defended.first_values == pytest.approx(sent[row].flatten()[:4].tolist(), abs=1e-5)
        assert_predicts(trace.defended.answer, cloud_scores[row], PUBLIC)
        assert_predicts(trace.defended.guess, attacker_scores[row], PRIVATE)
