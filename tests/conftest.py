import os

# Test files run two at a time, so each keeps to one thread.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["GOMP_SPINCOUNT"] = "2000"

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import settings

from shredder_core.data.splits import Splits
from shredder_core.prepared import Prepared
from shredder_core.runs import slots
from shredder_core.runs.store import Store
from shredder_core.spec.shelf import find_scenario
from shredder_core.workload import load_workload

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def session_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "cache").mkdir()
    os.environ["SHREDDER_HOME"] = str(folder)
    os.environ["SHREDDER_SLOTS"] = str(slots.cores())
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
def store(home):
    with Store() as opened:
        yield opened


@pytest.fixture(scope="session")
def lenet(session_home):
    """The real `lenet-mnist`, on a part of its data."""
    whole = load_workload(find_scenario("lenet-mnist"))
    sizes = {"train": 6000, "holdout": 1500, "attack": 2000, "test": 1500}
    splits = Splits(**{name: split.take(np.arange(sizes[name])) for name, split in whole.splits.named().items()})
    return replace(whole, splits=splits, scenario=whole.scenario.model_copy(update={"sizes": sizes}))


@pytest.fixture(scope="session")
def prepared(lenet):
    return Prepared(lenet, lenet.scenario.cut("conv3"), torch.device("cpu"))


@pytest.fixture(scope="session")
def problem(prepared):
    return prepared.problem()
