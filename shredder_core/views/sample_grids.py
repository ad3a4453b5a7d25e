"""Sample inputs, and what attackers recover of them, as HTML grids."""

from collections.abc import Collection, Mapping, Sequence
from html import escape
from statistics import fmean

import numpy as np

from shredder_core.spec.attacks import AttackTarget
from shredder_core.spec.extra_attacks import Likelihood
from shredder_core.spec.input_kind import INPUT_KINDS
from shredder_core.spec.query_trace import Display
from shredder_core.spec.recipe import Preview
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Sample, Scenario
from shredder_core.system.pictures import data_uri, diverging_colours
from shredder_core.views.marked_text import SHOWN_SAMPLES, display_cell, text_cell
from shredder_core.views.markup import GridRow, grid, picture_cell
from shredder_core.views.wording import percent

_HEADING_WIDTH_PX = 170
_PICTURE_WIDTH_PX = 120
_TEXT_WIDTH_PX = 260
# An activation's colours saturate at this percentile of its magnitudes, so that a few outliers do not wash it out.
_COLOUR_PERCENTILE = 99


def sample_inputs(scenario: Scenario) -> str:
    """Show a scenario's sample inputs under their labels."""
    samples = scenario.samples[_columns_that_fit(scenario.kind)]
    captions = [scenario.caption(sample) for sample in samples]
    corner = _label_names(scenario.public.name, scenario.private.name if scenario.private else None)
    rows = [GridRow("Input", "", [_sample_cell(sample) for sample in samples]), *_true_masks(samples)]
    return grid(captions, rows, corner)


def preview_grid(preview: Preview) -> str:
    """Show the sample inputs of a scenario that is about to be added, and its network's answers if it has any."""
    columns = _columns_that_fit(preview.kind)
    rows = [GridRow("Input", "as the network gets it", [_sample_cell(sample) for sample in preview.samples[columns]])]
    rows += _true_masks(preview.samples[columns])
    if preview.answers:
        rows.append(GridRow("The network says", "", [text_cell(answer) for answer in preview.answers[columns]]))
    return grid(
        preview.captions[columns], rows, _label_names(preview.public or "", preview.private, *preview.other_private)
    )


def sample_stages(report: Report, samples: Mapping[str, np.ndarray], stages: Collection[str] | None = None) -> str:
    """Show the same inputs at each stage, from the device to what the attacker recovers, or only at some `stages`."""
    main = report.reconstruction.main
    recovered = report.measure.recovered
    rows = []
    for key, title, note in (
        ("input", "Input", ""),
        ("clean", "Clean activation", ""),
        ("noise", "Noise", ""),
        ("sent", "Sent activation", ""),
        ("truth", "True mask", ""),
        ("clean_answer", "Answer from clean", _score_note(report, report.accuracy.clean)),
        ("answer", "Answer from sent", _score_note(report, report.accuracy.defended)),
        ("from_clean", f"{recovered} from clean", main.measure.brief(main.clean or 0) if main else ""),
        ("from_sent", f"{recovered} from sent", _defended_score_note(report)),
    ):
        if key not in samples or (stages and key not in stages):
            continue
        values = samples[key][_columns_that_fit(report.labels.kind)]
        # Pictures and texts are stored as bytes. Anything else is an activation, which needs a colour scale.
        if values.dtype != np.uint8:
            values, limit = activation_colours(values)
            note = f"colours span ±{limit:.3g}"
        inputs = samples["input"][_columns_that_fit(report.labels.kind)] if key.startswith("from_") else None
        rows.append(_stored_row(title, note, values, inputs))
    return _grid_under_labels(report, rows)


def activation_colours(tiles: np.ndarray) -> tuple[np.ndarray, float]:
    """Colour [n, height, width] activations on one scale. Returns the pictures, and where that scale ends."""
    limit = float(np.nanpercentile(np.abs(tiles), _COLOUR_PERCENTILE))
    return diverging_colours(tiles, limit), limit


def attack_examples(
    report: Report, samples: Mapping[str, np.ndarray], guesses: Mapping[str, np.ndarray], target: AttackTarget
) -> str:
    """Show a plug-in attack's guesses at the run's sample inputs, without the defence and with it."""
    columns = _columns_that_fit(report.labels.kind)
    inputs = samples["input"][columns] if target == "input" and "input" in samples else None
    rows = [
        _stored_row(title, "", arrays[key][columns], None if key == "input" else inputs)
        for title, arrays, key in (
            ("Input", samples, "input"),
            ("Guess from clean", guesses, "from_clean"),
            ("Guess from sent", guesses, "from_sent"),
        )
        if key in arrays
    ]
    return _grid_under_labels(report, rows)


def reconstructions_by_cut(reports: Sequence[Report], samples: Sequence[Mapping[str, np.ndarray]]) -> str:
    """Show two inputs, and what is recovered of them at each report's cut. Empty if a run has no reconstructions."""
    if not all("from_sent" in arrays for arrays in samples):
        return ""
    inputs = samples[0]["input"]
    rows = []
    for index in (0, len(inputs) // 2):
        for key, title in (("from_clean", "No defence"), ("from_sent", "Defended")):
            reconstructions = [stored_sample_cell(arrays[key][index], title, inputs[index]) for arrays in samples]
            rows.append(GridRow(title, "", [stored_sample_cell(inputs[index], "Input"), *reconstructions]))
    captions = [["Input"], *([report.cut, _defended_score_note(report)] for report in reports)]
    column_width = _PICTURE_WIDTH_PX if INPUT_KINDS[reports[0].labels.kind].is_drawn else _TEXT_WIDTH_PX
    return f'<div style="max-width: {_HEADING_WIDTH_PX + len(captions) * column_width}px">{grid(captions, rows)}</div>'


def reconstructions_by_defence(reports: Sequence[Report], samples: Sequence[Mapping[str, np.ndarray]]) -> str:
    """Show the same inputs as they are recovered under each report's defence. Empty if a run has no reconstructions."""
    if not all("from_sent" in arrays for arrays in samples):
        return ""
    columns = _columns_that_fit(reports[0].labels.kind)
    inputs = samples[0]["input"][columns]
    rows = [_stored_row("Input", "", inputs)]
    for report, arrays in zip(reports, samples, strict=True):
        note = _defended_score_note(report)
        rows.append(_stored_row(report.method_info.title, note, arrays["from_sent"][columns], inputs))
    return _grid_under_labels(reports[0], rows)


def likelihood_grid(result: Likelihood, captions: Sequence[Sequence[str]]) -> str:
    """Show what likelihood maximisation recovered. `captions` has the labels of all of the run's samples."""
    samples = result.samples
    clean_note = f"SSIM {fmean(sample.clean_ssim for sample in samples):.2f}"
    sent_note = f"SSIM {fmean(sample.ssim for sample in samples):.2f}"
    rows = [
        GridRow("Input", "", [picture_cell(sample.input, "Input") for sample in samples]),
        GridRow("From clean", clean_note, [picture_cell(sample.from_clean, "From clean") for sample in samples]),
        GridRow("From sent", sent_note, [picture_cell(sample.from_sent, "From sent") for sample in samples]),
    ]
    return grid([captions[sample.sample] for sample in samples], rows)


def defence_maps_grid(pictures: Mapping[str, np.ndarray]) -> str:
    """Show a defence's pictures of itself side by side. Each is [height, width], with values from 0 to 1."""
    head = "".join(f'<th scope="col">{escape(name.capitalize())}</th>' for name in pictures)
    cells = "".join(picture_cell(data_uri(values[None]), name) for name, values in pictures.items())
    return f'<table class="shredder-grid"><tr>{head}</tr><tr>{cells}</tr></table>'


def _columns_that_fit(kind: str) -> slice:
    return slice(None) if kind == "picture" else SHOWN_SAMPLES


def _grid_under_labels(report: Report, rows: Sequence[GridRow]) -> str:
    """Lay out rows of a run's samples, under each sample's true labels."""
    labels = report.labels
    return grid(labels.samples[_columns_that_fit(labels.kind)], rows, _label_names(labels.public, labels.private))


def _label_names(public: str, *private: str | None) -> list[str]:
    return [f"Public: {public}", *(f"Private: {name}" for name in private if name)]


def _sample_cell(sample: Sample) -> str:
    return picture_cell(sample.picture, "A sample input") if sample.picture else text_cell(sample.text or "")


def _true_masks(samples: Sequence[Sample]) -> list[GridRow]:
    cells = [picture_cell(sample.mask, "Its true mask") for sample in samples if sample.mask]
    return [GridRow("True mask", "", cells)] if cells else []


def _score_note(report: Report, score: float | None) -> str:
    return f"{report.task_info.title} {percent(score)}"


def _stored_row(title: str, note: str, values: np.ndarray, inputs: np.ndarray | None = None) -> GridRow:
    cells = [stored_sample_cell(value, title, None if inputs is None else inputs[i]) for i, value in enumerate(values)]
    return GridRow(title, note, cells)


def stored_sample_cell(value: np.ndarray, description: str, original: np.ndarray | None = None) -> str:
    """Return a cell for one sample as a run stores it: a picture, or else a row of bytes that describes it.

    A reconstruction comes with its `original`, in which the recovered words of a text are marked.
    """
    if value.ndim > 1:
        return picture_cell(data_uri(value), description)
    return display_cell(Display.from_row(value), description, None if original is None else Display.from_row(original))


def _defended_score_note(report: Report) -> str:
    main = report.reconstruction.main
    return main.measure.brief(main.defended) if main else ""
