"""`shredder_core.__all__`, and what it returns, only grow."""

import inspect
import re

import pytest
from v1 import DEFENCES, RUNS, install, lost, read_json, recorded

import shredder_core

THEN = recorded("python")


def parameters(function):
    """Each one's name, kind and default, in order."""

    def default(value):
        return "required" if value is inspect.Parameter.empty else "a function" if callable(value) else repr(value)

    found = inspect.signature(function).parameters.values()
    return [{"name": each.name, "kind": each.kind.name, "default": default(each.default)} for each in found]


def assert_called_as_before(function, then):
    now, names = parameters(function), [parameter["name"] for parameter in then]
    assert [parameter for parameter in now if parameter["name"] in names] == then
    positional = [parameter for parameter in then if parameter["kind"] != "KEYWORD_ONLY"]
    assert now[: len(positional)] == positional
    assert [new["name"] for new in now if new["name"] not in names and new["default"] == "required"] == []


def attributes(value, like):
    """What attributes give, for each key of the JSON value `like`. Settings and versions are plain mappings."""
    if isinstance(like, list):
        return [attributes(item, model) for item, model in zip(value, like, strict=True)]
    if isinstance(like, dict) and not isinstance(value, dict):
        return {name: attributes(getattr(value, name), model) for name, model in like.items()}
    return value


def properties(report):
    leaks = [[leak.name, leak.defended, leak.clean, leak.floor] for leak in report.leaks]
    own = {name: getattr(report, name) for name in ("active", "knob", "setting")}
    return own | {"leaks": leaks, "command": report.request.command}


def named(entries):
    """Methods or scenarios by name, and likewise each method's settings."""
    return {
        entry["name"]: entry | ({"settings": named(entry["settings"])} if "settings" in entry else {})
        for entry in entries
    }


def test_every_name_is_still_offered():
    assert set(THEN["names"]) - set(shredder_core.__all__) == set()


@pytest.mark.parametrize("name", THEN["functions"])
def test_a_function_is_called_as_before(name):
    assert_called_as_before(getattr(shredder_core, name), THEN["functions"][name])


@pytest.mark.parametrize("name", THEN["client"])
def test_a_method_of_the_client_is_called_as_before(name):
    with shredder_core.connect(RUNS["none"].bundle, "http://127.0.0.1:8600") as client:
        assert_called_as_before(getattr(client, name), THEN["client"][name])


def test_bad_input_raises_the_packages_error(home):
    with pytest.raises(shredder_core.ShredderError, match="no-such-run"):
        shredder_core.get_run("no-such-run")


def test_every_key_of_a_report_is_an_attribute(home):
    install(DEFENCES, home)
    then = read_json(DEFENCES / "reports.json")
    reports = shredder_core.list_runs()
    assert {type(report) for report in reports} == {shredder_core.Report}
    assert lost(attributes(reports, then), then) == []


def test_a_reports_properties_are_the_same(home):
    install(DEFENCES, home)
    now = {report.id: properties(report) for report in shredder_core.list_runs()}
    for figures in now.values():
        # Where a default has changed since, the command that repeats a run spells out the old value.
        figures["command"] = re.sub(r" --set (learning_rate=0\.002|lambda=30(\.0)?)(?= )", "", figures["command"])
    assert lost(now, THEN["properties"]) == []


def test_a_report_is_read_back_from_its_old_json():
    then = read_json(DEFENCES / "reports.json")
    assert lost([shredder_core.Report.model_validate(report).model_dump(mode="json") for report in then], then) == []


def test_the_methods_and_their_settings_are_the_same():
    then = named(recorded("methods"))
    for method in then.values():
        for setting in method["settings"].values():
            del setting["description"]  # Help describes the present behaviour.
    # These defaults kept a defence from what its paper achieves. The old values are still accepted.
    then["cloak"]["settings"]["lambda"]["default"] = 300
    for name in ("scrunch", "disco", "dpfe", "adversarial", "max-entropy", "nopeek"):
        then[name]["settings"]["learning_rate"]["default"] = None
    then["scrunch"]["knob_values"].append(0.9998)
    assert lost(named(shredder_core.list_methods()), then) == []


def test_the_methods_keep_their_order():
    then = [method["name"] for method in recorded("methods")]
    assert [method["name"] for method in shredder_core.list_methods() if method["name"] in then] == then


def test_built_in_and_stored_scenarios_are_the_same_and_keep_their_order(home):
    install(DEFENCES, home)
    then = recorded("scenarios")
    assert (
        lost([scenario for scenario in shredder_core.list_scenarios() if scenario["name"] in named(then)], then) == []
    )
