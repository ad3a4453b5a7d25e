"""Dividing rows into splits, and the splits of the embedded MNIST."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shredder_core.data import mnist
from shredder_core.data.splits import split_learning_rows, stratified_split

STRATA = st.lists(st.integers(0, 5), min_size=1, max_size=300).map(np.array)


def test_mnist_is_whole_and_its_splits_share_no_picture():
    splits = mnist.above_five().named().values()
    assert [len(split) for split in splits] == [43_200, 4_800, 12_000, 10_000]
    assert len({picture.tobytes() for split in splits for picture in split.inputs}) == 70_000
    for split in splits:
        assert np.array_equal(split.public, split.private > 5)


@given(STRATA)
def test_every_row_goes_into_exactly_one_split(strata):
    assert sorted(np.concatenate(list(split_learning_rows(strata).values()))) == list(range(len(strata)))


@given(STRATA)
def test_each_stratum_is_set_aside_in_proportion(strata):
    _, rows_aside = stratified_split(strata, 0.2)
    counts_aside = np.bincount(strata[rows_aside], minlength=6)
    assert np.abs(counts_aside - 0.2 * np.bincount(strata, minlength=6)).max() <= 1
