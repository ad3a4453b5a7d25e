"""Explore's URL always gives a state that can run, and keeps whatever parts of it are valid."""

from hypothesis import given
from hypothesis import strategies as st

from shredder_core.dashboard.explore_url import ExploreState, parse
from shredder_core.scenarios.registry import find_scenario


@given(st.dictionaries(st.sampled_from(["scenario", "cut", "method", "lambda", "budget", "seed", "x"]), st.text()))
def test_any_url_gives_a_state_that_can_run(parameters):
    state, _ = parse(parameters)
    reparsed, complaints = parse(state.parameters())
    assert reparsed == state
    assert complaints == []
    assert state.request.scenario == "lenet-mnist"


def test_a_mangled_url_keeps_its_valid_parts():
    state, complaints = parse({"cut": "conv2", "lambda": "-3", "seed": "7", "members": "4", "colour": "red"})
    assert state.cut.name == "conv2"
    assert state.seed == 7
    assert state.settings == {"members": 4}
    assert len(complaints) == 2
    assert ExploreState.from_request(state.request) == state


def test_a_setting_that_the_scenario_cannot_use_is_dropped():
    state, complaints = parse({"scenario": "lenet-mnist-digits", "method": "disco", "mode": "attribute"})
    assert state.request.settings["mode"] is None
    assert "needs a private label" in complaints[0]
    with_private_label, _ = parse({"method": "disco", "mode": "attribute"})
    assert with_private_label.with_scenario(find_scenario("lenet-mnist-digits")) == state
