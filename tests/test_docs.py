"""The docs' links resolve, the reference names everything public, and every results table can be measured again."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import pytest
import typer
from pydantic import BaseModel

import shredder_core
from benchmarks.pages import RESULTS_FOLDER, MarkerError, find_page, replace_table
from benchmarks.sections import SECTIONS
from shredder_core.cli.commands import cli
from shredder_core.defences import BUILT_IN_METHODS
from shredder_core.language_models.methods import TRAINING_METHODS
from shredder_core.language_models.result import MemorisationResult
from shredder_core.spec.methods import MethodInfo

ROOT = Path(__file__).resolve().parent.parent
REFERENCE = ROOT / "docs" / "reference"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(cli).commands
CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)


def prose(page: Path) -> str:
    """A page's text without its code blocks, whose comments would look like headings."""
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchor(heading: str) -> str:
    """The anchor that GitHub gives a heading."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def sections_of(page: Path) -> dict[str, str]:
    """The prose between each heading and the next, by the heading's anchor."""
    _, *parts = HEADING.split(prose(page))
    return {anchor(heading): text for heading, text in zip(parts[::2], parts[1::2], strict=True)}


def code_words(text: str) -> set[str]:
    """The names and flags that stand between backticks."""
    return {word for code in re.findall(r"`([^`]+)`", text) for word in re.findall(r"[\w-]+", code)}


def nested_keys(annotation: object) -> Iterator[str]:
    """The names of all fields of the pydantic models in a type, at any depth."""
    if annotation is MethodInfo:  # Its fields are those of `Method`, which the plug-in reference describes.
        return
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from nested_keys(field.annotation)
    for argument in get_args(annotation):
        yield from nested_keys(argument)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page)):
        path, _, fragment = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if fragment:
            assert fragment in sections_of(target), link


def test_every_page_is_linked_from_the_readme_or_the_results_index():
    linked = {
        (index.parent / path).resolve()
        for index in (ROOT / "README.md", RESULTS_FOLDER / "README.md")
        for path in re.findall(r"\]\(([^)#\s]+\.md)", prose(index))
    }
    assert set((ROOT / "docs").rglob("*.md")) - linked == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_gives_every_flag_under_its_command(name):
    flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts if flag.startswith("-")}
    section = sections_of(REFERENCE / "commands.md")[f"shredder-{name}"]
    assert flags - code_words(section) == set()


@pytest.mark.parametrize("name", shredder_core.__all__)
def test_the_reference_has_every_public_name(name):
    assert name in code_words(prose(REFERENCE / "python.md"))


@pytest.mark.parametrize("name", [name for name in shredder_core.__all__ if name.islower()])
def test_the_reference_gives_every_function_its_true_signature(name):
    signature = inspect.signature(getattr(shredder_core, name))
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    expected = f"{name}{inspect.Signature(parameters)}".replace("'", '"')
    page = " ".join((REFERENCE / "python.md").read_text(encoding="utf-8").split())
    assert expected in page


def test_the_reference_has_every_key_of_a_report():
    assert set(nested_keys(shredder_core.Report)) - code_words(prose(REFERENCE / "report.md")) == set()


def test_the_reference_has_every_key_and_setting_of_a_language_model():
    settings = {name for method in TRAINING_METHODS.values() for name in method.fields}
    assert {*nested_keys(MemorisationResult), *settings} - code_words(prose(REFERENCE / "memorisation.md")) == set()


@pytest.mark.parametrize("method", BUILT_IN_METHODS, ids=lambda method: method.name)
def test_the_reference_gives_every_setting_under_its_defence(method):
    sections = sections_of(REFERENCE / "defences.md")
    shared_settings = [sections[name] for name in re.findall(r"\]\(#(settings-[\w-]+)\)", sections[method.name])]
    assert set(method.fields) - code_words("\n".join([sections[method.name], *shared_settings])) == set()


@pytest.mark.parametrize("section", SECTIONS)
def test_each_benchmark_has_one_table_with_its_command(section):
    assert f"`python -m benchmarks {section}`" in prose(find_page(section))


def test_each_results_table_has_a_benchmark():
    marked = {name for page in RESULTS_FOLDER.glob("*.md") for name in re.findall(r"<!-- ([\w-]+) -->", prose(page))}
    # The exception has a command of its own, because it must be given a file.
    assert marked - set(SECTIONS) == {"hub-accuracy"}


def test_a_table_is_replaced_in_the_page_that_holds_it(tmp_path):
    (tmp_path / "a.md").write_text("<!-- other -->\nkept\n<!-- /other -->\n")
    (tmp_path / "b.md").write_text("before\n<!-- speed -->\nold\n<!-- /speed -->\nafter\n")
    replace_table(find_page("speed", tmp_path), "speed", r"| a \1 |")
    assert (tmp_path / "b.md").read_text() == "before\n<!-- speed -->\n| a \\1 |\n<!-- /speed -->\nafter\n"


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["no markers"], "No page"),
        (["<!-- speed -->"], "Check 0.md"),
        (["<!-- /speed --> <!-- speed -->"], "Check 0.md"),
        (["<!-- speed --> <!-- /speed --> <!-- speed --> <!-- /speed -->"], "Check 0.md"),
        (["<!-- speed --> <!-- /speed -->", "<!-- speed --> <!-- /speed -->"], "Check 0.md, 1.md"),
    ],
    ids=["missing", "unclosed", "reversed", "twice in one page", "in two pages"],
)
def test_a_section_without_exactly_one_pair_of_markers_is_refused(tmp_path, texts, message):
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.md").write_text(text)
    with pytest.raises(MarkerError, match=message):
        find_page("speed", tmp_path)
