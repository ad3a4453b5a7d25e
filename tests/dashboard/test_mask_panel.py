"""Explore's comparison of U-Noise's mask with its rivals."""

from app_testing import open_page_fixture  # noqa: F401

from shredder_core.dashboard import lesson_runs
from shredder_core.runs import gallery
from shredder_core.scenarios.registry import find_scenario
from shredder_core.views import masks


def html_with(app, text):
    return next(html.proto.body for html in app.get("html") if text in html.proto.body)


def test_a_segmentation_opens_on_u_noise_and_the_controls_change_what_is_left_visible(open_page, recorded_gallery):
    app = open_page("explore", scenario="unet-digits")
    assert "Answer from sent" in html_with(app, "True mask")
    grids = {html_with(app, "20% of the pixels")}
    grids.add(html_with(app.select_slider("share left visible").set_value(0.5).run(), "50% of the pixels"))
    grids.add(html_with(app.pills("mask").set_value("occlusion").run(), "50% of the pixels"))
    assert len(grids) == 3
    assert "Dice, 50% visible" in html_with(app, "Time for one picture")


def test_where_the_digit_moves_u_noise_beats_the_fixed_mask_and_leaves_the_digit_readable(recorded_gallery):
    run = gallery.recording_of(find_scenario("unet-digits")).find(lesson_runs.U_NOISE)
    own, fixed = (masks.point_at(run, name, 0.2) for name in ("u-noise", "fixed"))
    assert own.utility - own.ci95 > fixed.utility + fixed.ci95
    assert run.private.status != "hidden"
