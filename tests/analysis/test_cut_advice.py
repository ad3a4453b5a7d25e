"""Which cut is recommended, from made-up timings."""

import pytest

from shredder_core import ShredderError
from shredder_core.analysis.cut_constraints import Limits, make_link
from shredder_core.analysis.partition import partition
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.timing import Timing

LENET = find_scenario("lenet-mnist")
# The edge's part takes 1 ms at every cut, so the smallest upload is the fastest.
TIMING = Timing(edge_ms={cut.name: 1 for cut in LENET.cuts}, whole_ms=100, input_bytes=784)


def test_the_fastest_cut_alone_is_recommended_and_says_why():
    result = partition(LENET, TIMING, make_link("3g"))
    assert result.outcome == "cut"
    assert [cut.name for cut in result.cuts if cut.recommended] == ["fc1"]
    assert [cut.name for cut in result.cuts if cut.advice] == ["fc1"]


def test_a_limit_on_the_leak_needs_a_scan():
    result = partition(LENET, TIMING, make_link(), limits=Limits(leak=0.5))
    assert result.outcome == "device"
    assert "conv1, conv2, conv3, fc1 are not scanned" in result.advice
    assert {cut.advice for cut in result.cuts} == {result.advice}


@pytest.mark.parametrize("link", [None, "5g", 0])
def test_a_bad_link_is_refused(link):
    with pytest.raises(ShredderError, match="The link must be wifi, lte, 3g or a speed"):
        make_link(link)
