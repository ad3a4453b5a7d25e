"""Every defence on every form of input and of activation that it says it suits."""

from functools import cache, partial

import numpy as np
import pytest
import torch
from tiny_networks import transformer

from shredder_core.data.splits import Split, Splits, split_indices
from shredder_core.deploy import files
from shredder_core.deploy.export import bundle_files
from shredder_core.deploy.halves import load_half
from shredder_core.experiment import pipeline
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.holdout import HoldOut
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence
from shredder_core.ml.randomness import SecureGenerator, seeded, seeded_generator
from shredder_core.networks.architectures import build
from shredder_core.runs.dispatcher import record
from shredder_core.runs.side_tasks import trace_queries
from shredder_core.runs.tasks import run_task
from shredder_core.runs.worker import JobResult
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import UNLABELLED, Label, Preprocessing
from shredder_core.system.arrays import add_prefix, select_prefix

ROWS = 150
RANDOM = np.random.default_rng(0)
PICTURES = RANDOM.integers(0, 256, (ROWS, 3, 32, 32), dtype=np.uint8)
FORMS = {
    "text": ("text", lambda: build("text", 5, words=40), RANDOM.integers(0, 40, (ROWS, 200), dtype=np.int32), "conv2"),
    "values": ("values", lambda: build("mlp", 5, (7,)), RANDOM.normal(size=(ROWS, 7)).astype(np.float32), "fc1"),
    "odd sides": ("picture", lambda: build("cifar", 5, (3, 14, 18)), PICTURES[..., :14, :18].copy(), "conv1"),
    "residual": ("picture", lambda: build("resnet14", 5, (3, 32, 32)), PICTURES, "layer2"),
    "patches": ("picture", transformer, PICTURES, None),
}
NAMES = {"text": "text", "values": "mlp", "odd sides": "cifar", "residual": "resnet14"}


@cache
def workload(form):
    kind, make, inputs, _ = FORMS[form]
    public, private = np.arange(ROWS) % 5, np.where(np.arange(ROWS) % 7, np.arange(ROWS) % 3, UNLABELLED)
    everything = Split(inputs, public, private)
    splits = Splits(
        **{n: everything.take(rows) for n, rows in split_indices(public, private, np.full(ROWS, "train")).items()}
    )
    steps = Preprocessing(mean=(0.5 * (kind == "picture"),))
    with seeded(0, form):
        whole = trace_network(make(), inputs, steps)
    labels = {"public": Label(name="a", classes=tuple("vwxyz")), "private": Label(name="b", classes=tuple("pqr"))}
    return build_workload(
        whole,
        splits,
        list(map(str, range(40))),
        name=form,
        title=form,
        architecture=NAMES.get(form, ""),
        kind=kind,
        preprocessing=steps,
        **labels,
    )


def cut_of(form):
    scenario = workload(form).scenario
    return scenario.cut(FORMS[form][3]) if FORMS[form][3] else scenario.natural_cuts[1]


CASES = [
    *((form, name, {}) for form in FORMS for name in METHODS if (form, name) != ("text", "cloak")),
    *((form, "disco", {"mode": "input"}) for form in FORMS),
    *(("odd sides", "bottleneck", {"encoder": encoder}) for encoder in ("1x1", "strided")),
]


@pytest.mark.parametrize(("form", "method", "values"), CASES, ids=str)
def test_it_learns_is_stored_and_answers_the_same_from_its_bundle(form, method, values, tmp_path):
    prepared, entry = PreparedCut(workload(form), cut_of(form), torch.device("cpu")), METHODS[method]
    values = values | {
        name: value for name, value in {"epochs": 0.3, "batch_size": 8, "members": 2}.items() if name in entry.fields
    }
    fit = entry.implementation().fit(prepared.problem(), entry.settings.model_validate(values))
    report = Report.pending(make_request(prepared.scenario, cut=cut_of(form).name, method=method, settings=values))
    report.settings |= fit.resolved
    stored = add_prefix("defence", fit.defence.arrays(prepared.network))
    files.write(
        bundle_files(FinishedRun(report, workload(form), partial(select_prefix, arrays=stored))), tmp_path / "bundle"
    )
    own = transformer() if form == "patches" else None
    edge, cloud = (load_half(tmp_path / "bundle", side, own) for side in ("edge", "cloud"))
    again = Defence(edge.module, edge.mechanism, cloud.module)
    inputs = as_tensor(prepared.splits.test.inputs[:6])
    with torch.no_grad():
        first, second = (d.cloud(d.mechanism(d.edge(inputs), seeded_generator(0, "q"))) for d in (fit.defence, again))
        one, other = (edge.mechanism(edge.module(inputs), SecureGenerator().manual_seed(0)) for _ in range(2))
    assert (first.shape, torch.allclose(first, second, atol=1e-5)) == ((6, 5), True)
    assert torch.equal(one, other) != edge.mechanism.random
    assert 0 <= HoldOut(prepared, 0, None).watch(0, fit.defence).accuracy <= 1


@pytest.mark.parametrize(("form", "method"), [("patches", "shredder"), ("text", "bottleneck"), ("values", "cloak")])
def test_the_whole_audit_follows_and_its_attackers_can_be_tried(form, method, store, monkeypatch):
    request = make_request(workload(form).scenario, cut=cut_of(form).name, method=method, settings={"epochs": 1})
    outcome = pipeline.run(request, workload(form), device="cpu")
    assert (outcome.report.status, len(outcome.report.leaks)) == ("finished", 1 if form == "values" else 2)
    store.queue.submit([run_task(request)], "owner")
    record(store, request.id, "owner", JobResult("finished", outcome.report.model_dump_json(), None, outcome.artefacts))
    monkeypatch.setattr("shredder_core.runs.restoring.workload_for", lambda request, live: workload(form))
    first, second = trace_queries(request.id, None, [0, 0])
    assert first.clean.first_values == pytest.approx(second.clean.first_values, abs=1e-5)
    assert first.defended.sent != second.defended.sent or first.defended.first_values != second.defended.first_values
    assert (first.defended.guess.name in "pqr", first.defended.recovered is None) == (True, form == "values")
