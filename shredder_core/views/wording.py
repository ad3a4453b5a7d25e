"""Numbers and states as short texts, which read the same in the terminal and on the pages."""

import re
import string
from typing import NamedTuple

from shredder_core.analysis.partition import Partition
from shredder_core.analysis.plugin_attacks import is_informative
from shredder_core.errors import short_list
from shredder_core.spec.report import AttackResult, Bound, Report
from shredder_core.spec.scenario import Scenario

MISSING = "–"
"""Stands for a figure that does not apply, or has not been measured."""
_MAX_PUBLIC_CLASSES_LISTED = 20


def as_percentage(rate: float | None) -> float | None:
    """Scale a fraction to a percentage, and leave None as it is."""
    return None if rate is None else 100 * rate


def percent(rate: float | None, digits: int = 1) -> str:
    """Write a fraction as a percentage: 0.123 is `12.3%`."""
    return MISSING if rate is None else f"{100 * rate:z.{digits}f}%"


def points(rate: float | None) -> str:
    """Write a difference of fractions in percentage points: 0.0123 is `1.23`."""
    return MISSING if rate is None else f"{100 * rate:z.2f}"


def rounded(value: float | None, digits: int = 3) -> str:
    """Write a number to so many decimal places."""
    return MISSING if value is None else f"{value:z.{digits}f}"


def format_bytes(count: float) -> str:
    """Write a size to three significant figures: 12,345 is `12.3 kB`."""
    for unit in ("B", "kB", "MB"):
        if count < 999.5:  # anything more would round to 1e+03
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def format_count(count: float) -> str:
    """Write a count to three significant figures: 12,345 is `12.3 k`."""
    return format_bytes(count).removesuffix("B").strip()


def format_shape(sides: tuple[int, ...]) -> str:
    """Write a tensor's shape: `16×5×5`."""
    return "×".join(map(str, sides))


def job_state(stage: str | None, position: int | None) -> str:
    """Say where an unfinished job is: its place in the queue, or else the stage that it has reached."""
    if position:
        return f"Waiting: number {position} in the queue"
    return stage or "Starting"


def escape_markdown(text: str) -> str:
    """Return Markdown that shows `text` as it is."""
    escaped = re.sub(f"([{re.escape(string.punctuation)}])", r"\\\1", text)
    # Streamlit finds emoji codes and links even in escaped text. A zero-width space breaks them up.
    return re.sub(r"(\\[:@]|www)(?=\S)", "\\1\u200b", escaped).replace("\n", "  \n")


def report_facts(report: Report) -> dict[str, str]:
    """Describe every figure that a finished run has, each under its title."""
    facts = (
        _accuracy_facts(report)
        | _information_facts(report)
        | _noise_facts(report)
        | _private_facts(report)
        | _reconstruction_facts(report)
        | attack_facts(report)
        | bound_facts(report)
        | fairness_facts(report)
        | _geometry_facts(report)
    )
    if report.cost.trainable_parameters:
        facts["Trained parameters"] = f"{report.cost.trainable_parameters:,}"
    facts["Seconds"] = f"{rounded(report.seconds.learn, 1)} to learn, {rounded(report.seconds.audit, 1)} to audit"
    return facts


def _accuracy_facts(report: Report) -> dict[str, str]:
    accuracy = report.accuracy
    facts = {
        "Accuracy": f"{percent(accuracy.defended, 2)} ± {points(accuracy.ci95)} (clean {percent(accuracy.clean, 2)})",
        "Points lost": f"{points(accuracy.loss)} ± {points(accuracy.loss_ci95)}",
        "Agreement with clean": percent(accuracy.agreement, 2),
    }
    if accuracy.worst_classes:
        facts["Worst-hit classes"] = "; ".join(
            f"{each.name}: {percent(each.clean)} to {percent(each.defended)}" for each in accuracy.worst_classes
        )
    return facts


def _information_facts(report: Report) -> dict[str, str]:
    estimate = report.mutual_information
    if estimate.clean is None:
        return {}
    loss = "withheld"
    if estimate.loss is not None:
        spread = rounded(100 * (estimate.loss_spread or 0), 1)
        loss = f"{percent(estimate.loss)} ± {spread} ({percent(estimate.rescaled_loss)} once rescaled)"
    defended = f"{estimate.defended:.1f} ± {estimate.defended_spread:.1f}"
    clean = f"{estimate.clean:.1f} ± {estimate.clean_spread:.1f}"
    independent = f"{estimate.independent:.1f} ± {estimate.independent_spread:.1f}"
    return {"MI loss": loss, "MI estimate, nats": f"{defended} (clean {clean}, unrelated pairs {independent})"}


def _noise_facts(report: Report) -> dict[str, str]:
    noise = report.noise
    facts = {}
    if noise.inverse_snr is not None:
        facts["1/SNR"] = f"{noise.inverse_snr:.3g}"
    if noise.fresh_share is not None:
        facts["Fresh share of the noise"] = percent(noise.fresh_share, 2)
    if noise.members is not None:
        facts["Tensors admitted"] = f"{noise.admitted} of {noise.members}"
    if noise.stored_bytes:
        facts["Stored for the defence"] = format_bytes(noise.stored_bytes)
    return facts


def _private_facts(report: Report) -> dict[str, str]:
    private = report.private
    if private.best is None:
        return {}
    facts = {
        "Best attacker": f"{percent(private.best)} ± {rounded(100 * (private.ci95 or 0), 1)} right "
        f"(undefended {percent(private.clean)}, floor {percent(private.floor)})"
    }
    if private.by_attacker:
        facts["Each attacker"] = ", ".join(f"{name} {percent(rate)}" for name, rate in private.by_attacker.items())
    if private.member_identified is not None:
        facts["Stored tensor identified"] = f"{percent(private.member_identified)} of queries"
    facts["Private bits extracted"] = f"{rounded(private.bits, 2)} (undefended {rounded(private.clean_bits, 2)})"
    return facts


def _reconstruction_facts(report: Report) -> dict[str, str]:
    scores = report.reconstruction
    return {
        title: f"{rounded(defended, digits)} (undefended {rounded(clean, digits)}, floor {rounded(floor, digits)})"
        for title, defended, clean, floor, digits in (
            ("SSIM", scores.ssim, scores.clean_ssim, scores.floor_ssim, 3),
            ("PSNR, dB", scores.psnr, scores.clean_psnr, scores.floor_psnr, 1),
            ("L1 error", scores.l1, scores.clean_l1, scores.floor_l1, 3),
            ("Share of words recovered", scores.words, scores.clean_words, scores.floor_words, 3),
        )
        if defended is not None
    }


def attack_facts(report: Report) -> dict[str, str]:
    """Describe each plug-in attack on the run."""
    return {f"Attack: {attack.title}": describe_attack(attack) for attack in report.attacks}


def describe_attack(attack: AttackResult) -> str:
    """Say what a plug-in attack got, or why there is no figure."""
    if attack.active:
        return "under way"
    if attack.status != "finished":
        return f"did not finish. {attack.error or ''}".strip()
    if attack.measure == "ssim":
        text = f"SSIM {rounded(attack.defended)} (undefended {rounded(attack.clean)}, floor {rounded(attack.floor)})"
    else:
        unit = "of the words" if attack.ci95 is None else f"± {100 * attack.ci95:.1f} right"
        text = f"{percent(attack.defended)} {unit} (undefended {percent(attack.clean)}, floor {percent(attack.floor)})"
    if is_informative(attack):
        return text
    return f"{text}. It does not beat the floor even with no defence, so it shows nothing"


def bound_facts(report: Report) -> dict[str, str]:
    """Describe the bound on what one query leaks, and what it costs. Empty if the defence has no bound."""
    bound = report.mutual_information.bound
    if bound is None:
        return {}
    facts = {"Upper bound": f"{bound.bits:,.2f} bits a query on this data, and {bound.guarantee:,.2f} on any"}
    if report.private.ceiling is not None:
        facts["Ceiling on any attacker"] = f"{percent(report.private.ceiling)} right, from one query"
    extra_operations = report.cost.edge_operations or 0
    extra_share = extra_operations / (report.cost.clean_edge_operations or 1)
    facts["The encoder's cost"] = f"{extra_operations:,} operations, {percent(extra_share)} more for the edge"
    facts["An equally cheap head alone"] = (
        f"{percent(report.accuracy.edge_only, 2)}, against {percent(report.accuracy.defended, 2)} with the cloud"
    )
    return facts


def fairness_facts(report: Report) -> dict[str, str]:
    """Describe the gaps between the private label's groups, with the defence and without it."""
    gaps = report.fairness
    return {
        title: f"{100 * defended:.1f} points (undefended {100 * clean:.1f})"
        for title, defended, clean in (
            ("Demographic parity gap", gaps.parity_gap, gaps.clean_parity_gap),
            ("Equal opportunity gap", gaps.opportunity_gap, gaps.clean_opportunity_gap),
        )
        if defended is not None and clean is not None
    }


def _geometry_facts(report: Report) -> dict[str, str]:
    geometry = report.geometry
    return {
        title: f"{defended:.3g} (undefended {clean:.3g})"
        for title, defended, clean in (
            ("Intra-class distance", geometry.intra_class_distance, geometry.clean_intra_class_distance),
            ("Distance correlation", geometry.distance_correlation, geometry.clean_distance_correlation),
        )
        if defended is not None
    }


def budget_tries(report: Report) -> dict[str, str]:
    """Describe each value of the knob that the run's budget tried. Empty if it had no budget."""
    if report.budget is None:
        return {}
    return {
        f"{report.method_info.symbol} = {trial.value:g}": f"{points(trial.loss)} ± {points(trial.margin)} "
        f"points lost, {percent(trial.changed)} of answers changed: {'fits' if trial.fits else 'does not fit'}"
        for trial in report.budget.trials
    }


def scenario_facts(scenario: Scenario) -> dict[str, str]:
    """Describe a scenario's network, data and cuts."""
    public = scenario.public
    private = scenario.private
    return {
        "Network": scenario.architecture,
        "Input": _describe_input(scenario),
        "Public label": f"{public.name}: {short_list(public.classes, _MAX_PUBLIC_CLASSES_LISTED)}",
        "Private label": f"{private.name}: {short_list(private.classes)}" if private else "none",
        "Splits": ", ".join(f"{count:,} {name}" for name, count in scenario.sizes.items()),
        "Clean accuracy": percent(scenario.clean_accuracy),
        "Cuts": ", ".join(cut.name for cut in scenario.natural_cuts),
    }


def _describe_input(scenario: Scenario) -> str:
    if scenario.kind != "picture":
        unit = "words" if scenario.kind == "text" else "values"
        return f"{scenario.input_shape[0]} {unit}"
    steps = scenario.preprocessing
    mean = ", ".join(f"{value:g}" for value in steps.mean)
    std = ", ".join(f"{value:g}" for value in steps.std)
    return f"{format_shape(scenario.input_shape)} ({steps.resize}), values from 0 to 1, then mean {mean} and std {std}"


class TextTable(NamedTuple):
    """A table whose cells are already formatted."""

    columns: list[str]
    rows: list[list[str]]


def cut_table(result: Partition) -> TextTable:
    """Tabulate the cuts between the baselines of cloud only and device only, with a scan's figures if it has any."""
    columns = ["Cut", "Sends", "Bytes", "Edge operations", "Edge ms", "Upload ms", "Cloud ms", "Total ms"]
    is_scanned = any(cut.run for cut in result.cuts)
    if is_scanned:
        measure = next((cut.leak_measure for cut in result.cuts if cut.leak_measure), "Leak")
        columns += ["Points lost", "MI loss", f"{measure}, undefended", "Defended"]

    cloud_only_times = _time_cells(0, result.input_upload_ms, result.whole_ms)
    rows = [["cloud only", "the input", format_bytes(result.input_bytes), "0", *cloud_only_times]]
    for cut in result.cuts:
        name = f"{cut.name} *" if cut.recommended else cut.name
        row = [name, format_shape(cut.shape), format_bytes(cut.bytes), format_count(cut.edge_operations)]
        row += _time_cells(cut.edge_ms, cut.upload_ms, cut.cloud_ms)
        if is_scanned:
            row += [rounded(cut.points_lost, 2), percent(cut.mi_loss), rounded(cut.clean_leak), rounded(cut.leak)]
        rows.append(row)
    first = result.cuts[0]
    all_operations = format_count(first.edge_operations + first.cloud_operations)
    rows.append(["device only", "nothing", format_bytes(0), all_operations, *_time_cells(first.edge_only_ms, 0, 0)])

    # The baselines have no figures from the scan.
    return TextTable(columns, [row + [""] * (len(columns) - len(row)) for row in rows])


def _time_cells(edge_ms: float, upload_ms: float, cloud_ms: float) -> list[str]:
    total_ms = edge_ms + upload_ms + cloud_ms
    return [f"{value:,.2f}" for value in (edge_ms, upload_ms, cloud_ms, total_ms)]


class Tile(NamedTuple):
    """One of a run's headline figures."""

    title: str
    value: str
    note: str | None
    """What to compare the value with, in a few words."""
    meaning: str
    """A sentence or two that explain the figure."""


def headline(report: Report) -> list[Tile]:
    """Return a run's five headline figures. One that has not been measured has the value `MISSING`."""
    bound = report.mutual_information.bound
    return [
        _accuracy_tile(report),
        _information_tile(report),
        _attacker_tile(report),
        _words_tile(report) if report.labels.kind == "text" else _ssim_tile(report),
        _noise_tile(report) if bound is None else _bound_tile(bound, report.private.ceiling),
    ]


def _accuracy_tile(report: Report) -> Tile:
    accuracy = report.accuracy
    note = None
    if accuracy.loss is not None:
        note = f"{points(accuracy.loss)} ± {points(accuracy.loss_ci95)} points lost"
    meaning = "How often the cloud's answer to the public question is right, with the defence on."
    return Tile("Accuracy", percent(accuracy.defended), note, meaning)


def _information_tile(report: Report) -> Tile:
    estimate = report.mutual_information
    note = None
    if estimate.rescaled_loss is not None:
        note = f"{percent(estimate.rescaled_loss, 0)} once rescaled"
    meaning = (
        "The fall in the papers' estimate of mutual information. Mere rescaling moves it too, so the second "
        "figure takes that out."
    )
    return Tile("MI loss", "withheld" if estimate.withheld else percent(estimate.loss), note, meaning)


def _attacker_tile(report: Report) -> Tile:
    private = report.private
    note = None
    if private.best is not None:
        note = f"floor {percent(private.floor, 0)}, undefended {percent(private.clean, 0)}"
    elif report.status == "finished":
        note = "no private label"
    meaning = "How often the best attacker guesses the private label. The floor is what the answer itself gives away."
    return Tile("Best attacker", percent(private.best), note, meaning)


def _ssim_tile(report: Report) -> Tile:
    scores = report.reconstruction
    note = None
    if scores.ssim is not None:
        note = f"floor {scores.floor_ssim:.2f}, undefended {scores.clean_ssim:.2f}"
    meaning = "How like the input an attacker's redrawing is: 1 is identical. The floor is the class's mean picture."
    return Tile("Reconstruction SSIM", rounded(scores.ssim, 2), note, meaning)


def _words_tile(report: Report) -> Tile:
    scores = report.reconstruction
    note = None
    if scores.words is not None:
        note = f"floor {scores.floor_words:.0%}, undefended {scores.clean_words:.0%}"
    meaning = "The share of a text's words that an attacker names. The floor names the class's commonest words."
    return Tile("Words recovered", percent(scores.words), note, meaning)


def _noise_tile(report: Report) -> Tile:
    noise = report.noise
    note = None
    if noise.fresh_share is not None:
        note = f"{percent(noise.fresh_share)} of it is fresh"
    meaning = (
        "The noise's power over the activation's. Only the fresh share is new on each query; an attacker "
        "can subtract the rest."
    )
    return Tile("1/SNR", MISSING if noise.inverse_snr is None else f"{noise.inverse_snr:.3g}", note, meaning)


def _bound_tile(bound: Bound, ceiling: float | None) -> Tile:
    digits = 2 if bound.bits < 100 else 0
    note = None
    if ceiling is not None:
        note = f"no attacker above {percent(ceiling, 0)}"
    meaning = (
        "The most that one query tells of the input, on average over data like this, whoever attacks it. For "
        f"any data it is at most {bound.guarantee:,.2f} bits."
    )
    return Tile("Upper bound", f"{bound.bits:,.{digits}f} bits", note, meaning)
