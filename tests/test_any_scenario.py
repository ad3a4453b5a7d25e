"""Every defence on every form of input and of activation that it says it suits."""

from functools import cache

import numpy as np
import pytest
import torch
from test_cutting import transformer

from shredder_core import experiment
from shredder_core.data.splits import UNLABELLED, Split, Splits, places
from shredder_core.defences import implementation
from shredder_core.holdout import HoldOut
from shredder_core.networks.architectures import build
from shredder_core.prepared import Prepared
from shredder_core.spec.catalogue import METHODS
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import Label, Preprocessing
from shredder_core.tensors import as_tensor, generator, seeded
from shredder_core.workload import cut_up, describe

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


@cache
def workload(form):
    kind, make, inputs, _ = FORMS[form]
    public, private = np.arange(ROWS) % 5, np.where(np.arange(ROWS) % 7, np.arange(ROWS) % 3, UNLABELLED)
    everything = Split(inputs, public, private)
    splits = Splits(**{n: everything.take(rows) for n, rows in places(public, private, np.full(ROWS, "train")).items()})
    with seeded(0, form):
        whole = cut_up(make(), inputs, Preprocessing(mean=(0.5,)) if kind == "picture" else None)
    labels = {"public": Label(name="a", classes=tuple("vwxyz")), "private": Label(name="b", classes=tuple("pqr"))}
    return describe(
        whole, splits, list(map(str, range(40))), name=form, title=form, architecture="own", kind=kind, **labels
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
def test_it_learns_is_stored_and_answers_the_same_again(form, method, values):
    prepared, entry = Prepared(workload(form), cut_of(form), torch.device("cpu")), METHODS[method]
    values = values | {
        name: value for name, value in {"epochs": 0.3, "batch_size": 8, "members": 2}.items() if name in entry.fields
    }
    fit = implementation(entry).fit(prepared.problem(), entry.settings.model_validate(values))
    settings = entry.settings.model_validate(values | fit.resolved)
    again = implementation(entry).restore(prepared.site, settings, fit.defence.arrays(prepared.network))
    inputs = as_tensor(prepared.splits.test.inputs[:6])
    with torch.no_grad():
        first, second = (d.cloud(d.mechanism(d.edge(inputs), generator(0, "q"))) for d in (fit.defence, again))
    assert (first.shape, torch.allclose(first, second, atol=1e-5)) == ((6, 5), True)
    assert 0 <= HoldOut(prepared, 0, None).watch(0, fit.defence).accuracy <= 1


@pytest.mark.parametrize(("form", "method"), [("patches", "shredder"), ("text", "bottleneck"), ("values", "cloak")])
def test_the_whole_audit_follows(form, method):
    request = make_request(workload(form).scenario, cut=cut_of(form).name, method=method, settings={"epochs": 1})
    report = experiment.run(request, workload(form), device="cpu").report
    assert (report.status, len(report.leaks)) == ("finished", 1 if form == "values" else 2)
