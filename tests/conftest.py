"""Fixtures that all tests share: stores of their own, and small scenarios."""

import os

# Test files run two at a time, so each keeps to one thread.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["GOMP_SPINCOUNT"] = "2000"
os.environ["SHREDDER_EFFORT"] = "quick"
# A test that waits for its own run must not take a recorded one for it. The gallery's tests remove this.
os.environ["SHREDDER_GALLERY"] = os.devnull

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import settings

import shredder_core
from shredder_core.data.splits import Splits
from shredder_core.runs.store import Store
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.system import cores

pytest_plugins = ["browsing"]
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of tests' ids. An archive's bytes hold the time, and xdist's processes must agree on the ids."""
    return f"{argname} in bytes" if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def session_home(tmp_path_factory):
    """The store of every test that does not ask for `home`. It keeps tests away from the user's own."""
    folder = tmp_path_factory.mktemp("home")
    # The processes that run tests share one cache, so that activations are computed once.
    shared = folder.parent.parent if "PYTEST_XDIST_WORKER" in os.environ else folder.parent
    (shared / "cache").mkdir(exist_ok=True)
    (folder / "cache").symlink_to(shared / "cache")
    os.environ["SHREDDER_HOME"] = str(folder)
    os.environ["SHREDDER_SLOTS"] = str(cores.core_count())
    return folder


@pytest.fixture
def home(session_home, tmp_path, monkeypatch):
    """An empty store that shares the warm cache."""
    folder = tmp_path / "home"
    folder.mkdir()
    (folder / "cache").symlink_to(session_home / "cache")
    monkeypatch.setenv("SHREDDER_HOME", str(folder))
    return folder


@pytest.fixture
def recorded_gallery(monkeypatch):
    """Let pages see the gallery that is committed."""
    monkeypatch.delenv("SHREDDER_GALLERY")


@pytest.fixture
def store(home):
    """The store in `home`, opened."""
    with Store() as opened:
        yield opened


@pytest.fixture(scope="session")
def lenet(session_home):
    """The real `lenet-mnist`, on a part of its data."""
    full = load_workload(find_scenario("lenet-mnist"))
    sizes = {"train": 6000, "holdout": 1500, "attack": 2000, "test": 1500}
    splits = Splits(**{name: split.take(np.arange(sizes[name])) for name, split in full.splits.named().items()})
    return replace(full, splits=splits, scenario=full.scenario.model_copy(update={"sizes": sizes}))


@pytest.fixture(scope="session")
def prepared(lenet):
    """`lenet`, cut after its convolutions."""
    return PreparedCut(lenet, lenet.scenario.cut("conv3"), torch.device("cpu"))


@pytest.fixture(scope="session")
def problem(prepared):
    """What a defence is given in order to fit itself at that cut."""
    return prepared.problem()


@pytest.fixture(scope="session")
def tiny_template(session_home, tmp_path_factory):
    """A folder of added scenarios that holds `tiny`. It is made once, and copied for each test."""
    folder = tmp_path_factory.mktemp("tiny")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHREDDER_HOME", str(folder))
        rows = np.random.default_rng(0).normal(size=(300, 6))
        np.savez(folder / "rows.npz", x=rows, y=rows[:, 0] > 0, side=rows[:, 1] > 0)
        shredder_core.add_scenario("tiny", folder / "rows.npz", private="side", effort="standard")
    return folder / "scenarios"


@pytest.fixture
def tiny(home, tiny_template):
    """The name of an added scenario of a few numbers a row, whose runs take about a second."""
    shutil.copytree(tiny_template, home / "scenarios")
    return "tiny"
