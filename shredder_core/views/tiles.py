"""A run's headline figures, as the tiles that pages and reports show."""

from typing import NamedTuple

from shredder_core.analysis.rounding import bits_up, percent_up, rounded_up
from shredder_core.analysis.status import is_unbalanced
from shredder_core.spec.figures import Bound
from shredder_core.spec.leaks import LeakStatus
from shredder_core.spec.report import Report
from shredder_core.views.wording import MISSING, percent, points


class Tile(NamedTuple):
    """One of a run's headline figures."""

    title: str
    value: str
    note: str | None
    """What to compare the value with, in a few words."""
    meaning: str
    """A sentence or two that explain the figure."""
    status: LeakStatus | None = None
    """The status that the figure comes to, if it is an attacker's score and has been judged."""


def report_tiles(report: Report) -> list[Tile]:
    """Return a run's five headline figures. One that has not been measured has the value `MISSING`."""
    bound = report.mutual_information.bound
    return [
        _accuracy_tile(report),
        _information_tile(report),
        _attacker_tile(report),
        _reconstruction_tile(report),
        _noise_tile(report) if bound is None else _bound_tile(bound, report.private.ceiling),
    ]


def _accuracy_tile(report: Report) -> Tile:
    accuracy = report.accuracy
    note = None
    if accuracy.loss is not None:
        note = f"{points(accuracy.loss)} ± {points(accuracy.loss_ci95)} points lost"
    return Tile(report.task_info.title, percent(accuracy.defended), note, report.task_info.meaning)


def _information_tile(report: Report) -> Tile:
    estimate = report.mutual_information
    note = None
    if estimate.rescaled_loss is not None:
        note = f"rescaled {percent(estimate.rescaled_loss, 0)}"
        if estimate.loss_spread is not None:
            note += f", spread ± {100 * estimate.loss_spread:.1f}"
    meaning = (
        "The fall in the papers' estimate of mutual information. Mere rescaling moves it too, and the rescaled "
        "figure takes that out. The spread is how many points the loss moves when the data is reshuffled. Beyond "
        "100%, the estimate has fallen below zero and measures nothing."
    )
    return Tile("MI loss", "withheld" if estimate.withheld else percent(estimate.loss), note, meaning)


def _attacker_tile(report: Report) -> Tile:
    private = report.private
    if is_unbalanced(private):
        auc = "" if private.auc is None else f", AUC {private.auc:.2f}"
        references = f"floor {percent(private.balanced_floor, 0)}, undefended {percent(private.balanced_clean, 0)}"
        meaning = (
            "The best attacker's balanced accuracy on the private label: its mean recall over the classes, which "
            "differ in size. The floor is what the answer itself gives away."
        )
        return Tile("Best attacker", percent(private.balanced), f"balanced; {references}{auc}", meaning, private.status)
    note = None
    if private.best is not None:
        note = f"floor {percent(private.floor, 0)}, undefended {percent(private.clean, 0)}"
    elif report.status == "finished":
        note = "no private label"
    meaning = "How often the best attacker guesses the private label. The floor is what the answer itself gives away."
    return Tile("Best attacker", percent(private.best), note, meaning, private.status)


def _reconstruction_tile(report: Report) -> Tile:
    measure = report.measure
    main = report.reconstruction.main
    value, note = MISSING, None
    if main:
        value = measure.format(main.defended, extra_digits=1 if measure.is_share else 0)
        note = f"floor {measure.format(main.floor or 0)}, undefended {measure.format(main.clean or 0)}"
    return Tile(measure.headline, value, note, measure.meaning, report.reconstruction.status)


def _noise_tile(report: Report) -> Tile:
    noise = report.noise
    note = None
    if noise.fresh_share is not None:
        note = f"{percent(noise.fresh_share)} of it is fresh"
    meaning = (
        "The noise's power over the activation's. Only the fresh share is new on each query; an attacker "
        "can subtract the rest."
    )
    return Tile("1/SNR", MISSING if noise.inverse_snr is None else f"{noise.inverse_snr:.3g}", note, meaning)


def _bound_tile(bound: Bound, ceiling: float | None) -> Tile:
    note = None
    if ceiling is not None:
        note = f"no attacker above {percent_up(ceiling, 0)}"
    meaning = (
        "The most that one query tells of the input, on average over data like this, whoever attacks it. For "
        f"any data it is at most {rounded_up(bound.guarantee, 2)} bits."
    )
    return Tile("Upper bound", bits_up(bound.bits, 2), note, meaning)
