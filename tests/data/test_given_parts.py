"""How the train, val and test parts that data came in become the four splits."""

import numpy as np

from shredder_core.data.splits import split_indices

PARTS = np.array(["train"] * 200 + ["val"] * 30 + ["test"] * 40)
PUBLIC = np.arange(270) % 2


def test_beside_a_test_part_the_val_part_is_the_holdout():
    indices = split_indices(PUBLIC, None, PARTS)
    assert sorted(indices["holdout"]) == list(range(200, 230))
    assert sorted(indices["test"]) == list(range(230, 270))


def test_without_a_test_part_the_val_part_is_for_testing():
    assert sorted(split_indices(PUBLIC[:230], None, PARTS[:230])["test"]) == list(range(200, 230))
