"""Checking requests, and giving each an id."""

import math
import shlex

import pytest

from shredder_core import ShredderError
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request, sweep_requests

LENET = find_scenario("lenet-mnist")
DIGITS = find_scenario("lenet-mnist-digits")


@pytest.mark.parametrize("settings", [{"lambda": 1}, {"λ": "1.0"}, {"Lambda_": "1e0", "members": "auto"}])
def test_one_request_however_it_is_spelled(settings):
    assert make_request(LENET, cut="conv3", settings=settings, seed="0").id == make_request(LENET).id


def test_anything_that_changes_the_answer_changes_the_id():
    changes = [{}, {"cut": "conv2"}, {"seed": 1}, {"budget": 2}, {"settings": {"lambda": 2}}, {"method": "none"}]
    ids = {make_request(LENET, **change).id for change in changes}
    ids.add(make_request(LENET.model_copy(update={"fingerprint": "other weights"})).id)
    assert len(ids) == len(changes) + 1


@pytest.mark.parametrize(
    ("scenario", "arguments", "message"),
    [
        (LENET, {"cut": "conv9"}, "Choose from: conv1, conv2, conv3, fc1"),
        (LENET, {"method": "shreder"}, "Did you mean shredder?"),
        (LENET, {"settings": {"lambda": -1}}, "lambda must be a number from 0"),
        (LENET, {"settings": {"lambda": math.nan}}, "lambda must be a number from 0"),
        (LENET, {"settings": {"lambda": "inf", "members": 1.5}}, "members must be a whole number"),
        (LENET, {"settings": {"alpha": 1}}, "Choose from: lambda"),
        (LENET, {"settings": {"recipe": "x"}}, "one of sampled, literal"),
        (LENET, {"budget": "nan"}, "above 0 and up to 100"),
        (LENET, {"budget": 2, "settings": {"lambda": 1}}, "A budget chooses lambda itself"),
        (LENET, {"seed": -1}, "whole number from 0"),
        (DIGITS, {"method": "shredder-private"}, "needs a private label.*Choose from: shredder-self-supervised"),
    ],
)
def test_a_bad_request_names_the_valid_choices(scenario, arguments, message):
    with pytest.raises(ShredderError, match=message):
        make_request(scenario, **arguments)


def test_the_command_names_only_what_was_changed():
    request = make_request(LENET, method="shredder", settings={"members": 3}, budget=1.5, seed=2)
    expected = "shredder run lenet-mnist --cut conv3 --method shredder --set members=3 --budget 1.5"
    assert shlex.split(request.command) == [*expected.split(), "--effort", "quick", "--seed", "2"]


def test_a_sweep_gives_each_setting_to_the_methods_that_have_it():
    requests = sweep_requests(LENET, methods=["shredder", "laplace", "none"], settings={"members": 2}, seeds=2)
    assert len(requests) == 2 * (8 + 8 + 1)
    assert {request.settings.get("members") for request in requests if request.method == "shredder"} == {2}
    assert len({request.family for request in requests}) == 6
