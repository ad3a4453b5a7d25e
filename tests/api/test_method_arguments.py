"""The ways in which an API call can be told its defences."""

import pytest

from shredder_core import ShredderError
from shredder_core.api.methods import method_name, method_names
from shredder_core.spec.methods import METHODS


@pytest.mark.parametrize("nothing", [None, "", (), []])
def test_no_defences_means_the_defaults(nothing):
    assert method_names(nothing) == []


@pytest.mark.parametrize("laplace", ["laplace", ["laplace"], {"laplace"}, METHODS["laplace"], [METHODS["laplace"]]])
def test_a_defence_is_given_by_name_or_as_an_object(laplace):
    assert method_names(laplace) == ["laplace"]


def test_a_run_needs_a_defence():
    with pytest.raises(ShredderError, match="Give a name or a"):
        method_name(None)
