"""Every defence on every form of input and of activation that it says it suits."""

from dataclasses import dataclass
from functools import partial

import pytest
import torch
from tiny_networks import transformer
from tiny_workloads import FORMS, tiny_cut, tiny_workload

from shredder_core.deploy import files
from shredder_core.deploy.export import bundle_files
from shredder_core.deploy.halves import load_half
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.holdout import HoldOut
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence
from shredder_core.ml.randomness import SecureGenerator, seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import add_prefix, select_prefix

BRIEF_LEARNING = {"epochs": 0.3, "batch_size": 8, "members": 2, "queries": 20}
NEEDS_MET = {
    "text": {"private label"},
    "values": {"private label", "continuous input"},
    "picture": {"private label", "continuous input", "picture"},
}
CASES = [
    # token-noise needs a transformer, and is tested with the hub models.
    *(
        (form, name, {})
        for form in FORMS
        for name, method in METHODS.items()
        if NEEDS_MET[FORMS[form].kind] >= set(method.needs)
    ),
    *((form, "disco", {"mode": "input"}) for form in FORMS if form != "masks"),
    *(("odd sides", "bottleneck", {"encoder": encoder}) for encoder in ("1x1", "strided")),
]


@dataclass(frozen=True)
class Learned:
    prepared: PreparedCut
    defence: Defence
    from_bundle: Defence
    """The same defence, after it was stored, exported and loaded."""


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join([*case[:2], *case[2].values()]))
def learned(request, tmp_path_factory):
    form, name, settings = request.param
    workload = tiny_workload(form)
    prepared = PreparedCut(workload, tiny_cut(form), torch.device("cpu"))
    method = METHODS[name]
    settings = settings | {key: value for key, value in BRIEF_LEARNING.items() if key in method.fields}
    fit = method.implementation().fit(prepared.problem(), method.settings.model_validate(settings))

    report = Report.pending(make_request(prepared.scenario, cut=prepared.cut.name, method=name, settings=settings))
    report.settings |= fit.resolved
    stored = add_prefix("defence", fit.defence.arrays(prepared.network))
    bundle = tmp_path_factory.mktemp("learned") / "bundle"
    files.write_bundle(bundle_files(FinishedRun(report, workload, partial(select_prefix, arrays=stored))), bundle)
    own_network = transformer() if form == "patches" else None
    edge = load_half(bundle, "edge", own_network)
    cloud = load_half(bundle, "cloud", own_network)
    return Learned(prepared, fit.defence, Defence(edge.module, edge.mechanism, cloud.module))


@torch.no_grad()
def send(defence, inputs, random):
    return defence.mechanism(defence.edge(as_tensor(inputs)), random)


def test_its_bundle_answers_as_it_does(learned):
    inputs = learned.prepared.splits.test.inputs[:6]
    expected = learned.defence.cloud(send(learned.defence, inputs, seeded_generator(0, "query")))
    answers = learned.from_bundle.cloud(send(learned.from_bundle, inputs, seeded_generator(0, "query")))
    assert answers.shape[:2] == (6, 5)
    assert torch.allclose(expected, answers, atol=1e-5)


def test_deployed_noise_does_not_come_from_torchs_seed(learned):
    inputs = learned.prepared.splits.test.inputs[:6]
    first = send(learned.from_bundle, inputs, SecureGenerator().manual_seed(0))
    second = send(learned.from_bundle, inputs, SecureGenerator().manual_seed(0))
    if learned.from_bundle.mechanism.random:
        assert not torch.equal(first, second)
    else:
        assert torch.equal(first, second)


def test_its_history_measures_what_it_sends_on_the_hold_out_split(learned):
    defence = learned.defence
    split = learned.prepared.splits.holdout
    sent = send(defence, split.inputs, seeded_generator(5, "history"))
    answers = defence.cloud(sent).argmax(1).numpy()

    point = HoldOut(learned.prepared, 5, None).history_point(0, defence)

    assert point.accuracy == pytest.approx(learned.prepared.scoring.utility(answers, split.truth).mean())
    if defence.same_representation:
        clean = defence.edge(as_tensor(split.inputs))
        inverse_snr = (sent - clean).var(correction=0) / clean.square().mean()
        assert point.inverse_snr == pytest.approx(float(inverse_snr), rel=1e-3)
    else:
        assert point.inverse_snr is None
