"""The search for the best network that the device can run alone."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from made_up_audits import Transparent, audit, transparent_workload
from tiny_workloads import FORMS, tiny_cut, tiny_workload
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from shredder_core.audit.device_only import search
from shredder_core.audit.device_only.candidate import DeviceProblem, fast_copy
from shredder_core.audit.device_only.candidates import ready_candidates, untrained_candidates
from shredder_core.audit.device_only.low_rank import lower_rank
from shredder_core.data.splits import Split, Splits
from shredder_core.experiment import pipeline
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.modules import module_digest
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.device_plan import allowed_operations, plan_device, whole_operations
from shredder_core.spec.scenario import Label, Preprocessing
from shredder_core.system.arrays import select_prefix

CPU = torch.device("cpu")
LENET = find_scenario("lenet-mnist")


def best(workload, cost, cut=None):
    prepared = PreparedCut(workload, workload.scenario.cut(cut), CPU)
    return search.DeviceSearch(workload, prepared, "quick").best(cost)


def accuracy(found, workload):
    return (found.answers == workload.splits.test.public).mean()


def counted(network, inputs):
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(inputs)
    return counter.get_total_flops()


def untrained_workload(make_network, inputs, labels, *, kind="values", classes=2):
    """Of 1,000 rows, the first 600 are the training split and the last 200 the test split."""
    everything = Split(inputs, labels, None)
    splits = Splits(*(everything.take(rows) for rows in np.split(np.arange(1000), [600, 750, 800])))
    with seeded(0, "untrained"):
        network = trace_network(make_network(), inputs)
    public = Label(name="class", classes=tuple(map(str, range(classes))))
    words = [str(word) for word in range(50)]
    description = {"name": "made-up", "title": "", "architecture": "", "preprocessing": Preprocessing()}
    return build_workload(network, splits, words, kind=kind, public=public, private=None, **description)


def rows_of_values(classes=2):
    """The label is the sign of the first value, and the network may know more classes than those two."""
    values = np.random.default_rng(0).normal(size=(1000, 6)).astype(np.float32)
    labels = np.where(values[:, 0] > 0, classes - 1, 0)
    return untrained_workload(partial(build, "mlp", classes, (6,)), values, labels, classes=classes)


@given(strategies.integers(0, whole_operations(LENET)))
def test_a_cost_is_never_rounded_up_nor_far_down(cost):
    assert cost / 1.07 - 1 <= allowed_operations(LENET, cost) <= cost


@pytest.mark.parametrize("cut", LENET.natural_cuts[:3], ids=lambda cut: cut.name)
def test_an_edge_with_shredders_noise_rounds_to_the_edge(cut):
    assert allowed_operations(LENET, cut.edge_operations + 3 * cut.size) == cut.edge_operations


@pytest.mark.parametrize("form", FORMS)
def test_torch_counts_what_each_candidate_claims_and_that_is_within_the_cost(form):
    workload = tiny_workload(form)
    before = module_digest(workload.network.whole)
    cost = (tiny_cut(form).edge_operations or whole_operations(workload.scenario) // 2) + 500
    problem = DeviceProblem(workload, cost, plan_device(workload.scenario, "standard"), CPU)
    candidates = [*ready_candidates(problem), *untrained_candidates(problem)]
    assert len(candidates) >= 2
    for candidate in candidates:
        assert candidate(problem.example).shape == (2, 5, *(workload.scenario.mask_size or ()))
        # Work on weights alone is done once, however many inputs there are.
        operations = counted(candidate, problem.example) - counted(candidate, problem.example[:1])
        assert operations == candidate.operations <= cost, candidate.description
    assert module_digest(workload.network.whole) == before


class Awkward(nn.Module):
    def __init__(self, trick):
        super().__init__()
        self.trick = trick
        self.first = nn.Linear(6, 32)
        self.second = nn.Linear(32, 32)
        self.last = nn.Linear(32, 2)

    def forward(self, values):
        return self.last(self.trick(self.second, self.first(values)))


TRICKS = {
    "overwrites an output": lambda layer, values: layer(values).sigmoid().mul_(2),
    "reads a weight": lambda layer, values: layer(values) * layer.weight[0],
    "uses a layer twice": lambda layer, values: layer(layer(values).relu()),
}


@pytest.mark.parametrize("trick", TRICKS)
def test_a_users_own_forward_does_not_stop_the_search(trick):
    values = np.random.default_rng(0).normal(size=(1000, 6)).astype(np.float32)
    workload = untrained_workload(partial(Awkward, TRICKS[trick]), values, (values[:, 0] > 0).astype(int))
    found = best(workload, 1800)
    assert found.operations <= 1800
    assert accuracy(found, workload) > 0.85


def test_a_layer_of_rank_two_is_factorised_without_loss():
    inputs = np.random.default_rng(0).normal(size=(100, 4, 5, 5)).astype(np.float32)
    with seeded(0, "rank"), torch.no_grad():
        network = nn.Sequential(nn.Conv2d(4, 12, 3))
        network[0].weight.copy_((torch.randn(12, 2) @ torch.randn(2, 36)).view(12, 4, 3, 3))
        expected = network(torch.tensor(inputs))
        # At each of 9 positions, 12 × 36 products become 2 × 36 and 12 × 2.
        saving = 2 * 9 * (432 - 96)
        assert lower_rank(network, inputs, 2 * 9 * 432, CPU) is None
        assert lower_rank(network, inputs, saving, CPU) == saving
        torch.testing.assert_close(network(torch.tensor(inputs)), expected, atol=1e-3, rtol=0)


def test_at_a_deep_cut_the_network_itself_is_made_to_fit_without_training(lenet):
    found = best(lenet, 811_200)
    assert found.description == "the network itself with layers of lower rank"
    assert 800_000 < found.operations <= 811_200
    assert accuracy(found, lenet) > 0.985


def test_a_cost_as_low_as_cloaks_still_buys_a_network(lenet):
    found = best(lenet, 3 * 1024)
    assert found.operations <= 3 * 1024
    assert accuracy(found, lenet) > 0.75


def test_a_cost_that_covers_the_network_needs_no_search(lenet, prepared, monkeypatch):
    monkeypatch.delattr(search.DeviceSearch, "_search")
    found = best(lenet, whole_operations(LENET))
    assert found.description == "the whole network"
    assert np.array_equal(found.answers, prepared.scores(lenet.splits.test).argmax(1))


def test_other_cuts_and_nearly_equal_costs_share_a_search(monkeypatch):
    workload = rows_of_values()
    cost = workload.scenario.cut("fc1").edge_operations
    first = best(workload, cost, "fc1")
    monkeypatch.delattr(search.DeviceSearch, "_search")
    assert np.array_equal(best(workload, round(1.05 * cost), "fc2").answers, first.answers)


def test_neither_the_test_labels_nor_the_attack_split_affect_the_answers():
    workload = rows_of_values()
    splits = workload.splits
    flipped = {name: replace(split, public=1 - split.public) for name, split in splits.named().items()}
    changed = replace(workload, splits=replace(splits, test=flipped["test"], attack=flipped["attack"]))
    found = best(workload, 1000)
    assert accuracy(found, workload) > 0.9
    assert np.array_equal(best(changed, 1000).answers, found.answers)


def test_with_no_operations_the_answer_is_the_commonest_class():
    workload = rows_of_values()
    found = best(workload, 0)
    assert found.operations == 0
    assert set(found.answers) == {np.bincount(workload.splits.train.public).argmax()}


def test_classes_that_the_data_lacks_cost_nothing_and_are_owned_up_to():
    workload = rows_of_values(classes=1000)
    found = best(workload, 100)
    assert found.classes == 2
    assert accuracy(found, workload) > 0.9


@pytest.mark.parametrize("classes", [2, 3])
def test_a_telling_word_is_found_at_no_cost(classes):
    random = np.random.default_rng(0)
    tokens = random.integers(classes, 49, (1000, 16), dtype=np.int32)
    labels = random.integers(0, classes, 1000)
    tokens[:, 5] = labels
    tokens[800:, 6] = 49  # a word that only the test split holds
    network = partial(build, "text", classes, vocabulary_size=50)
    workload = untrained_workload(network, tokens, labels, kind="text", classes=classes)
    assert accuracy(best(workload, 0), workload) == 1


def test_trials_find_a_network_for_a_signal_whose_class_is_its_pitch():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 1000)
    phases = random.uniform(0, 2 * np.pi, (1000, 2, 1)) + np.arange(32) * (0.5 + labels)[:, None, None]
    workload = untrained_workload(partial(Transparent, (2, 32)), np.sin(phases).astype(np.float32), labels)
    plan = replace(plan_device(workload.scenario, "standard"), epochs=3)
    problem = DeviceProblem(workload, 20_000, plan, CPU)
    contest = search._Contest(problem)
    progress = []
    with seeded(0, "trials") as generator:
        search._race(untrained_candidates(problem), problem, contest, generator, progress.append)
    assert contest.accuracy > 0.95
    assert progress == sorted(progress)
    assert 0 < progress[-1] <= 1


def test_a_run_reports_the_device_alone_and_another_audit_gives_it_to_a_run_without():
    values = np.random.default_rng(0).normal(size=(400, 6)).astype(np.float32)
    values[:, 0] = 6 * (np.arange(400) % 2) - 3  # The public label is plain to see, but the network is untrained.
    workload = transparent_workload(values, np.arange(400) % 3, test_rows=200)
    stages = []
    result = audit(workload, lambda report: stages.append(report.stage))
    figures = result.report.accuracy
    assert stages[-1] == "Finding the best network for the device alone"
    assert figures.device_only > 0.95
    assert figures.device_only_operations <= result.report.cost.device_operations == 72
    assert "Send nothing: " in result.report.verdict

    stored = result.report.model_copy(update={"accuracy": figures.model_copy(update={"device_only": None})})
    run = FinishedRun(stored, workload, partial(select_prefix, arrays=result.artefacts))
    assert pipeline.audit_again(run, "quick").report.accuracy == figures


def test_only_a_copy_that_will_be_trained_takes_memory_for_dense_weights():
    network = nn.Sequential(nn.Conv2d(2, 2, 3), nn.Flatten(), nn.Linear(8, 2)).requires_grad_(False)
    example = torch.rand(2, 2, 4, 4)
    frozen, trainable = (fast_copy(network, example, to_train=to_train) for to_train in (False, True))
    assert frozen[2].weight.data_ptr() == network[2].weight.data_ptr()
    assert trainable[2].weight.data_ptr() != network[2].weight.data_ptr()
    frozen.requires_grad_(True)(example).sum().backward()
    assert network[0].weight.is_contiguous()
    assert not any(weight.requires_grad or weight.grad is not None for weight in network.parameters())
