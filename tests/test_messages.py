"""Two rules for every message in the source: a page names no flag, and a count agrees with its noun."""

import ast
import re
from functools import cache

import pytest
from helpers import ROOT

from shredder_core.errors import ShredderError, counted, page_wording
from shredder_core.scenarios.presets import setup_instructions

SOURCES = sorted([*ROOT.glob("pages/*.py"), *ROOT.glob("shredder_core/**/*.py")])
FOR_A_TERMINAL = ("cli/", "deploy/", "errors.py", "make_", "system/sockets.py")
"""Modules whose words no page shows."""
FLAG_OR_COMMAND = re.compile(r"(?<=[ `])--[a-z][a-z-]+\b(?![:)-])|^--[a-z-]+,? |shredder add")
COUNT_AND_NOUN = re.compile(
    r"{([^{}]*)} (?:(?:more|waiting|test|training|held-out|finished|recorded) )?"
    r"(?:runs|jobs|seeds|cuts|defences|attackers|attacks|points|rows|inputs|classes|labels|outputs|cells|channels|"
    r"epochs|steps|queries|values|numbers|tensors|words|files|pictures|photographs|examples|seconds|minutes|hours)\b"
)
NEVER_ONE = re.compile(
    r"\.\df$"  # It has decimals.
    r"|^[A-Z_]+(:,)?$"  # It is a constant.
    r"|^_?points\(|margin$|^figures$|^label$|join\("  # It is text.
    r"|sizes\[|^len\((test|train)\)|^rows:,$|^examples:,$"  # It is the size of a split.
    r"|\.classes$"  # A label has two classes or more.
    r"|round\(seconds"  # A shorter time has another unit.
)


@cache
def texts(path):
    return list(find_texts(path))


def find_texts(path):
    """Yield the line and the text of each string that is no docstring. An f-string keeps its `{expressions}`."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    parts = {
        id(part) for node in nodes if isinstance(node, ast.JoinedStr) for part in ast.walk(node) if part is not node
    }
    for node in nodes:
        if id(node) in docstrings or id(node) in parts:
            continue
        if isinstance(node, ast.JoinedStr):
            yield node.lineno, "".join(map(piece, node.values))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.lineno, node.value


def piece(node):
    if isinstance(node, ast.Constant):
        return node.value
    layout = ":" + "".join(map(piece, node.format_spec.values)) if node.format_spec else ""
    return "{" + ast.unparse(node.value).replace(" ", "") + layout + "}"


def test_no_message_names_a_flag_on_a_page():
    found = [
        f"{path.relative_to(ROOT)}:{line}: {reworded}"
        for path in SOURCES
        if not path.relative_to(ROOT).as_posix().removeprefix("shredder_core/").startswith(FOR_A_TERMINAL)
        for line, text in texts(path)
        if FLAG_OR_COMMAND.search(reworded := page_wording(re.sub(r"{.*?}", "1", text)))
        if "shredder app --share" not in text  # The gate tells the host how to start the dashboard.
    ]
    assert found == [], "Add each flag's field to FIELD_LABELS in errors.py, or a phrase beside it."


@pytest.mark.parametrize(
    ("message", "on_a_page"),
    [
        ("Choose another name, or use --replace.", "Choose another name, or tick “Replace”."),
        ("Give a trained network and add --unlabelled.", "Give a trained network and tick “No labels”."),
        ("Leave --channels out; grey is repeated.", "Clear “Channels”; grey is repeated."),
        (setup_instructions("svhn"), "The host can download it (246 MB) from the list of networks."),
        ("There is no data at '/tmp/--size' or '--data'.", "There is no data at '/tmp/--size' or '--data'."),
    ],
)
def test_an_error_is_reworded_for_a_page_and_stays_as_it_is_for_a_terminal(message, on_a_page):
    assert ShredderError(message).for_page == on_a_page
    assert str(ShredderError(message)) == message


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0 runs"), (1, "1 run"), (1.0, "1 run"), (1.5, "1.5 runs"), (5000, "5,000 runs")]
)
def test_a_count_agrees_with_its_noun(count, text):
    assert counted(count, "run") == text


def test_no_message_puts_a_count_before_a_fixed_plural():
    found = [
        f"{path.relative_to(ROOT)}:{line}: {match[0]}"
        for path in SOURCES
        for line, text in texts(path)
        for match in COUNT_AND_NOUN.finditer(text)
        if not NEVER_ONE.search(match[1])
    ]
    assert found == [], "Write these with errors.counted, or a count of one reads as `1 runs`."
