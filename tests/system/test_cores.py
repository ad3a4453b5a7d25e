"""How cores are shared among jobs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shredder_core import ShredderError
from shredder_core.analysis.job_size import slots_needed
from shredder_core.scenarios.registry import find_scenario
from shredder_core.system import cores


@given(st.integers(1, 200), st.sampled_from(["lenet-mnist", "resnet-mnist"]))
def test_workers_never_have_more_threads_than_there_are_cores(core_count, scenario):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SHREDDER_SLOTS")
        patch.setattr(cores, "core_count", lambda: core_count)
        width = slots_needed(find_scenario(scenario))
        jobs_at_once = cores.slot_count() // width
        threads = jobs_at_once * cores.thread_count(width)
    assert threads >= 1
    assert threads <= core_count


@pytest.mark.parametrize("setting", ["0", "257", "-1", "1.5", "²", pytest.param("9" * 5000, id="5000 digits")])
def test_a_bad_number_of_slots_is_refused(monkeypatch, setting):
    monkeypatch.setenv("SHREDDER_SLOTS", setting)
    with pytest.raises(ShredderError, match="whole number from 1 to 256"):
        cores.slot_count()
