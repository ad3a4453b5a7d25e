"""The charts of each attacker's score against its training."""

import math

import pytest

from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.leaks import Curve, Private
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views import attack_charts
from shredder_core.views.chart_sets import run_figures


def curve(network, traffic, scores, *, steps=(0, 100, 400), flattened=True):
    return Curve(
        network=network, traffic=traffic, steps=steps, scores=scores, max_steps=max(steps), flattened=flattened
    )


@pytest.fixture
def report():
    made = Report.pending(make_request(find_scenario("lenet-mnist")))
    made.labels.private = "digit"
    made.private.balanced_floor = 0.2
    made.private.curves = [
        curve("dense", "clean", [0.1, 0.8, 0.9]),
        curve("dense", "sent", [0.1, 0.5, 0.5]),
        curve("residual", "sent", [0.1, 0.4, 0.7], flattened=False),
        curve("forest", "sent", [0.6], steps=[1]),
    ]
    return made


def traces(report):
    figure = attack_charts.score_against_steps(attack_charts.trainings(report)["attack_training"])
    return {trace.name: trace for trace in figure.data}


def test_the_legend_names_only_the_best_attacker_of_each_kind_of_traffic(report):
    in_legend = [name for name, trace in traces(report).items() if trace.showlegend]
    assert in_legend == ["Undefended: dense", "Defended: residual"]


def test_only_an_attacker_that_was_still_improving_ends_in_a_triangle(report):
    rising = [name for name, trace in traces(report).items() if trace.marker.symbol[-1] == "triangle-up"]
    assert rising == ["Defended: residual"]


def test_a_model_that_is_fitted_in_one_go_is_a_marker_left_of_step_zero(report):
    forest = traces(report)["Defended: forest"]
    assert forest.mode == "markers"
    assert forest.x[0] < 0
    assert forest.y == (60,)


@pytest.mark.parametrize("last_step", [7, 300, 1250, 6000])
def test_ticks_stand_at_their_steps_and_are_few_enough_for_a_phone(report, last_step):
    report.private.curves = [curve("dense", "sent", [0.3, 0.4], steps=[2, last_step])]
    figure = attack_charts.score_against_steps(attack_charts.trainings(report)["attack_training"])
    axis = figure.layout.xaxis
    assert 3 <= len(axis.tickvals) <= 6
    assert axis.tickvals == tuple(math.sqrt(int(text.replace(",", ""))) for text in axis.ticktext)
    assert figure.data[0].x[-1] == math.sqrt(last_step)


def test_the_floor_is_in_view_even_far_below_every_score(report):
    report.private.curves = [curve("dense", "sent", [0.97, 0.98, 0.99])]
    layout = attack_charts.score_against_steps(attack_charts.trainings(report)["attack_training"]).layout
    assert layout.shapes[0].y0 == 20
    assert layout.yaxis.range[0] < 20


def test_each_target_that_has_a_point_gets_a_figure_whose_title_is_text(report):
    report.other_private = {"<b>age</b>": Private(curves=[curve("dense", "sent", [0.1, 0.2, 0.3])])}
    report.reconstruction.curves = [Curve(network="residual", traffic="sent")]
    figures = run_figures(report, {})
    assert list(figures) == ["attack_training", "attack_training_2"]
    assert "&lt;b&gt;age" in figures["attack_training_2"].layout.title.text


def test_a_texts_decoders_are_scored_in_words(report):
    report.labels.kind = "text"
    report.reconstruction.curves = [curve("dense", "sent", [0.1, 0.2, 0.25])]
    figure = run_figures(report, {})["decoder_training"]
    assert figure.layout.yaxis.title.text == "Words recovered (%)"
    assert figure.data[0].y == (10, 20, 25)
