"""Small pieces of HTML. All text that goes in is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from shredder_core.pictures import data_uri, diverging
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Scenario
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


def sample_inputs(scenario: Scenario) -> str:
    cells = [picture(sample.picture, "A sample input") for sample in scenario.samples if sample.picture]
    corner = _corner(scenario.public.name, scenario.private.name if scenario.private else None)
    return grid([scenario.caption(sample) for sample in scenario.samples], [("Input", "", cells)], corner)


def sample_stages(report: Report, samples: Mapping[str, np.ndarray]) -> str:
    """The same inputs at each stage, from the device to the attacker's redrawing."""
    redrawn = report.reconstruction
    rows: list[Row] = []
    for key, title, ssim in (
        ("input", "Input", None),
        ("clean", "Clean activation", None),
        ("noise", "Noise", None),
        ("sent", "Sent activation", None),
        ("from_clean", "Redrawn from clean", redrawn.clean_ssim),
        ("from_sent", "Redrawn from sent", redrawn.ssim),
    ):
        if key not in samples:
            continue
        values, note = samples[key], "" if ssim is None else f"SSIM {ssim:.2f}"
        if values.dtype != np.uint8:
            reach = float(np.nanpercentile(np.abs(values), 99))
            values, note = diverging(values, reach), f"colours span ±{reach:.3g}"
        rows.append((title, note, [picture(data_uri(value), title) for value in values]))
    return grid(report.labels.samples, rows, _corner(report.labels.public, report.labels.private))


def _corner(public: str, private: str | None) -> list[str]:
    return [f"Public: {public}", *([f"Private: {private}"] if private else [])]
