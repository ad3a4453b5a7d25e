import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shredder_core.data import mnist
from shredder_core.data.splits import divide, set_aside
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.modules import module_key
from shredder_core.networks.training import accuracy
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.system.digest import digest


@pytest.mark.parametrize("name", ["lenet-mnist", "lenet-mnist-digits", "resnet-mnist", "resnet-mnist-digits"])
def test_an_embedded_scenario_is_what_its_manifest_says(name):
    scenario = find_scenario(name)
    workload = load_workload(scenario)
    network, test = workload.network, workload.splits.test
    assert scenario.fingerprint == digest(module_key(network.whole), workload.splits.key)
    assert scenario.cuts == network.cuts
    assert accuracy(network.whole, test.inputs, test.public) == pytest.approx(scenario.clean_accuracy, abs=3e-4)
    assert scenario.clean_accuracy >= 0.985
    inputs = as_tensor(test.inputs[:8])
    for cut in scenario.cuts:
        halves = network.at(cut)
        assert halves.edge(inputs).shape[1:] == cut.shape
        assert torch.equal(halves.cloud(halves.edge(inputs)), network.whole(inputs))


def test_cuts_have_readable_names():
    lenet, resnet = (find_scenario(name) for name in ("lenet-mnist", "resnet-mnist"))
    shapes = {cut.name: cut.shape for cut in lenet.natural_cuts}
    assert shapes == {"conv1": (6, 14, 14), "conv2": (16, 5, 5), "conv3": (120, 1, 1), "fc1": (84,)}
    assert [cut.name for cut in resnet.natural_cuts][:4] == ["conv1", "layer1.0", "layer1", "layer2.0"]
    assert (lenet.default_cut, resnet.default_cut) == ("conv3", "layer3")


def test_mnist_is_whole_and_its_splits_share_no_picture():
    splits = mnist.above_five().named()
    assert [len(split) for split in splits.values()] == [43_200, 4_800, 12_000, 10_000]
    assert len({picture.tobytes() for split in splits.values() for picture in split.inputs}) == 70_000
    assert all(np.array_equal(split.public, split.private > 5) for split in splits.values())


@given(st.lists(st.integers(0, 5), min_size=1, max_size=300))
def test_splits_partition_the_rows_with_each_class_in_proportion(labels):
    strata = np.array(labels)
    assert sorted(np.concatenate(list(divide(strata).values()))) == list(range(len(strata)))
    aside = np.bincount(strata[set_aside(strata, 0.2)[1]], minlength=6)
    assert np.abs(aside - 0.2 * np.bincount(strata, minlength=6)).max() <= 1
