"""What the lesson's steps claim, checked against the recorded runs that they show."""

import pytest

from shredder_core.dashboard import lesson_runs


@pytest.fixture
def runs(recorded_gallery):
    """The lesson's recorded runs, by their requests' ids."""
    requests = lesson_runs.requests()
    return {request.id: lesson_runs.finished_runs([request], {})[0] for request in requests}


def test_random_noise_costs_accuracy(runs):
    assert runs[lesson_runs.RANDOM_NOISE[-1].id].accuracy.defended < 0.75


def test_learned_noise_of_the_same_power_does_not(runs):
    random = runs[lesson_runs.RANDOM_NOISE[-1].id]
    learned = runs[lesson_runs.LEARNED_NOISE[-1].id]
    assert learned.noise.inverse_snr == pytest.approx(random.noise.inverse_snr, rel=0.3)
    assert learned.accuracy.defended > 0.98


def test_deeper_cuts_leak_less(runs):
    ssims = [runs[request.id].reconstruction.ssim for request in lesson_runs.UNDEFENDED_BY_CUT]
    assert ssims == sorted(ssims, reverse=True)


def test_an_attacker_who_retrains_wins(runs):
    private = runs[lesson_runs.LEARNED_NOISE[-1].id].private
    assert private.frozen < 0.7
    assert private.retrained > 0.95


def test_the_default_bottleneck_keeps_accuracy_and_leaks_less_than_a_wide_one(runs):
    default = runs[lesson_runs.DEFAULT_BOTTLENECK.id]
    assert default.accuracy.defended > 0.98
    assert default.private.best < runs[lesson_runs.WIDE_BOTTLENECK.id].private.best


def test_only_spoiling_the_answer_pushes_the_attacker_below_the_floor(runs):
    default = runs[lesson_runs.DEFAULT_BOTTLENECK.id]
    closed = runs[lesson_runs.CLOSED_BOTTLENECK.id]
    below_floor = default.private.floor - 0.03
    assert default.private.best > below_floor
    assert closed.private.best < below_floor
    assert closed.accuracy.defended < 0.9


def test_more_answers_give_a_better_mask_which_still_shows_the_handwriting(runs):
    fewest, *_, most, white_box = (runs[request.id] for request in lesson_runs.CLOAKS)
    assert fewest.accuracy.defended + 0.02 < most.accuracy.defended
    assert most.reconstruction.status == white_box.reconstruction.status == "exposed"


def test_a_deep_cut_of_photographs_shows_little_and_leaves_the_cloud_useful(runs):
    *_, shallow, deep = (runs[request.id] for request in lesson_runs.PHOTOGRAPH_CUTS)
    assert shallow.reconstruction.status == "exposed"
    assert deep.reconstruction.status != "hidden"
    assert deep.reconstruction.ssim < deep.reconstruction.floor_ssim + 0.05
    assert deep.accuracy.defended - deep.accuracy.device_only > deep.accuracy.device_only_ci95
