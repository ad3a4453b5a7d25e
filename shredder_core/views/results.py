"""The panels that show one run. Each says what will appear there until its figures are in."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import streamlit as st

from shredder_core.errors import ShredderError
from shredder_core.spec.catalogue import METHODS
from shredder_core.spec.report import Report
from shredder_core.views import backend, charts, markup
from shredder_core.views.frame import REFRESH_SECONDS, action, download, plot
from shredder_core.views.wording import MISSING, facts, job_state, literal, percent, points, rounded


def status(report: Report, retry: Callable[[], None] | None) -> None:
    """The verdict, or how far the run has come, or why it stopped."""
    if report.status == "finished":
        st.html(markup.banner(report.verdict or ""))
        for warning in report.warnings:
            st.warning(literal(warning), icon=":material/warning:")
    elif report.active:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            with st.container():
                progress(report.id)
            st.button("Cancel", icon=":material/stop:", on_click=action(backend.store().queue.cancel), args=[report.id])
    else:
        with st.container(horizontal=True, vertical_alignment="center"):
            opening = "This run failed." if report.status == "failed" else f"This run was {report.status}."
            (st.error if report.status == "failed" else st.warning)(literal(f"{opening} {report.error or ''}"))
            if retry:
                st.button("Retry", icon=":material/replay:", on_click=action(retry))


@st.fragment(run_every=REFRESH_SECONDS)
def progress(name: str, prefix: str = "") -> None:
    if job := backend.store().queue.find(name):
        st.progress(min(1.0, job.progress), literal(prefix + job_state(job.stage, job.position)))


def headline(report: Report) -> None:
    accuracy, information, private, redrawn = (
        report.accuracy,
        report.mutual_information,
        report.private,
        report.reconstruction,
    )
    cells = [
        (
            "Accuracy",
            percent(accuracy.defended),
            accuracy.loss is not None and f"{points(accuracy.loss)} ± {points(accuracy.loss_ci95)} points lost",
            "How often the cloud's answer to the public question is right, with the defence on.",
        ),
        (
            "MI loss",
            "withheld" if information.withheld else percent(information.loss),
            information.rescaled_loss is not None and f"{percent(information.rescaled_loss, 0)} once rescaled",
            "The fall in the papers' estimate of mutual information. Mere rescaling moves it too, so the second "
            "figure takes that out.",
        ),
        (
            "Best attacker",
            percent(private.best),
            f"floor {percent(private.floor, 0)}, undefended {percent(private.clean, 0)}"
            if private.best is not None
            else report.status == "finished" and "no private label",
            "How often the best attacker guesses the private label. The floor is what the answer itself gives away.",
        ),
        (
            "Reconstruction SSIM",
            rounded(redrawn.ssim, 2),
            redrawn.ssim is not None and f"floor {redrawn.floor_ssim:.2f}, undefended {redrawn.clean_ssim:.2f}",
            "How like the input an attacker's redrawing is: 1 is identical. The floor is the class's mean picture.",
        )
        if report.labels.kind != "text"
        else (
            "Words recovered",
            percent(redrawn.words),
            redrawn.words is not None and f"floor {redrawn.floor_words:.0%}, undefended {redrawn.clean_words:.0%}",
            "The share of a text's words that an attacker names. The floor names the class's commonest words.",
        ),
        (
            "1/SNR",
            MISSING if report.noise.inverse_snr is None else f"{report.noise.inverse_snr:.3g}",
            report.noise.fresh_share is not None and f"{percent(report.noise.fresh_share)} of it is fresh",
            "The noise's power over the activation's. Only the fresh share is new on each query; an attacker "
            "can subtract the rest.",
        )
        if information.bound is None
        else (
            "Upper bound",
            f"{information.bound.bits:,.{2 if information.bound.bits < 100 else 0}f} bits",
            private.ceiling is not None and f"no attacker above {percent(private.ceiling, 0)}",
            "The most that one query tells of the input, on average over data like this, whoever attacks it. For "
            f"any data it is at most {information.bound.guarantee:,.2f} bits.",
        ),
    ]
    for column, (title, value, note, meaning) in zip(st.columns(len(cells)), cells, strict=True):
        with column.container(gap=None):
            st.metric(title, value, help=meaning)
            st.caption(note or "&nbsp;")


def learning(report: Report | None, plain: Report | None) -> None:
    """Refreshes itself while either run is under way."""
    if report is None:
        return placeholder("The noise's growth appears here, live, once you press Run.")
    live = any(run and run.active for run in (report, plain))

    @st.fragment(run_every=REFRESH_SECONDS if live else None)
    def chart() -> None:
        now, beside = (run and (backend.store().find(run.id) if live else run) for run in (report, plain))
        plot(charts.training(now or report, beside), "training")

    chart()
    if report.history and report.history[0].inverse_snr is None:
        st.caption(
            "On the hold-out split. This defence changes what is sent, so it has no 1/SNR and no frozen attacker."
        )
    elif not METHODS[report.method].plain and len(report.history) == 1:
        st.caption("This method learns nothing, so it has one point, measured on the hold-out split.")
    else:
        st.caption(
            "On the hold-out split: good noise grows while public accuracy holds and the frozen attacker's falls."
        )


def attackers(report: Report | None, *, has_private: bool) -> None:
    st.subheader("Private-label misclassification", anchor=False)
    if not has_private:
        return placeholder("This scenario has no private label, so there is nothing to guess.")
    if report is None or report.private.best is None:
        return placeholder("Once the noise is learned, attackers try to guess the private label.")
    plot(charts.attackers(report), "attackers")
    st.caption(
        "Longer is more private. **Frozen** learned on clean activations (the papers' measure), **retrained** on "
        "what is sent, and **informed** also undoes what the defence stores."
    )


def noise(report: Report | None) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("The noise and its Laplace fit", anchor=False)
        histograms: Sequence = report.noise.histograms if report else ()
        names = [histogram.name.removesuffix(" noise") for histogram in histograms]
        chosen = (
            st.segmented_control("Tensor", names, default=names[0], label_visibility="collapsed") if names[1:] else None
        )
    if report is None or not histograms:
        done = report is not None and report.status == "finished"
        return placeholder(
            "This method has no noise tensor to show." if done else "The learned noise's histogram appears here."
        )
    plot(charts.noise_histogram(report, names.index(chosen) if chosen else 0), "histogram")
    if report.noise.members:
        st.caption("One learned tensor. Only its fit and the order of its elements are kept; each query samples anew.")
    else:
        st.caption("One draw of the noise. Each query gets a new one.")


def samples(report: Report) -> None:
    st.subheader("What is sent, and what an attacker recovers", anchor=False)
    try:
        st.html(_sample_stages(report.id, report.created))
    except ShredderError as error:
        st.warning(literal(str(error)))
        return
    ending = (
        "Words in bold are really in the text."
        if report.labels.kind == "text"
        else "If the last row still resembles the first, the input leaks."
    )
    st.caption(f"Each column is one test input. Activations are blue below zero and red above. {ending}")


@lru_cache(maxsize=32)
def _sample_stages(run: str, created: str | None) -> str:
    return markup.sample_stages(backend.store().report(run), backend.store().artefacts(run, "sample"))


def details(report: Report) -> None:
    with st.expander(f"Every figure of run {report.id}"):
        st.html(markup.fact_table({"": facts(report)}))
        if report.budget:
            st.caption("The budget's tries, on the hold-out split")
            tries = {
                f"{METHODS[report.method].symbol} = {trial.value:g}": f"{points(trial.loss)} ± {points(trial.margin)} "
                f"points lost: {'fits' if trial.fits else 'does not fit'}"
                for trial in report.budget.trials
            }
            st.html(markup.fact_table({"": tries}))
        st.code(report.request.command, language="bash", wrap_lines=True)
        download("JSON", lambda: report.model_dump_json(indent=2), f"shredder-{report.id}.json")


def placeholder(text: str) -> None:
    with st.container(height=charts.HEIGHT, border=False, horizontal_alignment="center", vertical_alignment="center"):
        st.caption(text, text_alignment="center")
