"""The strip of layers, and the charts beside it on Explore."""

import numpy as np
import pytest
from made_up_reports import LENET, concluded, label, pictures

from shredder_core.spec.figures import Information
from shredder_core.spec.learning_record import Epoch
from shredder_core.views import charts, trade_off_chart
from shredder_core.views.chart_sets import run_charts
from shredder_core.views.layer_strip import Attacked, hidden_share, layer_strip


@pytest.mark.parametrize(("clean", "share"), [(1, 0), (0.8, 0.25), (0.2, 1), (0.1, 1)])
def test_privacy_runs_from_a_perfect_copy_to_the_floor(clean, share):
    assert hidden_share(concluded(reconstruction=pictures(0.2, clean=clean, floor=0.2))) == pytest.approx(share)


def test_a_cut_shows_only_what_is_known_of_it():
    samples = {"clean": np.ones((10, 4, 4)), "from_clean": np.zeros((10, 1, 8, 8), np.uint8)}
    attacked = {"conv2": Attacked(concluded(), samples)}
    layers = layer_strip(LENET, list(LENET.natural_cuts), attacked, {"conv1": np.ones((10, 4, 4))})["layers"]
    assert [layer["activation"] is not None for layer in layers] == [True, True, False, False]
    assert [layer["recovered"] is not None for layer in layers] == [False, True, False, False]
    assert [layer["privacy"] is not None for layer in layers] == [False, True, False, False]
    assert [layer["work"]["label"] for layer in layers] == ["28%", "86%", "98%", ">99%"]


def test_the_chart_of_misclassification_also_gives_the_verdicts_figures():
    report = concluded(label(0.9, retrained=0.9, best_attacker="retrained", clean=0.95, floor=0.2))
    labels = [annotation.text for annotation in charts.attackers(report).layout.annotations]
    assert labels == [
        "Undefended: <b>5.0%</b>",
        "right 95.0%",
        "Retrained (best): <b>10.0%</b>",
        "right 90.0%",
        "Floor: <b>80.0%</b>",
        "right 20.0%",
    ]


def test_noise_that_is_not_learned_gets_no_chart_of_learning():
    report = concluded(history=[Epoch(epoch=0, inverse_snr=1, accuracy=0.9)])
    assert "training" not in run_charts(report, [report], [])
    assert charts.training(report).layout.xaxis.range == (-0.02, 1.02)


def test_the_attackers_measure_takes_the_place_of_a_withheld_mi_loss():
    withheld = concluded(label(0.45, clean=0.95, floor=0.2), mutual_information=Information(withheld="Too few rows."))
    privacy = trade_off_chart.privacy_axis([withheld])
    (trace,) = trade_off_chart.trade_off([withheld], None, [], "laplace", privacy=privacy).data
    assert trace.y == pytest.approx([100 * 0.5 / 0.75])
    estimated = concluded(mutual_information=Information(loss=0.8))
    assert trade_off_chart.privacy_axis([withheld, estimated]) is trade_off_chart.MI_LOSS


def test_an_attack_that_failed_is_not_drawn_as_privacy():
    failed = concluded(reconstruction=pictures(0.2, clean=0.2, floor=0.25))
    (layer,) = layer_strip(LENET, [LENET.cut("fc1")], {"fc1": Attacked(failed, {})}, {})["layers"]
    assert layer["privacy"]["label"] == "?"
    assert layer["privacy"]["share"] == 0
