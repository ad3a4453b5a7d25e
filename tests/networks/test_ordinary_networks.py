"""Tracing and cutting networks as people write them."""

import copy
import random

import pytest
import torch
from ordinary_networks import EVERY_KIND, INPUTS, NORMS, ONE_OUTPUT, RECURRENT, SAME_AS_PLAIN, both, head, make
from torch import nn
from torch.nn import functional as F

from shredder_core import ShredderError
from shredder_core.defences.probe import probe_input
from shredder_core.ml.modules import behaviour_digest, load_arrays, state_arrays
from shredder_core.networks.cutting import CutNetwork


def cut_up(*body, **options):
    return CutNetwork(make(*body, **options), INPUTS[:3])


def natural_cuts(traced):
    return [cut.name for cut in traced.cuts if cut.natural]


@pytest.mark.parametrize("name", SAME_AS_PLAIN)
def test_the_logits_and_the_cuts_are_those_of_the_plain_network(name):
    traced = cut_up(**SAME_AS_PLAIN[name])
    assert torch.equal(traced.whole(INPUTS), make()(INPUTS))
    assert natural_cuts(traced) == ["conv1", "conv2", "hidden"]


@pytest.mark.parametrize("name", EVERY_KIND)
def test_halves_that_are_rebuilt_as_a_bundles_are_answer_a_single_input(name):
    traced = cut_up(**EVERY_KIND[name])
    rebuilt = CutNetwork(make(seed=1, **EVERY_KIND[name]), probe_input((1, 8, 8)))
    assert "Warning" not in (traced.notice or "")
    assert traced.cuts
    for cut in traced.cuts:
        stored, halves = traced.at(cut), copy.deepcopy(rebuilt.at(cut))
        load_arrays(halves.edge, state_arrays(stored.edge))
        load_arrays(halves.cloud, state_arrays(stored.cloud))
        sent = halves.edge(INPUTS[:1]).contiguous()
        assert sent.shape == (1, *cut.shape)
        torch.testing.assert_close(halves.cloud(sent), traced.whole(INPUTS)[:1])


@pytest.mark.parametrize("name", NORMS)
def test_a_normalised_layer_gives_the_same_scores_and_the_original_still_runs(name):
    network = make(**EVERY_KIND[name])
    expected = network(INPUTS)
    assert torch.equal(CutNetwork(network, INPUTS[:3]).whole(INPUTS), expected)
    assert torch.equal(network(INPUTS), expected)


@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers_are_counted_and_a_cut_follows_them(name):
    options, operations = RECURRENT[name]
    assert [cut.edge_operations for cut in cut_up(**options).cuts if cut.natural][-2] == operations


def test_a_cut_lies_between_two_recurrent_layers_that_put_time_first():
    first = cut_up(**RECURRENT["time first"][0]).cuts[0]
    assert first.aliases == ("features",)
    assert first.shape == (8, 6)


@pytest.mark.parametrize("body", ONE_OUTPUT.values(), ids=ONE_OUTPUT)
def test_one_output_becomes_a_column_of_logits(body):
    last = {"out": lambda: nn.Linear(6, 1)}
    assert torch.equal(cut_up(body, **last).whole(INPUTS), make(**last)(INPUTS))


def test_a_regression_keeps_its_sigmoid():
    network = make(ONE_OUTPUT["sigmoid"], out=lambda: nn.Linear(6, 1))
    assert torch.equal(CutNetwork(network, INPUTS[:3], logits=False).whole(INPUTS)[:, 0], network(INPUTS))


@pytest.mark.parametrize(
    "finish", [lambda z: z.log_softmax(1).exp(), lambda z: (z.softmax(1) + (2 * z).softmax(1)) / 2]
)
def test_probabilities_that_are_made_otherwise_come_back_after_one_softmax(finish):
    traced = cut_up(lambda net, x: finish(net.logits(x)))
    torch.testing.assert_close(traced.whole(INPUTS).softmax(1), finish(make()(INPUTS)))


def test_log_softmax_is_left_alone():
    assert cut_up(lambda net, x: net.logits(x).log_softmax(1)).notice is None


@pytest.mark.parametrize(
    ("name", "notice"), [("features first", "took output[1], which has 5 values"), ("softmax layer", "probabilities")]
)
def test_what_was_assumed_is_said(name, notice):
    assert notice in cut_up(**SAME_AS_PLAIN[name]).notice


@pytest.mark.parametrize("name", ["dict", "softmax function", "one output, sigmoid"])
def test_the_original_is_trained_on_its_logits(name):
    network = make(**EVERY_KIND[name])
    traced = CutNetwork(network, INPUTS[:3])
    logits = traced.for_training(network)(INPUTS)
    assert logits.requires_grad
    torch.testing.assert_close(logits.softmax(1), traced.whole(INPUTS).softmax(1))


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (lambda z, h: F.dropout(z, 0.2), r"random in evaluation mode, because it calls dropout.*training=self"),
        (lambda z, h: z + torch.randn_like(z), "because it calls randn_like"),
        (lambda z, h: z + random.random(), "other scores the second time"),
        (lambda z, h: z.argmax(1), "must return class scores"),
        (lambda z, h: z * float(z.max()), "cannot be traced"),
    ],
)
def test_a_network_is_refused_with_the_cause(finish, message):
    with pytest.raises(ShredderError, match=message):
        cut_up(**both(finish))


def test_a_branch_on_the_number_of_inputs_is_never_taken_for_granted():
    with pytest.raises(ShredderError, match="depends on the number of inputs"):
        cut_up(lambda net, x: torch.cat([net.logits(row[None]) for row in x]))


def test_randomness_that_never_reaches_the_scores_is_accepted():
    traced = cut_up(**both(lambda logits, h: (logits, h + torch.randn_like(h))))
    assert torch.equal(traced.whole(INPUTS), make()(INPUTS))


@pytest.mark.parametrize(
    ("name", "cuts"),
    [("size", ["block1", "hidden"]), ("lstm", ["hidden"]), ("softmax method", ["conv1", "conv2", "hidden"])],
)
def test_the_legacy_tracing_gives_what_release_1_stored(name, cuts):
    network = make(**EVERY_KIND[name])
    traced = CutNetwork(network, INPUTS[:3], legacy=True)
    assert natural_cuts(traced) == cuts
    torch.testing.assert_close(traced.whole(INPUTS), network(INPUTS))


def test_a_network_that_already_worked_keeps_its_graph_and_its_cuts():
    def body(net, x):
        h = net.features(x)
        return head(net, h.view(h.size(0), -1)).log_softmax(1)

    now, then = (CutNetwork(make(body), INPUTS[:3], legacy=legacy) for legacy in (False, True))
    assert behaviour_digest(now.whole, INPUTS) == behaviour_digest(then.whole, INPUTS)
    assert now.cuts == then.cuts
    assert now.keeps_legacy_cuts
