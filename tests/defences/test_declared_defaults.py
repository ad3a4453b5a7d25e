"""The built-in defences' knobs, and the settings that Shredder's noise works out for itself."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shredder_core.defences.shredder.settings import ShredderSettings
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import METHODS

LENET = find_scenario("lenet-mnist")


@pytest.mark.parametrize("method", [method for method in METHODS.values() if method.knob], ids=lambda m: m.name)
def test_a_knob_rises_through_its_default(method):
    assert list(method.knob.values) == sorted(set(method.knob.values))
    assert method.fields[method.knob.name].default in method.knob.values


def test_a_heavy_cloud_half_gets_a_smaller_collection():
    cuts = (LENET.cut("conv3"), find_scenario("resnet-mnist").cut("conv1"))
    light, heavy = (ShredderSettings().schedule(cut, 43_200) for cut in cuts)
    assert light.members == 20
    assert light.epochs == 14
    assert heavy.members in range(2, 20)
    assert len(heavy.checkpoints) >= 12


@given(st.integers(50, 10**6), st.sampled_from(LENET.cuts))
def test_automatic_settings_are_valid_settings(rows, cut):
    schedule = ShredderSettings().schedule(cut, rows)
    assert ShredderSettings(epochs=schedule.epochs, members=schedule.members, batch_size=schedule.batch_size).epochs > 0
