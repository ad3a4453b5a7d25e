"""The how-to page on plug-ins shows code that exists and runs."""

import re

import pytest
from helpers import ROOT

import shredder_core
from shredder_core import plugin

HOW_TO = (ROOT / "docs" / "how-to" / "write-a-plugin.md").read_text("utf-8")
EXAMPLE = sorted((ROOT / "examples" / "plugin").glob("shredder_example_plugin/*.py"))


@pytest.mark.parametrize("path", EXAMPLE, ids=lambda path: path.name)
def test_the_page_shows_the_example_as_it_is(path):
    assert path.read_text("utf-8") in HOW_TO


def test_the_notebook_example_runs(tiny):
    code = re.findall(r"```python\n(.*?)```", HOW_TO, re.DOTALL)[-1].replace("lenet-mnist", tiny)
    exec(code, variables := {})
    shredder_core.unregister("drop-half")
    assert [report.method for report in variables["reports"]] == ["none", "drop-half", "laplace"]
    assert {report.status for report in variables["reports"]} == {"finished"}


@pytest.mark.parametrize("name", plugin.__all__)
def test_the_reference_covers_each_name(name):
    assert f"`{name}" in (ROOT / "docs" / "reference" / "plugins.md").read_text("utf-8")
