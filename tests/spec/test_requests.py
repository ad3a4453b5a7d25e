import math
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shredder_core import ShredderError
from shredder_core.dashboard.explore_url import ExploreState, parse
from shredder_core.defences.shredder.settings import ShredderSettings
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import METHODS
from shredder_core.spec.request import make_request, sweep_requests

LENET, DIGITS = find_scenario("lenet-mnist"), find_scenario("lenet-mnist-digits")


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
    expected = "shredder run lenet-mnist --cut conv3 --method shredder --set members=3 --budget 1.5 --seed 2"
    assert shlex.split(request.command) == expected.split()


def test_a_sweep_gives_each_setting_to_the_methods_that_have_it():
    requests = sweep_requests(LENET, methods=["shredder", "laplace", "none"], settings={"members": 2}, seeds=2)
    assert len(requests) == 2 * (8 + 8 + 1)
    assert {request.settings.get("members") for request in requests if request.method == "shredder"} == {2}
    assert len({request.family for request in requests}) == 6


@pytest.mark.parametrize("method", [method for method in METHODS.values() if method.knob], ids=lambda m: m.name)
def test_a_knob_rises_through_its_default(method):
    assert list(method.knob.values) == sorted(set(method.knob.values))
    assert method.fields[method.knob.name].default in method.knob.values


def test_a_heavy_cloud_half_gets_a_smaller_collection():
    light, heavy = (ShredderSettings().schedule(LENET.cut(name), 43_200) for name in ("conv3", "conv1"))
    assert (light.members, light.epochs) == (20, 14)
    assert 2 <= heavy.members < 20
    assert len(heavy.checkpoints) >= 12


@given(st.dictionaries(st.sampled_from(["scenario", "cut", "method", "lambda", "budget", "seed", "x"]), st.text()))
def test_any_url_gives_a_choice_that_can_run(parameters):
    choice, _ = parse(parameters)
    assert parse(choice.parameters()) == (choice, [])
    assert choice.request.scenario == "lenet-mnist"


def test_a_mangled_url_keeps_its_sound_parts():
    choice, complaints = parse({"cut": "conv2", "lambda": "-3", "seed": "7", "members": "4", "colour": "red"})
    assert (choice.cut.name, choice.seed, choice.settings) == ("conv2", 7, {"members": 4})
    assert len(complaints) == 2
    assert ExploreState.of(choice.request) == choice


def test_a_setting_that_the_scenario_cannot_use_is_dropped():
    choice, complaints = parse({"scenario": "lenet-mnist-digits", "method": "disco", "mode": "attribute"})
    assert (choice.request.settings["mode"], "needs a private label" in complaints[0]) == (None, True)
    assert parse({"method": "disco", "mode": "attribute"})[0].with_scenario(DIGITS) == choice


@given(st.integers(50, 10**6), st.sampled_from(LENET.cuts))
def test_automatic_settings_are_valid_settings(rows, cut):
    schedule = ShredderSettings().schedule(cut, rows)
    assert ShredderSettings(epochs=schedule.epochs, members=schedule.members, batch_size=schedule.batch_size).epochs > 0
