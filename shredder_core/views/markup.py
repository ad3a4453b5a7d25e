"""Small pieces of HTML: banners, tables and grids. All text that goes in is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape
from statistics import fmean
from typing import NamedTuple

import numpy as np

from shredder_core.spec.extra_attacks import Likelihood
from shredder_core.spec.recipe import Preview
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Sample, Scenario
from shredder_core.system.pictures import data_uri, diverging_colours
from shredder_core.views.wording import MISSING

# Words need wider columns than pictures do, so fewer samples fit.
_MAX_TEXT_COLUMNS = 5
_HEADING_WIDTH_PX = 170
_PICTURE_WIDTH_PX = 120
_TEXT_WIDTH_PX = 260
# An activation's colours saturate at this percentile of its magnitudes, so that a few outliers do not wash it out.
_COLOUR_PERCENTILE = 99


class GridRow(NamedTuple):
    """One row of a `grid`."""

    title: str
    note: str
    """Small print under the title."""
    cells: Sequence[str]
    """The HTML of each `<td>`, which is not escaped again."""


Row = tuple[str, str, Sequence[str]]


def banner(text: str, *, quiet: bool = False) -> str:
    """Return a highlighted sentence, such as a verdict. A `quiet` one is grey."""
    classes = "shredder-verdict quiet" if quiet else "shredder-verdict"
    return f'<div class="{classes}" role="status">{escape(text)}</div>'


def fact_table(columns: Mapping[str, Mapping[str, str]]) -> str:
    """Tabulate named facts. Several columns get their headings, and the rows in which they differ are marked."""
    rows = []
    if len(columns) > 1:
        headings = "".join(f'<th scope="col">{escape(title)}</th>' for title in columns)
        rows.append(f"<tr><td></td>{headings}</tr>")
    for name in dict.fromkeys(name for facts in columns.values() for name in facts):
        values = [facts.get(name, MISSING) for facts in columns.values()]
        cells = "".join(f"<td>{escape(value)}</td>" for value in values)
        mark = ' class="differs"' if len(set(values)) > 1 else ""
        rows.append(f'<tr{mark}><th scope="row">{escape(name)}</th>{cells}</tr>')
    return f'<table class="shredder-facts">{"".join(rows)}</table>'


def wide_table(rows: Sequence[Mapping[str, object]]) -> str:
    """Tabulate rows under headings that wrap, so that many columns fit on a laptop."""
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in rows[0])
    body = "".join("<tr>" + "".join(f"<td>{escape(str(cell))}</td>" for cell in row.values()) + "</tr>" for row in rows)
    return f'<div class="shredder-scroll"><table class="shredder-facts wide"><tr>{head}</tr>{body}</table></div>'


def grid(captions: Sequence[Sequence[str]], rows: Sequence[Row], corner: Sequence[str] = ()) -> str:
    """Lay out rows of cells under captions. In a caption and in the `corner`, each line after the first is small."""

    def heading(lines: Sequence[str]) -> str:
        return "".join(f"<small>{escape(line)}</small>" if index else escape(line) for index, line in enumerate(lines))

    head = "".join(f'<th scope="col">{heading(caption)}</th>' for caption in captions)
    body = "".join(
        f'<tr><th scope="row">{heading([title, note])}</th>{"".join(cells)}</tr>' for title, note, cells in rows
    )
    table = f'<tr><th class="corner">{heading(corner)}</th>{head}</tr>{body}'
    return f'<div class="shredder-scroll"><table class="shredder-grid">{table}</table></div>'


def picture(uri: str, description: str) -> str:
    """Return a table cell that holds a picture."""
    return f'<td><img src="{escape(uri)}" alt="{escape(description)}"></td>'


def words(text: str) -> str:
    """Return a table cell that holds a text. A star before a word makes it bold."""
    marked = (f"<b>{escape(word[1:])}</b>" if word.startswith("*") else escape(word) for word in text.split())
    return f'<td class="words">{" ".join(marked)}</td>'


def sample_inputs(scenario: Scenario) -> str:
    """Show a scenario's sample inputs under their labels."""
    samples = scenario.samples[_columns_that_fit(scenario.kind)]
    captions = [scenario.caption(sample) for sample in samples]
    corner = _label_names(scenario.public.name, scenario.private.name if scenario.private else None)
    return grid(captions, [GridRow("Input", "", [_sample_cell(sample) for sample in samples])], corner)


def preview_grid(preview: Preview) -> str:
    """Show the sample inputs of a scenario that is about to be added, and its network's answers if it has any."""
    columns = _columns_that_fit(preview.kind)
    rows = [GridRow("Input", "as the network gets it", [_sample_cell(sample) for sample in preview.samples[columns]])]
    if preview.answers:
        rows.append(GridRow("The network says", "", [words(answer) for answer in preview.answers[columns]]))
    return grid(preview.captions[columns], rows, _label_names(preview.public or "", preview.private))


def sample_stages(report: Report, samples: Mapping[str, np.ndarray]) -> str:
    """Show the same inputs at each stage, from the device to what the attacker recovers."""
    reconstruction = report.reconstruction
    recovered = "Redrawn" if report.labels.kind == "picture" else "Words"
    rows = []
    for key, title, note in (
        ("input", "Input", ""),
        ("clean", "Clean activation", ""),
        ("noise", "Noise", ""),
        ("sent", "Sent activation", ""),
        ("from_clean", f"{recovered} from clean", _score_note(reconstruction.clean_ssim, reconstruction.clean_words)),
        ("from_sent", f"{recovered} from sent", _defended_score_note(report)),
    ):
        if key not in samples:
            continue
        values = samples[key][_columns_that_fit(report.labels.kind)]
        # Pictures and texts are stored as bytes. Anything else is an activation, which needs a colour scale.
        if values.dtype != np.uint8:
            limit = float(np.nanpercentile(np.abs(values), _COLOUR_PERCENTILE))
            values = diverging_colours(values, limit)
            note = f"colours span ±{limit:.3g}"
        rows.append(_stored_row(title, note, values))
    return _grid_under_labels(report, rows)


def attack_examples(report: Report, samples: Mapping[str, np.ndarray], guesses: Mapping[str, np.ndarray]) -> str:
    """Show a plug-in attack's guesses at the run's sample inputs, without the defence and with it."""
    columns = _columns_that_fit(report.labels.kind)
    rows = [
        _stored_row(title, "", arrays[key][columns])
        for title, arrays, key in (
            ("Input", samples, "input"),
            ("Guess from clean", guesses, "from_clean"),
            ("Guess from sent", guesses, "from_sent"),
        )
        if key in arrays
    ]
    return _grid_under_labels(report, rows)


def depth_strip(reports: Sequence[Report], samples: Sequence[Mapping[str, np.ndarray]]) -> str:
    """Show two inputs, and what is recovered of them at each report's cut. Empty if a run has no reconstructions."""
    if not all("from_sent" in arrays for arrays in samples):
        return ""
    inputs = samples[0]["input"]
    rows = []
    for index in (0, len(inputs) // 2):
        for key, title in (("from_clean", "No defence"), ("from_sent", "Defended")):
            reconstructions = [stored(arrays[key][index], title) for arrays in samples]
            rows.append(GridRow(title, "", [stored(inputs[index], "Input"), *reconstructions]))
    captions = [["Input"], *([report.cut, _defended_score_note(report)] for report in reports)]
    column_width = _PICTURE_WIDTH_PX if reports[0].labels.kind == "picture" else _TEXT_WIDTH_PX
    return f'<div style="max-width: {_HEADING_WIDTH_PX + len(captions) * column_width}px">{grid(captions, rows)}</div>'


def recoveries(reports: Sequence[Report], samples: Sequence[Mapping[str, np.ndarray]]) -> str:
    """Show the same inputs as they are recovered under each report's defence. Empty if a run has no reconstructions."""
    if not all("from_sent" in arrays for arrays in samples):
        return ""
    columns = _columns_that_fit(reports[0].labels.kind)
    rows = [_stored_row("Input", "", samples[0]["input"][columns])]
    for report, arrays in zip(reports, samples, strict=True):
        rows.append(_stored_row(report.method_info.title, _defended_score_note(report), arrays["from_sent"][columns]))
    return _grid_under_labels(reports[0], rows)


def likelihood_grid(result: Likelihood, captions: Sequence[Sequence[str]]) -> str:
    """Show what likelihood maximisation recovered. `captions` has the labels of all of the run's samples."""
    samples = result.samples
    clean_note = _score_note(fmean(sample.clean_ssim for sample in samples))
    sent_note = _score_note(fmean(sample.ssim for sample in samples))
    rows = [
        GridRow("Input", "", [picture(sample.input, "Input") for sample in samples]),
        GridRow("From clean", clean_note, [picture(sample.from_clean, "From clean") for sample in samples]),
        GridRow("From sent", sent_note, [picture(sample.from_sent, "From sent") for sample in samples]),
    ]
    return grid([captions[sample.sample] for sample in samples], rows)


def maps(pictures: Mapping[str, np.ndarray]) -> str:
    """Show a defence's pictures of itself side by side. Each is [height, width], with values from 0 to 1."""
    head = "".join(f'<th scope="col">{escape(name.capitalize())}</th>' for name in pictures)
    cells = "".join(picture(data_uri(values[None]), name) for name, values in pictures.items())
    return f'<table class="shredder-grid"><tr>{head}</tr><tr>{cells}</tr></table>'


def _columns_that_fit(kind: str) -> slice:
    return slice(None if kind == "picture" else _MAX_TEXT_COLUMNS)


def _grid_under_labels(report: Report, rows: Sequence[GridRow]) -> str:
    """Lay out rows of a run's samples, under each sample's true labels."""
    labels = report.labels
    return grid(labels.samples[_columns_that_fit(labels.kind)], rows, _label_names(labels.public, labels.private))


def _label_names(public: str, private: str | None) -> list[str]:
    names = [f"Public: {public}"]
    if private:
        names.append(f"Private: {private}")
    return names


def _sample_cell(sample: Sample) -> str:
    return picture(sample.picture, "A sample input") if sample.picture else words(sample.text or "")


def _stored_row(title: str, note: str, values: np.ndarray) -> GridRow:
    return GridRow(title, note, [stored(value, title) for value in values])


def stored(value: np.ndarray, description: str) -> str:
    """Return a cell for one sample as a run stores it: a text as a row of bytes, or else a picture."""
    if value.ndim == 1:
        return words(value.tobytes().decode(errors="ignore"))
    return picture(data_uri(value), description)


def _defended_score_note(report: Report) -> str:
    return _score_note(report.reconstruction.ssim, report.reconstruction.words)


def _score_note(ssim: float | None, word_share: float | None = None) -> str:
    if ssim is not None:
        return f"SSIM {ssim:.2f}"
    if word_share is not None:
        return f"{word_share:.0%} recovered"
    return ""
