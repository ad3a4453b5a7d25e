"""The commands, their flags and the keys that they print only grow."""

import json
import re

import numpy as np
import pytest
from v1 import DEFENCES, RUNS, install, keys, lost, printed, recorded

import shredder_core

COMMANDS, KEYS = recorded("commands"), recorded("keys")
BUDGET = RUNS["budget"].id
LINES = {
    "run": "run rows --cut fc1 --method gaussian --budget 5",
    "sweep": "sweep rows --cut fc1 --method laplace --method none --values 0.5",
    "compare": "compare rows --cut fc1 --method gaussian --budget 5",
    "cuts": "cuts rows --scan --cut fc1 --method gaussian --budget 5",
    "attack": f"attack {RUNS['bottleneck-strided'].id} --repeats --likelihood --sample 0",
    "scenarios": "scenarios --all",
    "methods": "methods",
    "show": f"show {BUDGET}",
    "export": f"export {BUDGET} --bundle bundle --report report.html --traffic traffic.npz",
    "add --preview": "add new --data rows.npz --preview",
    "remove": "remove rows",
    "cache": "cache",
}
# The same work in Python. Done first, it lets the store answer the command, which then starts no worker.
CALLS = {
    "run": lambda: shredder_core.run("rows", cut="fc1", method="gaussian", budget=5),
    "sweep": lambda: shredder_core.sweep("rows", cuts=["fc1"], methods=["laplace", "none"], values=[0.5]),
    "compare": lambda: shredder_core.compare("rows", cut="fc1", methods=["gaussian"], budget=5),
    "cuts": lambda: shredder_core.cuts("rows", scan=["fc1"], method="gaussian", budget=5),
}


def interface(help_text):
    """A command's arguments, and for each flag whether it takes a value, is required, and has a default."""
    usage, _, rest = help_text.partition("\n\n")
    flags = {}
    for entry in re.split(r"\n  (?=-)", rest.partition("Options:")[2])[1:]:
        spelling = re.split(r"\s{2,}|\n", entry)[0]
        text = " ".join(re.sub(r"-\n\s+", "-", entry).split())  # lines may break after a hyphen
        default, variable = re.search(r"default: ([^;\]]+)", text), re.search(r"env var: (\w+)", text)
        names = re.findall(r"(?:^|, )(--?[\w-]+)", spelling)
        facts = {
            "takes a value": spelling != ", ".join(names),
            "required": bool(re.search(r"\brequired\]", text)),
            "default": default and default[1],
            "variable": variable and variable[1],
        }
        flags |= dict.fromkeys(names, facts)
    return {"arguments": re.findall(r"[A-Z]+", usage.partition("[OPTIONS]")[2].upper()), "flags": flags}


@pytest.fixture
def workplace(home, tmp_path, monkeypatch):
    install(DEFENCES, home)
    rows = np.random.default_rng(0).normal(size=(200, 4))
    np.savez(tmp_path / "rows.npz", x=rows, y=rows[:, 0] > 0)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_arguments_flags_and_defaults(command, capsys):
    now, then = interface(printed(capsys, command, "--help")), COMMANDS[command]
    assert lost(now, then) == []
    assert [flag for flag, facts in now["flags"].items() if facts["required"] and flag not in then["flags"]] == []


@pytest.mark.parametrize("command", LINES)
def test_a_command_keeps_its_json_keys(command, workplace, capsys):
    if command in CALLS:
        CALLS[command]()
    result = json.loads(printed(capsys, *LINES[command].split(), "--json"))
    assert set(KEYS[command]) - keys(result) == set()


def test_an_added_scenario_is_described_with_the_same_keys(workplace):
    assert set(KEYS["add"]) - keys(shredder_core.add_scenario("new", "rows.npz", epochs=1)) == set()
