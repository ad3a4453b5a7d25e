"""Inputs on their way through a run, as HTML. All text that goes in is escaped here."""

from collections.abc import Sequence
from html import escape

from shredder_core.spec.query_trace import Display, Prediction, QueryOutcome, QueryTrace
from shredder_core.spec.report import Report
from shredder_core.views import markup

Truth = Sequence[str]
"""An input's public class and its private one, as far as they are known."""


def table(journey: QueryTrace, report: Report, truth: Truth, defence: str | None) -> str:
    """The stages from left to right: undefended, and below it under the `defence`, if one is named."""
    labels = report.labels
    columns = [["Input", "on the device"], ["Edge's output", "the activation"]]
    columns += [["Noise", "new for each query"], ["What is sent", "the cloud sees this"]] if defence else []
    columns += [["Cloud's answer", labels.public]]
    columns += [["Attacker's guess", labels.private or ""]] if journey.clean.guess else []
    columns += [["Attacker's reconstruction", ""]] if journey.clean.recovered else []

    def cells(passage: QueryOutcome, noise: str) -> list[str]:
        values = " ".join(f"{value:z.2f}" for value in passage.first_values) + " …" * (len(passage.first_values) > 3)
        row = [shown(journey.input, "Input"), shown(journey.activation, "Activation")]
        row += [noise, shown(passage.sent, "Sent", values)] if defence else []
        row += [choice(passage.answer, truth[:1])]
        row += [choice(passage.guess, truth[1:], secret=True)] if passage.guess else []
        grade = "" if passage.ssim is None else f"SSIM {passage.ssim:.2f}"
        return row + ([shown(passage.recovered, "Reconstruction", grade)] if passage.recovered else [])

    rows: list[markup.Row] = [("No defence", "", cells(journey.clean, _plain("none")))]
    if defence:
        noise = shown(journey.noise, "Noise") if journey.noise else _plain("This defence sends something else")
        rows.append(
            (defence, ", ".join(filter(None, [report.setting, f"cut at {report.cut}"])), cells(journey.defended, noise))
        )
    return f'<div class="shredder-journey">{markup.grid(columns, rows)}</div>'


def strip(journeys: Sequence[QueryTrace], report: Report) -> str:
    """Every sample in a column of its own, under the run's defence."""
    pairs = list(zip((journey.defended for journey in journeys), report.labels.samples, strict=True))
    rows: list[markup.Row] = [
        ("Input", "", [shown(journey.input, "Input") for journey in journeys]),
        ("Cloud's answer", "", [choice(passage.answer, truth[:1]) for passage, truth in pairs]),
        ("Attacker's guess", "", [choice(p.guess, truth[1:], secret=True) for p, truth in pairs if p.guess]),
        ("Reconstruction", "", [shown(p.recovered, "Reconstruction") for p, _ in pairs if p.recovered]),
    ]
    return f'<div class="shredder-strip">{markup.grid([[]] * len(pairs), rows)}</div>'


def shown(item: Display, description: str, note: str = "") -> str:
    cell = markup.picture(item.picture, description) if item.picture else markup.words(item.text or "")
    return cell.removesuffix("</td>") + f"<small>{escape(note)}</small></td>"


def choice(made: Prediction, truth: Truth, *, secret: bool = False) -> str:
    """A right answer is good news, and so is a wrong guess at the secret."""
    right = bool(truth) and made.name == truth[0]
    tone = "" if not truth else " good" if right != secret else " bad"
    verdict = "" if not truth else ("leaked" if secret else "right") if right else "wrong"
    notes = "".join(f"<small>{note}</small>" for note in (verdict, f"{made.probability:.0%} sure") if note)
    return f'<td class="choice{tone}"><b>{escape(made.name)}</b>{notes}</td>'


def _plain(text: str) -> str:
    return f'<td class="choice"><small>{escape(text)}</small></td>'
