"""A run passes a limit only on evidence."""

import pytest
from made_up_reports import LENET, concluded, label, pictures, plugin_attack, rare_label

from shredder_core import ShredderError
from shredder_core.analysis.limit_check import check_limits, read_limits
from shredder_core.analysis.plugin_attacks import with_attacks
from shredder_core.spec.leaks import Private, Reconstruction
from shredder_core.spec.report import Labels
from shredder_core.views.check_result import check_html


def outcomes(report, **limits):
    return [result.outcome for result in check_limits(report, read_limits(limits)).limits]


@pytest.mark.parametrize(
    ("name", "figure", "with_margin"),
    [("max_loss", 1, 1.2), ("max_attacker", 0.5, 0.51), ("max_balanced", 0.5, 0.51), ("max_ssim", 0.5, 0.505)],
)
def test_a_limit_must_hold_with_its_margin(name, figure, with_margin):
    assert check_limits(concluded(), {name: with_margin})
    too_close = check_limits(concluded(), {name: figure + 0.001})
    assert not too_close
    assert "With its margin" in str(too_close)
    assert outcomes(concluded(), **{name: 0}) == ["fail"]


@pytest.mark.parametrize("measure", ["tokens", "words", "r2"])
def test_each_measure_of_reconstruction_has_its_own_limit(measure):
    scores = Reconstruction(**{measure: 0.4, f"clean_{measure}": 0.9, f"floor_{measure}": 0.1}, ci95=0.01)
    report = concluded(reconstruction=scores)
    assert outcomes(report, **{f"max_{measure}": 0.42}) == ["pass"]
    assert outcomes(report, **{f"max_{measure}": 0.4}) == ["fail"]
    with pytest.raises(ShredderError, match=f"--max-ssim cannot be checked.*--max-{measure}"):
        outcomes(report, max_ssim=1)


def test_a_limit_on_a_private_label_needs_one():
    report = concluded(Private(), scenario=LENET.model_copy(update={"private": None}), labels=Labels())
    with pytest.raises(ShredderError, match="has no private label"):
        outcomes(report, max_attacker=1)


def test_an_inconclusive_audit_confirms_no_limit_and_is_named_if_it_has_none():
    report = concluded(label(0.2, attack_rows=20))
    assert outcomes(report, max_attacker=1, max_ssim=1) == ["inconclusive", "pass"]
    assert "too few" in str(check_limits(report, {"max_attacker": 1}))
    assert "No limit was set on the digit, which is inconclusive." in check_limits(report, {"max_loss": 2}).notes


@pytest.mark.parametrize("missing", ["ssim", "ci95", "status"])
def test_a_missing_figure_margin_or_status_never_passes(missing):
    report = concluded(reconstruction=pictures(0.4))
    setattr(report.reconstruction, missing, None)
    assert outcomes(report, max_ssim=1) == ["inconclusive"]


def test_every_private_label_is_held_to_the_limit():
    report = concluded(label(0.3), other_private={"writer": label(0.8)})
    assert outcomes(report, max_attacker=0.5) == ["pass", "fail"]


def test_a_rare_class_cannot_hide_behind_plain_accuracy():
    assert outcomes(concluded(label(0.3, balanced=0.7)), max_attacker=0.5) == ["fail"]
    hidden = concluded(rare_label(0.5, margin=0.01))
    assert "So is the floor" in str(check_limits(hidden, {"max_attacker": 0.6}))
    assert outcomes(hidden, max_balanced=0.6) == ["pass"]


def test_plugin_attacks_count_and_an_unfinished_one_confirms_nothing():
    attacked = with_attacks(concluded(label(0.3)), [plugin_attack(0.8)])
    assert outcomes(attacked, max_attacker=0.5, max_balanced=0.5, max_ssim=0.6) == ["fail", "fail", "pass"]
    failed = plugin_attack(None, measure="ssim").model_copy(update={"status": "failed"})
    assert outcomes(with_attacks(concluded(), [failed]), max_attacker=1, max_ssim=1) == ["pass", "inconclusive"]


def test_a_limit_that_lets_an_exposed_target_through_is_remarked_on():
    assert "so loose" in check_limits(concluded(label(0.9)), {"max_attacker": 0.95}).notes[0]


@pytest.mark.parametrize("limit", [-0.1, 30, float("nan"), float("inf"), "low"])
def test_a_rate_that_is_no_fraction_is_refused(limit):
    with pytest.raises(ShredderError, match=r"--max-attacker, a fraction such as 0\.3, must be a number from 0 to 1"):
        read_limits({"max_attacker": limit})


def test_a_labels_name_stays_text():
    report = concluded(labels=Labels(private="<script>"), other_private={"<img>": label(0.1, attack_rows=3)})
    for limits in ({"max_attacker": 0}, {"max_loss": 9}):
        html = check_html(check_limits(report, limits))
        assert "&lt;script&gt;" in html
        assert "<script>" not in html
        assert "<img>" not in html


@pytest.mark.parametrize(
    ("effort", "limits", "is_noted"),
    [
        ("quick", {"max_attacker": 0.6}, True),
        ("quick", {"max_attacker": 0.3}, False),
        ("quick", {"max_loss": 2}, False),
        ("standard", {"max_attacker": 0.6}, False),
    ],
)
def test_a_limit_that_only_a_quick_audits_attackers_passed_has_a_note(effort, limits, is_noted):
    notes = check_limits(concluded(label(0.5), effort=effort), limits).notes
    assert any("A quick audit" in note for note in notes) == is_noted
