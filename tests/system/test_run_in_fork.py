"""Doing work in a forked process."""

import os

import pytest

from shredder_core.system.fork import run_in_fork

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def test_work_runs_in_another_process_if_a_core_is_spare():
    with run_in_fork(os.getpid, spare_core=True) as wait:
        assert wait() != os.getpid()


def test_work_runs_in_this_process_if_the_fork_dies():
    parent = os.getpid()

    def die_if_forked():
        if os.getpid() != parent:
            os._exit(1)
        return "done in the parent"

    with run_in_fork(die_if_forked, spare_core=True) as wait:
        assert wait() == "done in the parent"
