"""Which candidates a thorough search for the device alone trains in full."""

from torch import nn

from shredder_core.audit.device_only.candidate import Candidate
from shredder_core.audit.device_only.search import finalists

LOW_RANK = Candidate("low rank", nn.Identity(), 0, nn.Linear(2, 2), 8, is_pretrained=True)
HEAD = Candidate("head", nn.Linear(2, 2), 8, nn.Linear(2, 2), 8)
NEW = Candidate("new", nn.Identity(), 0, nn.Linear(2, 2), 8)


def test_a_new_network_that_trails_after_the_trial_is_still_trained_in_full():
    assert finalists([HEAD, LOW_RANK, NEW]) == [HEAD, NEW]


def test_otherwise_the_best_two_are():
    assert finalists([NEW, LOW_RANK, HEAD]) == [NEW, LOW_RANK]
    assert finalists([LOW_RANK, HEAD]) == [LOW_RANK, HEAD]
