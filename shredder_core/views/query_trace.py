"""A query's way from the device to the cloud and the attacker, as HTML. All text that goes in is escaped here."""

from collections.abc import Sequence
from html import escape

from shredder_core.spec.input_format import has_articles
from shredder_core.spec.query_trace import Display, Prediction, QueryOutcome, QueryTrace
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario
from shredder_core.spec.task import CLASSES, Task
from shredder_core.views import marked_text
from shredder_core.views.marked_text import SHOWN_SAMPLES
from shredder_core.views.markup import GridRow, grid

TrueLabels = Sequence[str]
"""The names of an input's public class and then its private class, as far as they are known."""
# A trace holds only the first few values that are sent. With more than this many, there are taken to be others.
_MAX_COMPLETE_VALUES = 3


def upload_label(scenario: Scenario) -> str:
    """Say what picture a scenario's network can make sense of."""
    if scenario.has_mnist_digits:
        return "A photo of one handwritten digit"
    if has_articles(scenario):
        return "A photo of one garment, shoe or bag, upright on a plain background"
    return "A picture"


def trace_table(trace: QueryTrace, report: Report, truth: TrueLabels, defence: str | None) -> str:
    """Show one query's stages from left to right: undefended, and below that under the `defence`, if one is named."""
    headings = [["Input", "on the device"], ["Edge's output", "the activation"]]
    if defence:
        headings += [["Noise", "new for each query"], ["What is sent", "the cloud sees this"]]
    headings.append(["Cloud's answer", report.labels.public])
    if trace.clean.guess:
        headings.append(["Attacker's guess", report.labels.private or ""])
    if trace.clean.recovered:
        headings.append(["Attacker's reconstruction", ""])

    def cells(outcome: QueryOutcome, noise_cell: str) -> list[str]:
        row = [display_cell(trace.input, "Input"), display_cell(trace.activation, "Activation")]
        if defence:
            row += [noise_cell, display_cell(outcome.sent, "Sent", _first_values(outcome))]
        row.append(prediction_cell(outcome.answer, truth[:1], report.task_info))
        if outcome.guess:
            row.append(prediction_cell(outcome.guess, truth[1:], secret=True))
        if outcome.recovered:
            score = "" if outcome.ssim is None else f"SSIM {outcome.ssim:.2f}"
            row.append(display_cell(outcome.recovered, "Reconstruction", score, trace.input))
        # A phone wraps a row over several lines, so each cell carries its own heading.
        return [
            cell.replace("<td", f'<td data-heading="{escape(heading[0])}"', 1)
            for cell, heading in zip(row, headings, strict=False)
        ]

    rows = [GridRow("No defence", "", cells(trace.clean, _note_cell("none")))]
    if defence:
        noise_cell = (
            display_cell(trace.noise, "Noise") if trace.noise else _note_cell("This defence sends something else")
        )
        note = ", ".join(filter(None, [report.setting, f"cut at {report.cut}"]))
        rows.append(GridRow(defence, note, cells(trace.defended, noise_cell)))
    return f'<div class="shredder-trace">{grid(headings, rows)}</div>'


def trace_strip(traces: Sequence[QueryTrace], report: Report) -> str:
    """Show each of the run's samples in a column of its own, under the run's defence."""
    truths = report.labels.samples
    if report.labels.kind != "picture":
        traces, truths = traces[SHOWN_SAMPLES], truths[SHOWN_SAMPLES]
    answers = []
    guesses = []
    reconstructions = []
    for trace, truth in zip(traces, truths, strict=True):
        outcome = trace.defended
        answers.append(prediction_cell(outcome.answer, truth[:1], report.task_info))
        if outcome.guess:
            guesses.append(prediction_cell(outcome.guess, truth[1:], secret=True))
        if outcome.recovered:
            reconstructions.append(display_cell(outcome.recovered, "Reconstruction", original=trace.input))
    rows = [
        GridRow("Input", "", [display_cell(trace.input, "Input") for trace in traces]),
        GridRow("Cloud's answer", "", answers),
        GridRow("Attacker's guess", "", guesses),
        GridRow("Reconstruction", "", reconstructions),
    ]
    return f'<div class="shredder-strip">{grid([[]] * len(traces), rows)}</div>'


def display_cell(item: Display, description: str, note: str = "", original: Display | None = None) -> str:
    """Return a table cell that holds a picture or a text, with a note under it."""
    return (
        marked_text.display_cell(item, description, original).removesuffix("</td>")
        + f"<small>{escape(note)}</small></td>"
    )


def prediction_cell(prediction: Prediction, truth: TrueLabels, task: Task = CLASSES, *, secret: bool = False) -> str:
    """Return a table cell for a predicted class, marked against the first of `truth` if that is known.

    A right answer is coloured as good. For an attacker's guess at a `secret`, it is the wrong one that is good.
    """
    if prediction.picture:
        return display_cell(Display(picture=prediction.picture), "The cloud's mask", prediction.name)
    classes = "choice"
    notes = [] if prediction.probability is None else [f"{prediction.probability:.0%} sure"]
    if truth and not task.match:
        notes.append(f"truly {escape(truth[0])}")
    elif truth:
        is_right = prediction.name == truth[0]
        is_good = not is_right if secret else is_right
        classes += " good" if is_good else " bad"
        right_word = "leaked" if secret else task.match
        notes.insert(0, right_word if is_right else task.mismatch)
    small_print = "".join(f"<small>{note}</small>" for note in notes)
    return f'<td class="{classes}"><b>{escape(prediction.name)}</b>{small_print}</td>'


def _first_values(outcome: QueryOutcome) -> str:
    text = " ".join(f"{value:z.2f}" for value in outcome.first_values)
    return f"{text} …" if len(outcome.first_values) > _MAX_COMPLETE_VALUES else text


def _note_cell(text: str) -> str:
    return f'<td class="choice"><small>{escape(text)}</small></td>'
