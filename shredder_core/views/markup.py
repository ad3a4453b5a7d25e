"""Small pieces of HTML. All text that goes in is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape
from statistics import fmean

import numpy as np

from shredder_core.spec.extra_attacks import Likelihood
from shredder_core.spec.recipe import Preview
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Sample, Scenario
from shredder_core.system.pictures import data_uri, diverging_colours
from shredder_core.views.wording import MISSING

Row = tuple[str, str, Sequence[str]]
"""A title, a note under it, and the cells' HTML."""


def banner(text: str, *, quiet: bool = False) -> str:
    return f'<div class="shredder-verdict{" quiet" * quiet}" role="status">{escape(text)}</div>'


def fact_table(columns: Mapping[str, Mapping[str, str]]) -> str:
    """Named facts in one column or several, with the rows that differ marked."""
    names = dict.fromkeys(name for facts in columns.values() for name in facts)
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in columns)
    lines = [f"<tr><td></td>{head}</tr>"] if len(columns) > 1 else []
    for name in names:
        values = [facts.get(name, MISSING) for facts in columns.values()]
        cells = "".join(f"<td>{escape(value)}</td>" for value in values)
        mark = ' class="differs"' if len(set(values)) > 1 else ""
        lines.append(f'<tr{mark}><th scope="row">{escape(name)}</th>{cells}</tr>')
    return f'<table class="shredder-facts">{"".join(lines)}</table>'


def picture(uri: str, description: str) -> str:
    return f'<td><img src="{escape(uri)}" alt="{escape(description)}"></td>'


def grid(captions: Sequence[Sequence[str]], rows: Sequence[Row], corner: Sequence[str] = ()) -> str:
    """Samples in columns and stages in rows."""

    def heading(lines: Sequence[str]) -> str:
        return "".join(f"<small>{escape(line)}</small>" if index else escape(line) for index, line in enumerate(lines))

    head = "".join(f'<th scope="col">{heading(caption)}</th>' for caption in captions)
    body = "".join(
        f'<tr><th scope="row">{heading([title, note])}</th>{"".join(cells)}</tr>' for title, note, cells in rows
    )
    table = f'<tr><th class="corner">{heading(corner)}</th>{head}</tr>{body}'
    return f'<div class="shredder-scroll"><table class="shredder-grid">{table}</table></div>'


def words(text: str) -> str:
    """A star before a word makes it bold."""
    marked = (f"<b>{escape(word[1:])}</b>" if word.startswith("*") else escape(word) for word in text.split())
    return f'<td class="words">{" ".join(marked)}</td>'


def stored(value: np.ndarray, description: str) -> str:
    """A cell for one sample as a run keeps it: a picture, or text as a row of bytes."""
    return words(value.tobytes().decode(errors="ignore")) if value.ndim == 1 else picture(data_uri(value), description)


def _sample(sample: Sample) -> str:
    return picture(sample.picture, "A sample input") if sample.picture else words(sample.text or "")


def _fitting(kind: str) -> slice:
    """Words need wider columns than pictures do."""
    return slice(None if kind == "picture" else 5)


def sample_inputs(scenario: Scenario) -> str:
    samples = scenario.samples[_fitting(scenario.kind)]
    corner = _corner(scenario.public.name, scenario.private.name if scenario.private else None)
    return grid([scenario.caption(sample) for sample in samples], [("Input", "", list(map(_sample, samples)))], corner)


def preview_grid(preview: Preview) -> str:
    shown = _fitting(preview.kind)
    rows: list[Row] = [("Input", "as the network gets it", list(map(_sample, preview.samples[shown])))]
    rows += [("The network says", "", [words(answer) for answer in preview.answers[shown]])] if preview.answers else []
    return grid(preview.captions[shown], rows, _corner(preview.public or "", preview.private))


def sample_stages(report: Report, samples: Mapping[str, np.ndarray]) -> str:
    """The same inputs at each stage, from the device to what the attacker recovers."""
    reconstruction, shown = report.reconstruction, _fitting(report.labels.kind)
    verb = "Redrawn" if report.labels.kind == "picture" else "Words"
    rows: list[Row] = []
    for key, title, note in (
        ("input", "Input", ""),
        ("clean", "Clean activation", ""),
        ("noise", "Noise", ""),
        ("sent", "Sent activation", ""),
        ("from_clean", f"{verb} from clean", _grade(reconstruction.clean_ssim, reconstruction.clean_words)),
        ("from_sent", f"{verb} from sent", _grade(reconstruction.ssim, reconstruction.words)),
    ):
        if key not in samples:
            continue
        values = samples[key][shown]
        if values.dtype != np.uint8:
            reach = float(np.nanpercentile(np.abs(values), 99))
            values, note = diverging_colours(values, reach), f"colours span ±{reach:.3g}"
        rows.append((title, note, [stored(value, title) for value in values]))
    return grid(report.labels.samples[shown], rows, _corner(report.labels.public, report.labels.private))


def attack_examples(report: Report, samples: Mapping[str, np.ndarray], guesses: Mapping[str, np.ndarray]) -> str:
    """A plug-in attack's guesses at the run's sample inputs, without the defence and with it."""
    shown = _fitting(report.labels.kind)
    rows: list[Row] = [
        (title, "", [stored(value, title) for value in arrays[key][shown]])
        for title, arrays, key in (
            ("Input", samples, "input"),
            ("Guess from clean", guesses, "from_clean"),
            ("Guess from sent", guesses, "from_sent"),
        )
        if key in arrays
    ]
    return grid(report.labels.samples[shown], rows, _corner(report.labels.public, report.labels.private))


def depth_strip(reports: Sequence[Report], samples: Sequence[Mapping[str, np.ndarray]]) -> str:
    """Two inputs, and what is recovered of them at each cut with and without the defence."""
    if not all("from_sent" in found for found in samples):
        return ""
    rows: list[Row] = [
        (
            title,
            "",
            [stored(samples[0]["input"][index], "Input"), *(stored(found[key][index], title) for found in samples)],
        )
        for index in (0, len(samples[0]["input"]) // 2)
        for key, title in (("from_clean", "No defence"), ("from_sent", "Defended"))
    ]
    captions = [["Input"], *([r.cut, _grade(r.reconstruction.ssim, r.reconstruction.words)] for r in reports)]
    width = 170 + len(captions) * (120 if reports[0].labels.kind == "picture" else 260)
    return f'<div style="max-width: {width}px">{grid(captions, rows)}</div>'


def recoveries(reports: Sequence[Report], samples: Sequence[Mapping[str, np.ndarray]]) -> str:
    """The same inputs as they are recovered under each defence."""
    if not all("from_sent" in found for found in samples):
        return ""
    labels, shown = reports[0].labels, _fitting(reports[0].labels.kind)
    rows: list[Row] = [("Input", "", [stored(value, "Input") for value in samples[0]["input"][shown]])]
    for report, found in zip(reports, samples, strict=True):
        title, note = report.method_info.title, _grade(report.reconstruction.ssim, report.reconstruction.words)
        rows.append((title, note, [stored(value, title) for value in found["from_sent"][shown]]))
    return grid(labels.samples[shown], rows, _corner(labels.public, labels.private))


def likelihood_grid(result: Likelihood, captions: Sequence[Sequence[str]]) -> str:
    found = result.samples
    rows: list[Row] = [
        ("Input", "", [picture(sample.input, "Input") for sample in found]),
        (
            "From clean",
            _grade(fmean(s.clean_ssim for s in found), None),
            [picture(s.from_clean, "From clean") for s in found],
        ),
        ("From sent", _grade(fmean(s.ssim for s in found), None), [picture(s.from_sent, "From sent") for s in found]),
    ]
    return grid([captions[sample.sample] for sample in found], rows)


def maps(pictures: Mapping[str, np.ndarray]) -> str:
    cells = [picture(data_uri(values[None]), name) for name, values in pictures.items()]
    head = "".join(f'<th scope="col">{escape(name.capitalize())}</th>' for name in pictures)
    return f'<table class="shredder-grid"><tr>{head}</tr><tr>{"".join(cells)}</tr></table>'


def wide_table(rows: Sequence[Mapping[str, object]]) -> str:
    """A table whose headings wrap, so that many columns fit a laptop."""
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in rows[0])
    body = "".join("<tr>" + "".join(f"<td>{escape(str(cell))}</td>" for cell in row.values()) + "</tr>" for row in rows)
    return f'<div class="shredder-scroll"><table class="shredder-facts wide"><tr>{head}</tr>{body}</table></div>'


def _grade(ssim: float | None, share: float | None) -> str:
    return f"SSIM {ssim:.2f}" if ssim is not None else "" if share is None else f"{share:.0%} recovered"


def _corner(public: str, private: str | None) -> list[str]:
    return [f"Public: {public}", *([f"Private: {private}"] if private else [])]
