"""Cutting any network, and choosing among the cuts."""

import pytest
import torch
from tiny_networks import transformer
from torch import nn
from torchvision import models

from shredder_core import ShredderError
from shredder_core.analysis import partition
from shredder_core.analysis.scan import cuts_to_scan, scan_requests
from shredder_core.defences.wire import round_to_precision
from shredder_core.ml.modules import module_key
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import CutNetwork, Normalise
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Budget, Report, Trial
from shredder_core.spec.timing import Timing

LENET = find_scenario("lenet-mnist")


class Branching(nn.Module):
    def __init__(self, tail=lambda scores: scores):
        super().__init__()
        self.first, self.second, self.head, self.tail = (
            nn.Conv2d(3, 4, 3, 4),
            nn.Conv2d(4, 4, 3),
            nn.Linear(144, 3),
            tail,
        )

    def forward(self, x):
        if x.sum().isnan():
            return x
        return self.tail(self.head(self.second(self.first(x)).flatten(1)))


@pytest.mark.parametrize(
    ("make", "side", "names"),
    [
        (models.resnet18, 64, "conv1 layer1.0 layer1 layer2.0 layer2 layer3.0 layer3 layer4.0 layer4 avgpool"),
        (lambda: models.alexnet(num_classes=4), 64, "conv1 conv2 conv3 conv4 conv5 avgpool fc1 fc2"),
        (lambda: models.mobilenet_v2(width_mult=0.25), 32, None),
        (transformer, 32, None),
        (lambda: build("cifar", 10, (3, 32, 32)), 32, "conv1 conv2 fc1 fc2"),
        (lambda: build("svhn", 10, (3, 32, 32)), 32, "conv1 conv2 conv3 conv4 conv5 conv6 conv7"),
        (Branching, 32, "first second"),
    ],
)
def test_edge_then_cloud_is_exactly_the_whole_and_the_original_is_untouched(make, side, names):
    with seeded(0, "network"):
        network, inputs = make().train(), torch.rand(4, 3, side, side)
        network(inputs)  # gives BatchNorm statistics of its own
    before, normalise = module_key(network), Normalise([0.5], [0.2, 0.3, 0.4])
    whole = CutNetwork(network, inputs[:3], normalise)
    assert (module_key(network), network.training) == (before, True)
    assert all(parameter.requires_grad for parameter in network.parameters())
    with torch.no_grad():
        expected = network.eval()(normalise(inputs))
        assert not torch.equal(expected[0], expected[1])
        assert len(whole.cuts) > 1
        for cut in whole.cuts:
            halves = whole.at(cut)
            sent = halves.edge(inputs)
            kept = sent.clone()
            assert torch.equal(halves.cloud(sent), expected)
            assert torch.equal(sent, kept)
            assert cut.edge_operations > 0 < cut.cloud_operations
    assert names is None or " ".join(cut.name for cut in whole.cuts if cut.natural) == names


def test_an_untraceable_network_gets_the_reason_and_a_way_forward():
    inputs = torch.rand(3, 3, 32, 32)
    assert "control flow" in CutNetwork(Branching(), inputs).notice
    with pytest.raises(ShredderError, match=r"control flow.*nn\.Sequential"):
        CutNetwork(Branching(torch.tanh), inputs)


def test_a_cut_is_found_again_if_torch_renames_its_nodes(lenet):
    renamed = lenet.scenario.cut("conv2").model_copy(update={"sends": "other", "follows": "other"})
    assert lenet.network.at(renamed).edge(torch.zeros(1, 1, 32, 32)).shape == (1, 16, 5, 5)


def test_what_arrives_in_fewer_bits():
    sent = torch.tensor([[0.0, 0.1, 1e6], [2.0, 2.0, 2.0]])
    assert round_to_precision(sent, "float16")[0].tolist() == [0, pytest.approx(0.1, rel=1e-3), 65504]
    assert round_to_precision(sent, "8-bit").tolist() == [[0, 0, pytest.approx(1e6)], [2, 2, 2]]
    ramp = torch.linspace(-3, 5, 5000)[None]
    assert len(round_to_precision(ramp, "8-bit").unique()) == 256
    assert (round_to_precision(ramp, "8-bit") - ramp).abs().max() <= 8 / 255 / 2 + 1e-6


TIMING = Timing(edge_ms={"conv1": 10, "conv2": 11, "conv3": 20, "fc1": 90}, whole_ms=100, input_bytes=500)
SLOW_LINK = partition.make_link(1, 5)


def scanned(**leaks):
    reports = {}
    for request in scan_requests(LENET, cuts=leaks):
        reports[request.cut] = report = Report.pending(request).model_copy(update={"status": "finished"})
        report.private.best, report.private.clean, report.private.floor = leaks[request.cut], 0.99, 0.2
        report.accuracy.loss, report.private.validation, report.settings["alpha"] = 0.001, leaks[request.cut] + 0.05, 1
        trials = [Trial(value=1, loss=0.004, margin=0.003, fits=True)]
        report.budget = Budget(points=2, met=True, conclusive=True, trials=trials)
    return reports


def test_costs_by_hand():
    result = partition.partition(LENET, TIMING, SLOW_LINK, edge_slowdown=3, precision="float16")
    conv2 = result.cuts[1]
    # 400 values of 2 bytes take 6.4 ms at one megabit a second.
    assert (conv2.bytes, conv2.edge_ms, conv2.upload_ms, conv2.cloud_ms) == (800, 33, pytest.approx(11.4), 89)
    assert (conv2.cloud_only_ms, conv2.edge_only_ms) == (109, 300)
    assert [cost.name for cost in result.cuts if cost.recommended] == ["conv2"]
    assert (result.outcome, result.advice.startswith("Cut after conv2")) == ("cut", True)


@pytest.mark.parametrize(
    ("limits", "slowdown", "outcome", "cut", "words"),
    [
        (partition.Limits(leak=0.6), 3, "cut", "conv3", "there is 0.50"),
        (partition.Limits(leak=0.6, latency_ms=145), 3, "none", None, "conv2 is too leaky"),
        (partition.Limits(leak=0.52), 3, "device", None, "conv2, conv3 are too leaky"),  # by validation, not the test
        (partition.Limits(leak=0.1), 3, "device", None, "conv1, fc1 are not scanned"),
        (partition.Limits(points_lost=0.5), 3, "device", None, "too inaccurate"),
        (partition.Limits(), 1, "device", "fc1", "Run it all on the device"),
    ],
)
def test_the_recommendation_keeps_the_limits(limits, slowdown, outcome, cut, words):
    result = partition.partition(
        LENET, TIMING, SLOW_LINK, edge_slowdown=slowdown, scanned=scanned(conv2=0.9, conv3=0.5), limits=limits
    )
    assert (result.outcome, next((cost.name for cost in result.cuts if cost.recommended), None)) == (outcome, cut)
    assert words in result.advice


@pytest.mark.parametrize("link", ["5g", "0", "-1", "nan", "inf"])
def test_a_bad_link_names_the_good_ones(link):
    with pytest.raises(ShredderError, match="wifi, lte, 3g"):
        partition.make_link(link)


def test_a_scanned_cut_is_charged_for_what_its_defence_sends_and_computes():
    reports = scanned(conv1=0.2)
    reports["conv1"].cost.sent_values, reports["conv1"].cost.edge_operations = 1, 83_169.6  # a tenth of the network
    first = partition.partition(LENET, TIMING, SLOW_LINK, edge_slowdown=3, scanned=reports).cuts[0]
    assert (first.bytes, first.edge_ms, first.recommended) == (4, pytest.approx(60), False)


def test_code_and_attributes_that_tracing_cannot_see_are_part_of_a_networks_key():
    class Scale(nn.Module):
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

        def forward(self, x):
            return x if x.sum().isnan() else x * self.factor

    first, last = nn.Linear(2, 2), nn.Linear(2, 2)
    keys = [module_key(CutNetwork(nn.Sequential(first, Scale(k), last), torch.ones(3, 2)).whole) for k in (1, 5, 5)]
    assert keys[0] != keys[1] == keys[2]


def test_a_scan_keeps_to_a_few_cuts_from_first_to_last():
    assert [cut.name for cut in cuts_to_scan(find_scenario("resnet-mnist"))] == [
        "conv1",
        "layer1",
        "layer2",
        "layer3",
        "pool",
    ]
