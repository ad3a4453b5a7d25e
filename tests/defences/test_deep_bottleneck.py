"""The bottleneck's deep encoder and its adversaries, and how the bottleneck spends a budget."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from tiny_workloads import tiny_cut, tiny_workload
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from shredder_core.data.splits import Split, Splits
from shredder_core.defences.bottleneck import METHOD, BottleneckSettings
from shredder_core.defences.bottleneck import defence as bottleneck
from shredder_core.defences.bottleneck.design import choose_design, with_adversaries
from shredder_core.defences.restoring import check_round_trip
from shredder_core.errors import ShredderError
from shredder_core.experiment.budget_rule import HeldOutAllowance
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.scenario import Label

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def channels():
    """Pictures whose red says the public label, whose green is a random texture, and whose blue is private.

    The edge passes all three on, and the cloud reads only the red.
    """
    random = np.random.default_rng(0)
    public, private = random.integers(0, 2, (2, 600))
    pictures = np.empty((600, 3, 8, 8), np.float32)
    pictures[:, 0] = 0.2 + 0.6 * public[:, None, None]
    pictures[:, 1] = random.random((600, 4, 4)).repeat(2, 1).repeat(2, 2)
    pictures[:, 2] = 0.2 + 0.6 * private[:, None, None]
    network = nn.Sequential(nn.Conv2d(3, 3, 1), nn.Flatten(), nn.Linear(192, 2)).eval()
    with torch.no_grad():
        network[0].weight.copy_(torch.eye(3).view(3, 3, 1, 1))
        network[0].bias.fill_(-0.5)
        network[2].weight.zero_()[1, :64] = 0.3
        network[2].bias.zero_()
    everything = Split(pictures, public, private)
    parts = np.split(np.arange(600), [300, 350, 500])
    splits = Splits(*(everything.take(rows) for rows in parts))
    labels = {"public": Label(name="red", classes=("a", "b")), "private": Label(name="blue", classes=("c", "d"))}
    workload = build_workload(trace_network(network, pictures), splits, [], name="rgb", title="RGB", **labels)
    return PreparedCut(workload, workload.scenario.cuts[0], CPU)


def leaks(prepared, **weights):
    """Train a deep encoder. Returns its accuracy, and what linear attackers get of the texture and of the blue."""
    settings = BottleneckSettings(encoder="deep", code_size=4, epochs=5, batch_size=8, **weights)
    # On pictures this simple, the price of nats would hide everything by itself.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shredder_core.defences.bottleneck.deep_training._NATS_WEIGHT", 0)
        defence = bottleneck.fit(prepared.problem(), settings).defence
    attack, test = prepared.splits.attack, prepared.splits.test
    random = seeded_generator(0, "queries")
    seen, sent = (defence.mechanism(as_tensor(prepared.activations(split)), random) for split in (attack, test))

    def by_position(code):
        return code.permute(0, 2, 3, 1).flatten(0, 2)

    texture = Ridge().fit(by_position(seen), attack.inputs[:, 1, ::2, ::2].ravel())
    blue = LogisticRegression().fit(seen.mean((2, 3)), attack.private)
    return {
        "accuracy": (defence.cloud(sent).argmax(1).numpy() == test.public).mean(),
        "texture": texture.score(by_position(sent), test.inputs[:, 1, ::2, ::2].ravel()),
        "blue": blue.score(sent.mean((2, 3)), test.private),
    }


def test_each_adversary_hides_its_own_target_and_the_answer_survives(channels):
    against_decoder = leaks(channels, reconstruction_weight=10, private_weight=0)
    against_classifier = leaks(channels, reconstruction_weight=0, private_weight=2)
    assert against_decoder["texture"] < against_classifier["texture"] - 0.2
    assert against_classifier["blue"] < against_decoder["blue"] - 0.15
    assert against_decoder["accuracy"] == 1
    assert against_classifier["accuracy"] == 1


def site_of(form):
    return PreparedCut(tiny_workload(form), tiny_cut(form), CPU).site


def design_at(site, **values):
    settings = BottleneckSettings(**values)
    return with_adversaries(choose_design(site, settings), site, settings)


def test_an_early_cut_of_pictures_gets_the_deep_encoder_and_both_adversaries():
    design = design_at(site_of("residual"))
    assert design.encoder == "deep"
    assert design.reconstruction_weight > 0
    assert design.private_weight > 0
    assert design_at(site_of("values")).encoder == "hidden"


def test_the_deep_encoders_operations_are_those_that_a_cut_would_count():
    site = site_of("odd sides")
    settings = BottleneckSettings(encoder="deep")
    encoder = bottleneck.build(site, settings).mechanism.encode
    with FlopCounterMode(display=False) as counter:
        encoder(torch.zeros(1, *site.cut.shape))
    assert choose_design(site, settings).encoder_operations == counter.get_total_flops()


def test_an_adversary_that_cannot_be_trained_is_refused_by_name():
    site = site_of("odd sides")
    with pytest.raises(ShredderError, match="reconstruction_weight needs encoder=deep"):
        design_at(site, encoder="strided", reconstruction_weight=1)
    unlabelled = replace(site, scenario=site.scenario.model_copy(update={"private": None}))
    with pytest.raises(ShredderError, match="private_weight needs a private label"):
        design_at(unlabelled, encoder="deep", private_weight=1)


def test_one_training_spends_most_of_a_budget_and_what_is_stored_is_what_was_judged(prepared, problem):
    allowance = HeldOutAllowance(prepared, 3, seed=0, precision="float32", effort="quick")
    settings = BottleneckSettings(epochs=4)
    fit = bottleneck.fit(replace(problem, budget=allowance), settings)
    assert 0.8 < allowance.spent(fit.defence) <= 1
    assert fit.resolved["lambda"] > settings.lambda_
    resolved = settings.model_dump() | fit.resolved
    check_round_trip(prepared.site, METHOD, resolved, fit.defence, prepared.example_inputs())
