"""The accuracy that a defence costs, against figures worked out by hand."""

import numpy as np

from shredder_core.audit import utility
from shredder_core.ml.task import scoring_for
from shredder_core.spec.figures import ClassAccuracy


def test_accuracy_is_averaged_over_draws_and_only_harmed_classes_are_listed():
    labels = np.array([0, 0, 1, 1])
    clean = np.array([0, 0, 1, 0])
    defended = np.array([[0, 1, 1, 0], [0, 0, 1, 0]])
    figures = utility.compare_answers(scoring_for("classes", ["cat", "dog"]), clean, defended, labels)
    assert figures.clean == 0.75
    assert figures.defended == 0.625
    assert figures.loss == 0.125
    assert figures.agreement == 0.875
    assert figures.worst_classes == [ClassAccuracy(name="cat", clean=1, defended=0.75)]
