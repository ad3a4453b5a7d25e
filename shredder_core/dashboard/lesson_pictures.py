"""The control and the picture of each of the lesson's steps. Every figure in them comes from a run."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import streamlit as st

from shredder_core.analysis.rounding import bits_up
from shredder_core.dashboard import backend, lesson_runs
from shredder_core.dashboard.memorisation_models import ShownModels
from shredder_core.dashboard.memorisation_url import parse as parse_memorisation
from shredder_core.dashboard.recorded import recorded_by
from shredder_core.dashboard.widgets import plot
from shredder_core.errors import counted
from shredder_core.language_models import findings
from shredder_core.language_models.methods import TRAINING_METHODS
from shredder_core.runs import gallery, memorisation_gallery
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.leaks import ATTACKERS
from shredder_core.spec.query_trace import QueryTrace
from shredder_core.spec.report import Report
from shredder_core.system.pictures import data_uri
from shredder_core.views import lesson_charts, markup, masks, query_trace
from shredder_core.views.wording import percent

Option = TypeVar("Option")
_CHART_KEY = "lesson chart"
_FIRST_SAMPLE_SHOWN = 3
_SUPPRESSED_GREY = 128
_VISIBLE_SHARE = 0.2


class Finding(NamedTuple):
    """What a step's picture shows, and the run that it is about."""

    text: str
    run: Report | None
    """None if the step is about something other than a run."""


def _choose(label: str, options: Mapping[str, Option], default_index: int = 0) -> Option:
    """Draw a row of buttons, one for each key, and return the selected key's value."""
    names = list(options)
    name = st.segmented_control(label, names, default=names[default_index], required=True, key=f"lesson {label}")
    return options[name]


def _choose_run(label: str, names: Sequence[str], runs: Sequence[Report], default_index: int = 0) -> Report:
    return _choose(label, dict(zip(names, runs, strict=True)), default_index)


def _sample_traces(run: Report) -> list[QueryTrace]:
    """Send each sample through a run. A recorded run has its traces with it."""
    if gallery.is_recorded(run.id):
        return gallery.source_of(run).traces(run)
    return backend.trace_queries(run, range(len(run.labels.samples)))


def show_leak(runs: Sequence[Report]) -> Finding:
    """Follow one digit through the undefended network to the attacker."""
    (run,) = runs
    samples_by_digit = {caption[-1]: index for index, caption in enumerate(run.labels.samples)}
    sample = _choose("Send this digit", samples_by_digit, _FIRST_SAMPLE_SHOWN)
    trace = _sample_traces(run)[sample]
    st.html(query_trace.trace_table(trace, run, run.labels.samples[sample], None))
    text = (
        f"The cloud answers rightly {percent(run.accuracy.clean)} of the time. From the same "
        f"{counted(run.cost.sent_values or 0, 'number')}, the attacker reads the digit {percent(run.private.clean)} "
        "of the time, and redraws the handwriting."
    )
    return Finding(text, run)


def show_random_noise(runs: Sequence[Report]) -> Finding:
    """Plot accuracy against the amount of random noise."""
    run = _choose_run("Amount of noise", ["A little", "More", "A lot"], runs)
    plot(lesson_charts.noise_against_accuracy([runs], run), _CHART_KEY)
    text = (
        f"At 1/SNR {run.noise.inverse_snr:.3g} the cloud is right {percent(run.accuracy.defended)} of the time, down "
        f"from {percent(run.accuracy.clean)}. The attacker reads the digit {percent(run.private.best)} of the time."
    )
    return Finding(text, run)


def show_learned_noise(runs: Sequence[Report]) -> Finding:
    """Set learned noise beside the random noise that is nearest to it in power."""
    random_runs = runs[: len(lesson_runs.RANDOM_NOISE)]
    learned_runs = runs[len(lesson_runs.RANDOM_NOISE) :]
    names = [f"λ = {run.knob:g}" for run in learned_runs]
    learned = _choose_run("λ, the weight of privacy", names, learned_runs, default_index=-1)
    plot(lesson_charts.noise_against_accuracy([random_runs, learned_runs], learned), _CHART_KEY)
    nearest = min(random_runs, key=lambda run: abs((run.noise.inverse_snr or 0) - (learned.noise.inverse_snr or 0)))
    text = (
        f"Learned noise of 1/SNR {learned.noise.inverse_snr:.3g} keeps {percent(learned.accuracy.defended)} accuracy. "
        f"Random noise of 1/SNR {nearest.noise.inverse_snr:.3g} keeps {percent(nearest.accuracy.defended)}."
    )
    return Finding(text, learned)


def _draw_reconstructions(run: Report) -> None:
    """Draw the samples above what a decoder makes of their undefended activations."""
    samples = backend.artefacts(run, "sample")
    _draw_rows({"Input": samples["input"], "Reconstruction": samples["from_clean"]})


def _draw_rows(pictures_by_title: Mapping[str, np.ndarray]) -> None:
    rows = [
        markup.GridRow(title, "", [markup.picture_cell(data_uri(picture), title) for picture in pictures])
        for title, pictures in pictures_by_title.items()
    ]
    no_captions: list[list[str]] = [[] for _ in rows[0].cells]
    st.html(f'<div class="shredder-strip">{markup.grid(no_captions, rows)}</div>')


def show_cuts(runs: Sequence[Report]) -> Finding:
    """Show the reconstructions from one cut, with no defence."""
    run = _choose("Cut after this layer, from first to last", {run.cut: run for run in runs})
    _draw_reconstructions(run)
    cut = lesson_runs.SCENARIO.cut(run.cut)
    text = (
        f"After {run.cut} the edge has done {cut.edge_share:.1%} of the work "
        f"and sends {counted(cut.size, 'number')}. Reconstructions reach SSIM {run.reconstruction.ssim:.2f}, and the "
        f"attacker reads the digit {percent(run.private.best)} of the time."
    )
    return Finding(text, run)


def show_attackers(runs: Sequence[Report]) -> Finding:
    """Plot one attacker's accuracy against the loudest learned noise."""
    (run,) = runs
    attacker = _choose("Attacker", {name.capitalize(): name for name in ATTACKERS})
    plot(lesson_charts.one_attacker(run, attacker), _CHART_KEY)
    accuracies = {"frozen": run.private.frozen, "retrained": run.private.retrained, "informed": run.private.informed}
    score = f"The {attacker} attacker reads the digit {percent(accuracies[attacker])} of the time."
    if attacker == "frozen":
        return Finding(f"{score} That looks like progress. Now let it retrain.", run)
    fresh_share = percent(run.noise.fresh_share, 0)
    return Finding(f"{score} Only {fresh_share} of the noise is fresh; the rest can be subtracted.", run)


def show_defences(runs: Sequence[Report]) -> Finding:
    """Send every sample through one of three defences."""
    run = _choose_run("Defence", ["Learned noise", "A lot of random noise", "Bottleneck"], runs)
    st.html(query_trace.trace_strip(_sample_traces(run), run))
    finding = (
        f"Over the whole test set, the cloud is right {percent(run.accuracy.defended)} of the time and the best "
        f"attacker {percent(run.private.best)}."
    )
    if bits := run.mutual_information.upper_bound_bits:
        finding += f" An average query carries at most {bits_up(bits)}."
    return Finding(finding, run)


def show_floor(runs: Sequence[Report]) -> Finding:
    """Plot the cloud's and the attacker's accuracies behind a bottleneck, against the floor."""
    names = ["Plenty", "Just the answer", "Nothing"]
    run = _choose_run("What the bottleneck lets through", names, runs, default_index=1)
    plot(lesson_charts.answer_and_guess(run), _CHART_KEY)
    text = (
        f"With at most {bits_up(run.mutual_information.upper_bound_bits or 0)} a query, the cloud is right "
        f"{percent(run.accuracy.defended)} of the time and the attacker {percent(run.private.best)}. The answer "
        f"alone gives {percent(run.private.floor)}."
    )
    if run.accuracy.device_only is not None:
        text += f" For the same work, the device alone is right {percent(run.accuracy.device_only)} of the time."
    return Finding(text, run)


def show_cloak(runs: Sequence[Report]) -> Finding:
    """Show the pixels that Cloak keeps, when it is learned from so many answers or from the network's weights."""
    names = [counted(run.cost.queries, "answer") if run.cost.queries else "The weights" for run in runs]
    run = _choose_run("Learn the mask from", names, runs)
    samples = backend.artefacts(run, "sample")
    kept = np.where(backend.artefacts(run, "map")["kept"] > 0, samples["input"], np.uint8(_SUPPRESSED_GREY))
    _draw_rows({"Input": samples["input"], "What is kept": kept, "Reconstruction": samples["from_sent"]})
    text = (
        f"With {percent(run.knob, 0)} of the pixels suppressed, the cloud is right {percent(run.accuracy.defended)} of "
        f"the time, down from {percent(run.accuracy.clean)}. Reconstructions reach SSIM {run.reconstruction.ssim:.2f}."
    )
    return Finding(text, run)


def show_masks(runs: Sequence[Report]) -> Finding:
    """Show the pixels that one way of masking leaves visible, and the network's answers to those."""
    (run,) = runs
    titles = masks.titles(run)
    name = _choose("Choose the pixels by", {title: name for name, title in titles.items()})
    samples, shown = (backend.artefacts(run, prefix) for prefix in ("sample", "masks"))
    st.html(f'<div class="shredder-masks">{masks.sample_grid(run, samples, shown, name, _VISIBLE_SHARE)}</div>')
    visible, whole = (masks.point_at(run, name, share) for share in (_VISIBLE_SHARE, 1))
    text = (
        f"{titles[name]} gives a Dice score of {percent(visible.utility)}, against {percent(whole.utility)} with every "
        f"pixel. Under the noise, the best attacker still reads the digit {percent(run.private.best)} of the time."
    )
    return Finding(text, run)


def show_memorisation(runs: Sequence[Report]) -> Finding:
    """Plot how many canaries the tab attack gets from each language model. This step has no runs."""
    state = parse_memorisation({"effort": memorisation_gallery.EFFORT}, []).state
    models = ShownModels.load(backend.store(), state)
    plain = findings.plain_result(models.finished)
    if plain is None:
        return Finding("The picture here comes from real models. Train them on the Memorisation page.", None)
    options = {counted(rate.repeats, "time"): index for index, rate in enumerate(plain.tab_attack) if rate.repeats}
    index = _choose("The secret was in the texts", options, default_index=2)
    plot(lesson_charts.recovered_canaries(models.finished, index), _CHART_KEY)
    if models.is_recorded:
        recorded_by(memorisation_gallery.COMMAND, f"at {memorisation_gallery.EFFORT} effort", "")
    safest = min(models.finished, key=lambda result: (result.tab_attack[index].value, result.exposure[index].value))
    text = (
        f"Plain training gives away {percent(plain.tab_attack[index].value, 0)} of the secrets that it saw "
        f"{counted(plain.tab_attack[index].repeats, 'time')}, and has a perplexity of {plain.perplexity:.0f}. "
        f"{TRAINING_METHODS[safest.method].title} gives away {percent(safest.tab_attack[index].value, 0)}, and has a "
        f"perplexity of {safest.perplexity:.0f}."
    )
    return Finding(text, None)


def show_photographs(runs: Sequence[Report]) -> Finding:
    """Show what one cut of a larger network gives away, and what the cloud adds to the device alone there."""
    run = _choose("Cut ResNet-18 after", {run.cut: run for run in runs}, default_index=-1)
    _draw_reconstructions(run)
    cut = find_scenario(run.scenario).cut(run.cut)
    scores = run.reconstruction
    text = (
        f"The device does {cut.edge_share:.0%} of the work, and reconstructions reach SSIM {scores.ssim:.2f}, against "
        f"a floor of {scores.floor_ssim:.2f}. The cloud gives the whole network's answer. The best that we found for "
        f"the device alone, at the same cost, gives it {percent(run.accuracy.device_only, 0)} of the time."
    )
    return Finding(text, run)
