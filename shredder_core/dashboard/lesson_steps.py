"""The lesson's steps. Each has a text, one control and one picture, and every figure in it comes from a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import streamlit as st

from shredder_core.analysis.rounding import bits_up
from shredder_core.dashboard import backend, lesson_runs
from shredder_core.dashboard.widgets import plot
from shredder_core.errors import counted
from shredder_core.runs import gallery
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.leaks import ATTACKERS
from shredder_core.spec.query_trace import QueryTrace
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request
from shredder_core.system.pictures import data_uri
from shredder_core.views import lesson_charts, markup, query_trace
from shredder_core.views.wording import percent

Option = TypeVar("Option")
_CHART_KEY = "lesson chart"
_FIRST_SAMPLE_SHOWN = 3


class Finding(NamedTuple):
    """What a step's picture shows, and the run that it is about."""

    text: str
    run: Report


@dataclass(frozen=True)
class Step:
    """One screen of the lesson."""

    title: str
    text: str
    """In Markdown."""
    requests: Sequence[Request]
    show: Callable[[Sequence[Report]], Finding]
    """Takes the finished runs of `requests`, draws the control and the picture, and returns what they show."""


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


def _show_leak(runs: Sequence[Report]) -> Finding:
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


def _show_random_noise(runs: Sequence[Report]) -> Finding:
    """Plot accuracy against the amount of random noise."""
    run = _choose_run("Amount of noise", ["A little", "More", "A lot"], runs)
    plot(lesson_charts.noise_against_accuracy([runs], run), _CHART_KEY)
    text = (
        f"At 1/SNR {run.noise.inverse_snr:.3g} the cloud is right {percent(run.accuracy.defended)} of the time, down "
        f"from {percent(run.accuracy.clean)}. The attacker reads the digit {percent(run.private.best)} of the time."
    )
    return Finding(text, run)


def _show_learned_noise(runs: Sequence[Report]) -> Finding:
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
    rows = [
        markup.GridRow(title, "", [markup.picture_cell(data_uri(picture), title) for picture in samples[key]])
        for key, title in (("input", "Input"), ("from_clean", "Reconstruction"))
    ]
    no_captions: list[list[str]] = [[] for _ in samples["input"]]
    st.html(f'<div class="shredder-strip">{markup.grid(no_captions, rows)}</div>')


def _show_cuts(runs: Sequence[Report]) -> Finding:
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


def _show_attackers(runs: Sequence[Report]) -> Finding:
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


def _show_defences(runs: Sequence[Report]) -> Finding:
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


def _show_floor(runs: Sequence[Report]) -> Finding:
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


def _show_photographs(runs: Sequence[Report]) -> Finding:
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


STEPS = (
    Step(
        "Activations leak",
        "Your phone should find out whether a handwritten digit is above 5, without telling anyone which digit it is. "
        "It runs the first layers of a neural network, the **edge**, and sends their output to a server, the "
        "**cloud**, which runs the rest. That output is a list of numbers: the **activation**.\n\n"
        "The answer that you want (above 5 or not) is the **public label**, and the digit itself is the **private "
        "label**. An **attacker** is a second network, trained by the cloud to guess the private label or to redraw "
        "the picture. **SSIM** says how alike two pictures are: 1 is identical. Under each picture, badges say whether "
        "the best attacker found the digit and the handwriting **exposed**, **reduced** or **hidden**, or whether the "
        "test was **inconclusive**.",
        [lesson_runs.UNDEFENDED],
        _show_leak,
    ),
    Step(
        "Random noise costs accuracy",
        "The obvious defence is to add random numbers, **noise**, to the activation before it is sent. **1/SNR** is "
        "the noise's power over the activation's: at 1 they are equally loud, and at 10 the noise is ten times as "
        "loud.\n\nRandom noise hits the useful and the private alike. Turn it up, and watch the **accuracy**: how "
        "often the cloud's answer is right. A coin would get 50%.",
        lesson_runs.RANDOM_NOISE,
        _show_random_noise,
    ),
    Step(
        "Learned noise does not",
        "Shredder leaves the network as it is and **learns** the noise instead, by the same gradient descent that "
        "trains networks. It finds noise that is loud in directions which the cloud's answer ignores.\n\n"
        "**λ** (lambda) says how much the learning cares for privacy rather than accuracy. Change it: the noise can "
        "be as loud as before, and accuracy hardly moves.",
        [*lesson_runs.RANDOM_NOISE, *lesson_runs.LEARNED_NOISE],
        _show_learned_noise,
    ),
    Step(
        "Deeper cuts leak less",
        "The **cut** is the place where the edge ends and the cloud begins. Each layer discards some detail that the "
        "answer does not need, so a deeper cut leaks less of the picture, with no noise at all. The price is that "
        "the device does more of the work.\n\nMove the cut, and compare the **reconstructions**, the attacker's "
        "redrawings, with the inputs. Does the digit itself ever disappear?",
        lesson_runs.UNDEFENDED_BY_CUT,
        _show_cuts,
    ),
    Step(
        "An attacker who retrains wins",
        "Back to the loudest learned noise. The Shredder papers test it against a **frozen** attacker, who learned on "
        "activations without noise and never adapts. A real cloud would be **retrained** on the noisy ones. An "
        "**informed** one also has a copy of the app, and so of all that was learned.\n\nThe weakness is that "
        "learned noise is nearly the same each time. Only its **fresh** part, drawn anew for each **query** "
        "(one input sent), is a secret.",
        lesson_runs.LEARNED_NOISE[-1:],
        _show_attackers,
    ),
    Step(
        "What helps",
        "Noise helps when all of it is fresh, and when little is sent. A **bottleneck** does both: a small extra "
        "network on the edge squeezes the activation into one number, and adds fresh noise to that.\n\nSuch a "
        "message can hold only so many **bits** (one bit is one yes or no), which limits every attacker, even those "
        "not yet invented. The ten digits below were each sent with new noise. "
        "Orange marks a leak or a wrong answer.",
        [lesson_runs.LEARNED_NOISE[-1], lesson_runs.RANDOM_NOISE[-1], lesson_runs.DEFAULT_BOTTLENECK],
        _show_defences,
    ),
    Step(
        "What can never be hidden",
        "Whoever learns that the digit is above 5 has ruled out six digits of the ten. The **floor** is how often the "
        "private label can be guessed from the answer alone. To push an attacker below it, you must spoil the answer."
        "\n\nWiden the bottleneck, then close it altogether, and see. One catch remains. A "
        "bottleneck that reaches the floor has worked out the answer on the device, and then the cloud adds nothing.",
        lesson_runs.BOTTLENECKS,
        _show_floor,
    ),
    Step(
        "Where the cloud still helps",
        "Digits are so easy that the device hardly needs a cloud. Naming what is in a photograph is harder. Here is a "
        "real network, ResNet-18, which chooses among a thousand things.\n\nThe simplest defence is to **cut deep "
        "enough**. Up to layer2, an attacker redraws the scene. One stage later, ours get only blots, and the cloud "
        "still gives answers that the device alone cannot. An attacker with more photographs might see more, so the "
        "badge does not say hidden. Hiding the picture at an *early* cut, with the cloud still useful, is an open "
        "problem. You can look for a defence that does it in Explore.",
        lesson_runs.PHOTOGRAPH_CUTS,
        _show_photographs,
    ),
)
