"""Choosing how an attacker augments its own pictures."""

from shredder_core.ml.augmentation import Augmentation
from shredder_core.ml.batches import map_all
from shredder_core.ml.statistics import paired_margin
from shredder_core.scenarios.prepared_cut import PreparedCut

# Mirroring is tried on as many pictures as cost the network this much, within the two limits.
_MIRROR_TEST_OPERATIONS = 5e10
_MIN_MIRROR_TEST_ROWS = 48
_MAX_MIRROR_TEST_ROWS = 1000
_MAX_MIRROR_LOSS = 0.05


def augmentation_for(prepared: PreparedCut, *, zoom: bool) -> Augmentation | None:
    """Return the augmentation that suits a scenario's inputs. Only pictures have one."""
    if prepared.scenario.kind != "picture":
        return None
    return Augmentation(mirror=_survives_mirroring(prepared), zoom=zoom)


def _survives_mirroring(prepared: PreparedCut) -> bool:
    """Say whether the network answers mirrored pictures as well as others. It does for faces, and not for writing.

    Masks are not mirrored back, so few pass. That a network finds a mirrored digit does not make it the same digit.
    """
    attack = prepared.splits.attack
    affordable_rows = int(_MIRROR_TEST_OPERATIONS / (prepared.cut.edge_operations + prepared.cut.cloud_operations + 1))
    rows = max(_MIN_MIRROR_TEST_ROWS, min(_MAX_MIRROR_TEST_ROWS, affordable_rows))
    network = prepared.network
    mirrored = map_all(lambda batch: network.cloud(network.edge(batch.flip(3))), attack.inputs[:rows], prepared.device)
    scoring = prepared.scoring
    truth = attack.truth[:rows]
    losses = scoring.utility(prepared.answers(attack)[:rows], truth) - scoring.utility(
        scoring.answers_from(mirrored), truth
    )
    return bool(losses.mean() <= _MAX_MIRROR_LOSS + paired_margin(losses))
