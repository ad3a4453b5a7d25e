"""The lesson's steps. Each has a text, one control and one picture, and every figure in it comes from a run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import streamlit as st

from shredder_core.dashboard import backend, lesson_runs
from shredder_core.dashboard.backend import trace_queries
from shredder_core.dashboard.frame import plot
from shredder_core.spec.report import ATTACKERS, Report
from shredder_core.spec.request import Request
from shredder_core.views import lesson_charts, markup, query_trace
from shredder_core.views.wording import percent


@dataclass(frozen=True)
class Step:
    title: str
    text: str
    needs: Sequence[Request]
    show: Callable[[Sequence[Report]], str]
    """Draws the control and the picture from the runs of `needs`, and says what they show."""


def _pick(label: str, options: Iterable[str], default: int = 0) -> int:
    names = list(options)
    return names.index(st.segmented_control(label, names, default=names[default], required=True, key=f"lesson {label}"))


def _leak(runs: Sequence[Report]) -> str:
    (run,) = runs
    sample = _pick("Send this digit", [caption[-1] for caption in run.labels.samples], 3)
    (journey,) = trace_queries(run, [sample])
    st.html(query_trace.table(journey, run, run.labels.samples[sample], None))
    return (
        f"The cloud answers rightly {percent(run.accuracy.clean)} of the time. From the same {run.cost.sent_values} "
        f"numbers, the attacker reads the digit {percent(run.private.clean)} of the time, and redraws the handwriting."
    )


def _random(runs: Sequence[Report]) -> str:
    run = runs[_pick("Amount of noise", ["A little", "More", "A lot"])]
    plot(lesson_charts.noise_against_accuracy([runs], run), "lesson chart")
    return (
        f"At 1/SNR {run.noise.inverse_snr:.3g} the cloud is right {percent(run.accuracy.defended)} of the time, down "
        f"from {percent(run.accuracy.clean)}. The attacker reads the digit {percent(run.private.best)} of the time."
    )


def _learned(runs: Sequence[Report]) -> str:
    random, learned = runs[: len(lesson_runs.RANDOM)], runs[len(lesson_runs.RANDOM) :]
    run = learned[_pick("λ, the weight of privacy", [f"λ = {run.knob:g}" for run in learned], -1)]
    plot(lesson_charts.noise_against_accuracy([random, learned], run), "lesson chart")
    like = min(random, key=lambda other: abs((other.noise.inverse_snr or 0) - (run.noise.inverse_snr or 0)))
    return (
        f"Learned noise of 1/SNR {run.noise.inverse_snr:.3g} keeps {percent(run.accuracy.defended)} accuracy. Random "
        f"noise of 1/SNR {like.noise.inverse_snr:.3g} keeps {percent(like.accuracy.defended)}."
    )


def _depth(runs: Sequence[Report]) -> str:
    run = runs[_pick("Cut after this layer, from first to last", [run.cut for run in runs])]
    found = backend.store().artefacts(run.id, "sample")
    rows: list[markup.Row] = [
        (title, "", [markup.stored(picture, title) for picture in found[key]])
        for key, title in (("input", "Input"), ("from_clean", "Reconstruction"))
    ]
    st.html(f'<div class="shredder-strip">{markup.grid([[]] * len(found["input"]), rows)}</div>')
    cut = lesson_runs.SCENARIO.cut(run.cut)
    share = cut.edge_operations / (cut.edge_operations + cut.cloud_operations)
    return (
        f"After {run.cut} the edge has done {share:.1%} of the work "
        f"and sends {cut.size:,} numbers. Reconstructions reach SSIM {run.reconstruction.ssim:.2f}, and the "
        f"attacker reads the digit {percent(run.private.best)} of the time."
    )


def _retraining(runs: Sequence[Report]) -> str:
    (run,) = runs
    name = ATTACKERS[_pick("Attacker", [name.capitalize() for name in ATTACKERS])]
    plot(lesson_charts.one_attacker(run, name), "lesson chart")
    right = f"The {name} attacker reads the digit {percent(getattr(run.private, name))} of the time."
    if name == "frozen":
        return f"{right} That looks like progress. Now let it retrain."
    return f"{right} Only {percent(run.noise.fresh_share, 0)} of the noise is fresh; the rest can be subtracted."


def _help(runs: Sequence[Report]) -> str:
    run = runs[_pick("Defence", ["Learned noise", "A lot of random noise", "Bottleneck"])]
    st.html(query_trace.strip(trace_queries(run, range(len(run.labels.samples))), run))
    bits = run.mutual_information.upper_bound_bits
    return (
        f"Over the whole test set, the cloud is right {percent(run.accuracy.defended)} of the time and the best "
        f"attacker {percent(run.private.best)}."
        + (f" An average query carries at most {bits:.1f} bits." if bits else "")
    )


def _floor(runs: Sequence[Report]) -> str:
    run = runs[_pick("What the bottleneck lets through", ["Plenty", "Just the answer", "Nothing"], 1)]
    plot(lesson_charts.answer_and_guess(run), "lesson chart")
    return (
        f"With at most {run.mutual_information.upper_bound_bits:.1f} bits a query, the cloud is right "
        f"{percent(run.accuracy.defended)} of the time and the attacker {percent(run.private.best)}. The answer "
        f"alone gives {percent(run.private.floor)}."
    )


STEPS = (
    Step(
        "Activations leak",
        "Your phone should find out whether a handwritten digit is above 5, without telling anyone which digit it is. "
        "It runs the first layers of a neural network, the **edge**, and sends their output to a server, the "
        "**cloud**, which runs the rest. That output is a list of numbers: the **activation**.\n\n"
        "The answer that you want (above 5 or not) is the **public label**, and the digit itself is the **private "
        "label**. An **attacker** is a second network, trained by the cloud to guess the private label or to redraw "
        "the picture. **SSIM** says how alike two pictures are: 1 is identical.",
        [lesson_runs.PLAIN],
        _leak,
    ),
    Step(
        "Random noise costs accuracy",
        "The obvious defence is to add random numbers, **noise**, to the activation before it is sent. **1/SNR** is "
        "the noise's power over the activation's: at 1 they are equally loud, and at 10 the noise is ten times as "
        "loud.\n\nRandom noise hits the useful and the private alike. Turn it up, and watch the **accuracy**: how "
        "often the cloud's answer is right. A coin would get 50%.",
        lesson_runs.RANDOM,
        _random,
    ),
    Step(
        "Learned noise does not",
        "Shredder leaves the network as it is and **learns** the noise instead, by the same gradient descent that "
        "trains networks. It finds noise that is loud in directions which the cloud's answer ignores.\n\n"
        "**λ** (lambda) says how much the learning cares for privacy rather than accuracy. Change it: the noise can "
        "be as loud as before, and accuracy hardly moves.",
        [*lesson_runs.RANDOM, *lesson_runs.LEARNED],
        _learned,
    ),
    Step(
        "Deeper cuts leak less",
        "The **cut** is the place where the edge ends and the cloud begins. Each layer discards some detail that the "
        "answer does not need, so a deeper cut leaks less of the picture, with no noise at all. The price is that "
        "the device does more of the work.\n\nMove the cut, and compare the **reconstructions**, the attacker's "
        "redrawings, with the inputs. Does the digit itself ever disappear?",
        lesson_runs.CUTS,
        _depth,
    ),
    Step(
        "An attacker who retrains wins",
        "Back to the loudest learned noise. The Shredder papers test it against a **frozen** attacker, who learned on "
        "activations without noise and never adapts. A real cloud would be **retrained** on the noisy ones. An "
        "**informed** one also has a copy of the app, and so of all that was learned.\n\nThe weakness is that "
        "learned noise is nearly the same each time. Only its **fresh** part, drawn anew for each **query** "
        "(one input sent), is a secret.",
        lesson_runs.LEARNED[-1:],
        _retraining,
    ),
    Step(
        "What helps",
        "Noise helps when all of it is fresh, and when little is sent. A **bottleneck** does both: a small extra "
        "network on the edge squeezes the activation into one number, and adds fresh noise to that.\n\nSuch a "
        "message can hold only so many **bits** (one bit is one yes or no), which limits every attacker, even those "
        "not yet invented. The ten digits below have just been sent, with new noise. "
        "Orange marks a leak or a wrong answer.",
        [lesson_runs.LEARNED[-1], lesson_runs.RANDOM[-1], lesson_runs.BOTTLENECKS[1]],
        _help,
    ),
    Step(
        "What can never be hidden",
        "Whoever learns that the digit is above 5 has ruled out six digits of the ten. The **floor** is how often the "
        "private label can be guessed from the answer alone. To push an attacker below it, you must spoil the answer."
        "\n\nWiden the bottleneck, then close it altogether, and see. One catch remains. A "
        "bottleneck that reaches the floor has worked out the answer on the device, and then the cloud adds nothing.",
        lesson_runs.BOTTLENECKS,
        _floor,
    ),
)
