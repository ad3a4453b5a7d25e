"""What a terminal gets from the command: no traceback for Ctrl-C, and no control character from a user's text."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import COMMAND, family, gone, shredder_in_process, started, until

from shredder_core.cli import jobs, listing

NAME = "red\x1b[2J\x1b]0;title\x07\x9b\x7f\rcat"
SHOWN = r"red\x1b[2J\x1b]0;title\x07\x9b\x7f\x0dcat"
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture
def terminal(monkeypatch):
    """Make Rich behave as it does on a wide terminal."""
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "300"}.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def preview(home, tmp_path):
    """The arguments that preview data with control characters in the name of a class."""
    rows = np.random.default_rng(0).normal(size=(150, 3))
    np.savez(tmp_path / "a.npz", x=rows, y=np.where(rows[:, 0] > 0, NAME, "dog"))
    return "add", "mine", "--data", tmp_path / "a.npz", "--preview"


def test_a_table_shows_a_names_control_characters_and_keeps_its_own_colours(preview, terminal):
    assert SHOWN in shredder_in_process(*preview).stdout
    assert COLOUR.search(shredder_in_process("methods").stdout)


def test_json_holds_the_name_exactly(preview, terminal):
    output = shredder_in_process(*preview, "--json").stdout
    assert not CONTROL.search(output)
    assert [NAME] in json.loads(output)["captions"]


def test_an_error_shows_them(preview):
    errors = shredder_in_process(*preview, "--classes", "cat,dog", expect=2).stderr
    assert SHOWN in errors
    assert not CONTROL.search(errors)


@pytest.mark.parametrize(
    "show",
    [
        print,
        lambda text: listing.console().print(text, style="bold"),
        lambda text: listing.print_table([text], [[text]]),
        lambda text: logging.StreamHandler().emit(logging.makeLogRecord({"msg": text})),
    ],
    ids=["print", "console", "table", "log"],
)
def test_every_way_of_printing_shows_them(monkeypatch, terminal, show):
    monkeypatch.setattr("shredder_core.cli.commands.cli", lambda **options: sys.exit(show(NAME) or 0))
    done = shredder_in_process()
    assert SHOWN in done.stdout + done.stderr
    assert not CONTROL.search(COLOUR.sub("", done.stdout + done.stderr))


def test_the_progress_bar_shows_them(terminal, capsys):
    job = SimpleNamespace(active=True, status="running", stage=NAME, position=None, progress=0.5, result=None)
    with jobs._progress_bar() as show_progress:
        show_progress([job])
    assert SHOWN in capsys.readouterr().err


SCRIPT = [sys.executable, str(Path(sys.executable).with_name("shredder"))]


@pytest.mark.parametrize("command", [COMMAND, SCRIPT], ids=["module", "script"])
def test_ctrl_c_while_the_package_is_imported_prints_nothing(tmp_path, command):
    (tmp_path / "pydantic.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    with started("runs", command=command, stderr=subprocess.PIPE, env=environment) as process:
        assert process.communicate(timeout=60)[1] == ""
    assert process.returncode == 130


def test_a_program_that_imports_the_package_keeps_its_own_ctrl_c(tmp_path):
    (tmp_path / "pydantic.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    (tmp_path / "mine.py").write_text("try:\n  import shredder_core\nexcept KeyboardInterrupt:\n  print('caught')\n")
    with started("-m", "mine", "shredder_core", command=[sys.executable], stdout=subprocess.PIPE, cwd=tmp_path) as mine:
        assert mine.communicate(timeout=60)[0] == "caught\n"


def test_ctrl_c_that_a_library_turns_into_another_error_prints_nothing(monkeypatch):
    def import_a_library(**options):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            raise ImportError("The library could not be loaded.") from error

    signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr("shredder_core.cli.commands.cli", import_a_library)
    assert shredder_in_process(expect=130).stderr == ""


@pytest.mark.parametrize("start_method", ["", "spawn"], ids=["fork server", "spawn"])
def test_ctrl_c_while_the_workers_start_prints_no_traceback_and_leaves_no_process(home, monkeypatch, start_method):
    monkeypatch.setenv("SHREDDER_START_METHOD", start_method)
    monkeypatch.setenv("SHREDDER_SLOTS", "1")
    with started("run", "lenet-mnist", stderr=subprocess.PIPE, start_new_session=True) as command:
        until(lambda: any(child.cpu_times().user > 0.2 for child in family(command)[1:]))
        processes = family(command)
        os.killpg(command.pid, signal.SIGINT)  # A terminal sends it to the whole group.
        assert "Traceback" not in command.communicate(timeout=60)[1]
        until(lambda: gone(processes), 20)
    assert command.returncode == 130
