"""The pages' controls and their URLs, without a browser."""

from app_testing import open_page_fixture, url_parameters  # noqa: F401


def test_explores_controls_write_the_url(open_page):
    explore = open_page("explore")
    explore.select_slider[0].set_value(5.0).run()
    explore.number_input(key="setting shredder-self-supervised members").set_value(3).run()
    assert url_parameters(explore)["lambda"] == "5"
    assert url_parameters(explore)["members"] == "3"


def test_a_budget_takes_the_place_of_the_slider(open_page):
    explore = open_page("explore", **{"lambda": "5"})
    explore.toggle(key="budgeted").set_value(True).run()
    assert url_parameters(explore)["budget"] == "2"
    assert not explore.select_slider


def test_a_method_that_the_next_scenario_cannot_use_is_replaced(open_page):
    explore = open_page("explore")
    explore.selectbox(key="method").set_value("shredder-private").run()
    explore.selectbox(key="cut").set_value("conv2").run()
    explore.selectbox(key="scenario").set_value("lenet-mnist-digits").run()
    expected = {"scenario": "lenet-mnist-digits", "cut": "conv2", "method": "shredder-self-supervised"}
    assert url_parameters(explore) == expected


def test_compares_controls_write_the_url(open_page):
    compare = open_page("compare", budget="3")
    compare.multiselect(key="methods").set_value(["gaussian", "disco"]).run()
    compare.selectbox(key="sweeps").set_value("table").run()
    assert url_parameters(compare) == {
        "scenario": "lenet-mnist",
        "cut": "conv3",
        "methods": "gaussian,disco",
        "budget": "3",
        "seeds": "1",
        "sweeps": "table",
        "against": "attacker",
    }


def test_compare_names_a_bad_parameter_and_keeps_the_rest(open_page):
    compare = open_page("compare", seeds="9", methods="gaussian")
    (warning,) = compare.warning
    assert "is not one of" in warning.value
    assert compare.number_input(key="seeds").value == 1
    assert compare.multiselect(key="methods").value == ["gaussian"]
