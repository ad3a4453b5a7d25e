"""The scenarios that come with Shredder."""

import pytest
import torch

from shredder_core.ml.batches import as_tensor
from shredder_core.networks.training import accuracy
from shredder_core.scenarios.embedded import EMBEDDED_SCENARIOS
from shredder_core.scenarios.printed_digest import printed_digest
from shredder_core.scenarios.registry import all_scenarios, built_in_scenarios, find_scenario, remove
from shredder_core.scenarios.storage import load_workload
from shredder_core.system.digest import digest


@pytest.mark.parametrize(
    ("name", "min_accuracy"),
    [
        *((name, 0.985) for name in ("lenet-mnist", "lenet-mnist-digits", "resnet-mnist", "resnet-mnist-digits")),
        ("lenet-fashion", 0.995),
        ("speeches", 0.87),
    ],
)
def test_an_embedded_scenario_is_what_its_manifest_says(name, min_accuracy):
    scenario = find_scenario(name)
    workload = load_workload(scenario)
    network = workload.network
    test = workload.splits.test
    assert scenario.fingerprint == digest(printed_digest(network.whole), workload.splits.key)
    assert scenario.cuts == network.cuts
    assert accuracy(network.whole, test.inputs, test.public) == pytest.approx(scenario.clean_accuracy, abs=4e-4)
    assert scenario.clean_accuracy >= min_accuracy
    inputs = as_tensor(test.inputs[:8])
    for cut in scenario.cuts:
        halves = network.at(cut)
        assert halves.edge(inputs).shape[1:] == cut.shape
        assert torch.equal(halves.cloud(halves.edge(inputs)), network.whole(inputs))


def test_every_manifest_has_an_entry_and_the_default_is_first():
    assert set(built_in_scenarios()) == set(EMBEDDED_SCENARIOS)
    assert next(iter(built_in_scenarios())) == "lenet-mnist"


def test_lenets_cuts_are_named_after_its_layers():
    lenet = find_scenario("lenet-mnist")
    shapes = {cut.name: cut.shape for cut in lenet.natural_cuts}
    assert shapes == {"conv1": (6, 14, 14), "conv2": (16, 5, 5), "conv3": (120, 1, 1), "fc1": (84,)}
    assert lenet.default_cut == "conv3"


def test_resnets_cuts_are_named_after_its_blocks():
    resnet = find_scenario("resnet-mnist")
    assert [cut.name for cut in resnet.natural_cuts][:4] == ["conv1", "layer1.0", "layer1", "layer2.0"]
    assert resnet.default_cut == "layer3"


def test_a_scenario_that_was_added_before_its_name_was_built_in_still_opens(tiny, home):
    (home / "scenarios" / tiny).rename(home / "scenarios" / "speeches")
    assert load_workload(find_scenario("speeches")).scenario.kind == "values"
    assert [scenario.name for scenario in all_scenarios()].count("speeches") == 1
    remove("speeches")
    assert find_scenario("speeches").kind == "text"
