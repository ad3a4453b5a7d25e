"""Choosing a hold-out split for a network that was trained elsewhere, perhaps on the data's own train part.

On rows that it was trained on, a network is surer of its answers and bears more noise. A budget that is kept on those
rows is then broken on fresh ones.
"""

from typing import NamedTuple

import numpy as np

from shredder_core.data.splits import MIN_TEST_ROWS, SplitIndices, label_strata, stratified_split

# The hold-out split takes this share of the unseen rows, and the test split keeps the rest.
UNSEEN_HOLDOUT_SHARE = 0.3


class HoldoutChoice(NamedTuple):
    """The four splits, and what is known of the hold-out split."""

    indices: SplitIndices
    is_unseen: bool
    """Whether the data marks the hold-out's rows as ones that the network was not trained on."""
    notices: tuple[str, ...] = ()


def hold_out_unseen_rows(
    indices: SplitIndices, public: np.ndarray, private: np.ndarray | None, parts: np.ndarray
) -> HoldoutChoice:
    """Take the hold-out split from the rows that are marked val or test, if it is not made of such rows already.

    The rows that it held join the training split, and the attack split stays as it is.
    """
    is_unseen = parts != "train"
    test = indices["test"]
    if is_unseen[indices["holdout"]].all():
        return HoldoutChoice(indices, is_unseen=True)
    if not is_unseen[test].all():
        notice = (
            "The network was trained elsewhere, and it is not known on which rows. If it was trained on these, every "
            "accuracy is too high and a budget may not hold on fresh inputs. Mark the rows that it never saw as test."
        )
        return HoldoutChoice(indices, is_unseen=False, notices=(notice,))

    kept, held_out = stratified_split(label_strata(public, private)[test], UNSEEN_HOLDOUT_SHARE)
    if len(kept) < MIN_TEST_ROWS:
        notice = (
            f"The network was trained elsewhere, and the {len(test):,} rows that it never saw are too few to share "
            "with the hold-out split. Budgets are checked on rows that it may know, and may not hold on fresh inputs."
        )
        return HoldoutChoice(indices, is_unseen=False, notices=(notice,))
    notice = (
        f"The network was trained elsewhere, perhaps on the train part, so budgets are checked on {len(held_out):,} of "
        f"the {len(test):,} rows that it never saw. The other {len(kept):,} are the test split."
    )
    train = np.concatenate([indices["train"], indices["holdout"]])
    moved = {"train": train, "holdout": test[held_out], "test": test[kept]}
    return HoldoutChoice(indices | moved, is_unseen=True, notices=(notice,))
