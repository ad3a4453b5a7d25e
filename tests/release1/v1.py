"""What release 1 stored and answered, and the public ways to ask the present version the same."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from safetensors.numpy import load_file

from shredder_core.cli import main

FIXTURES = ROOT / "tests" / "fixtures" / "v1"
DEFENCES = FIXTURES / "defences"


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def recorded(name):
    return read_json(FIXTURES / "recorded" / f"{name}.json")


@dataclass(frozen=True)
class Run:
    """A finished run, and the bundle that release 1 made of it."""

    name: str
    folder: Path
    bundle: Path

    @property
    def manifest(self):
        return read_json(self.bundle / "edge" / "manifest.json")

    @property
    def id(self):
        return self.manifest["run"]

    @property
    def report(self):
        return next(report for report in read_json(self.folder / "reports.json") if report["id"] == self.id)

    def test_split(self):
        """Its scenario's test inputs, as a user would give them, and their public labels."""
        scenario = self.folder / "store" / "scenarios" / self.manifest["scenario"]
        inputs = list(np.load(scenario / "test.npy"))
        if words := self.manifest["vocabulary"]:
            inputs = [" ".join(words[token] for token in row) for row in inputs]
        return inputs, load_file(scenario / "labels.safetensors")["test.public"]


FIRST = Run("first", FIXTURES, FIXTURES / "bundle")
BUNDLED = {"first": FIRST} | {path.name: Run(path.name, DEFENCES, path) for path in sorted(DEFENCES.glob("bundles/*"))}
# Of this one only the bundle is kept, since its attackers' weights are too large.
RUNS = {name: run for name, run in BUNDLED.items() if name != "disco-decoupler"}


def each(runs):
    return pytest.mark.parametrize("run", list(runs), ids=lambda run: run.name)


every_run, every_bundle = each(RUNS.values()), each(BUNDLED.values())


def install(folder, home):
    """Give `home` a copy of a store, since opening one writes to it."""
    shutil.copytree(folder / "store", home, dirs_exist_ok=True)


def lost(now, then, place=""):
    """Each place where `now` differs from `then`. Later versions may add keys, and nothing else."""
    if isinstance(then, dict) and isinstance(now, dict):
        missing = [f"{place}/{key} is gone" for key in then if key not in now]
        return missing + [loss for key in then if key in now for loss in lost(now[key], then[key], f"{place}/{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return [loss for index, item in enumerate(then) for loss in lost(now[index], item, f"{place}/{index}")]
    return [] if now == then else [f"{place} was {then!r}, and is {now!r}"]


def keys(value, place=""):
    """Every key of a JSON value, as a path such as `accuracy.loss` or `[].id`."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, f"{place}[]")}
    if isinstance(value, dict):
        paths = {f"{place}.{key}".removeprefix("."): item for key, item in value.items()}
        return {key for path, item in paths.items() for key in (path, *keys(item, path))}
    return set()


def printed(capsys, *arguments):
    """The standard output of a command that starts no worker. It runs in this process, which has its imports."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["shredder", *map(str, arguments)])
        try:
            main()
        except SystemExit as ending:
            assert not ending.code, capsys.readouterr().err
    return capsys.readouterr().out
