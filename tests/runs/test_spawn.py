"""Workers that start afresh, as they must on macOS and Windows."""

import multiprocessing
import os
import sys
from types import ModuleType

import pytest
from helpers import until

import shredder_core
from shredder_core.errors import ShredderError
from shredder_core.runs import pool
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request
from shredder_core.system.fork import may_fork, run_in_fork


@pytest.fixture
def spawning(monkeypatch):
    monkeypatch.setenv("SHREDDER_START_METHOD", "spawn")
    # Streamlit's AppTest leaves its last script behind as the main module, which a worker would run again.
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_nothing_is_forked_on_macos_or_windows(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    assert pool._worker_context().get_start_method() == "spawn"
    with run_in_fork(os.getpid, spare_core=True) as wait:
        assert wait() == os.getpid()


def test_an_unknown_start_method_is_refused(monkeypatch):
    monkeypatch.setenv("SHREDDER_START_METHOD", "fork")
    with pytest.raises(ShredderError, match="can only be spawn"):
        may_fork()


def test_a_spawned_worker_gives_the_same_figures_as_this_process(spawning, tiny, store):
    request = make_request(find_scenario(tiny), method="laplace")
    with Dispatcher(store, pool.LocalPool("cpu", workers=1)) as dispatcher:
        (spawned,) = dispatcher.complete_runs([request])
    assert spawned.status == "finished"
    store.queue.remove(spawned.id)
    here = shredder_core.run(tiny, method="laplace", device="cpu")
    assert here.created != spawned.created
    assert here.accuracy == spawned.accuracy
    assert here.noise == spawned.noise


def test_a_spawned_worker_escapes_what_it_prints_and_is_replaced_when_it_dies(spawning, capfd):
    workers = pool.RestartingPool(1, tasks_per_worker=0)
    try:
        workers.get().schedule(print, ["\x1b[2J"], {"flush": True}).result()
        assert capfd.readouterr().out == "\\x1b[2J\n"
        assert workers.get().schedule(os._exit, [1]).exception()
        assert workers.get().schedule(os.getppid).result() == os.getpid()
    finally:
        workers.close()
    until(lambda: not multiprocessing.active_children(), 20)
