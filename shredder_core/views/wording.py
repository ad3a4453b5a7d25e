"""Figures as words, the same in the terminal and on the pages."""

import re
import string
from typing import NamedTuple

from shredder_core.analysis.partition import Partition
from shredder_core.analysis.plugin_attacks import is_informative
from shredder_core.errors import short_list
from shredder_core.spec.report import ATTACKERS, AttackResult, Report
from shredder_core.spec.scenario import Scenario

MISSING = "–"


def as_percentage(rate: float | None) -> float | None:
    return None if rate is None else 100 * rate


def percent(rate: float | None, digits: int = 1) -> str:
    return MISSING if rate is None else f"{100 * rate:z.{digits}f}%"


def points(rate: float | None) -> str:
    return MISSING if rate is None else f"{100 * rate:z.2f}"


def rounded(value: float | None, digits: int = 3) -> str:
    return MISSING if value is None else f"{value:z.{digits}f}"


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def format_shape(sides: tuple[int, ...]) -> str:
    return "×".join(map(str, sides))


def job_state(stage: str | None, position: int | None) -> str:
    return f"Waiting: number {position} in the queue" if position else stage or "Starting"


def escape_markdown(text: str) -> str:
    """Markdown that shows `text` as it is. A zero-width space stops `:name:` and links from being read."""
    escaped = re.sub(f"([{re.escape(string.punctuation)}])", r"\\\1", text)
    return re.sub(r"(\\[:@]|www)(?=\S)", "\\1\u200b", escaped).replace("\n", "  \n")


def report_facts(report: Report) -> dict[str, str]:
    """Every measure of a finished run that applies to it, by name."""
    accuracy, noise = report.accuracy, report.noise
    lines = {
        "Accuracy": f"{percent(accuracy.defended, 2)} ± {points(accuracy.ci95)} (clean {percent(accuracy.clean, 2)})",
        "Points lost": f"{points(accuracy.loss)} ± {points(accuracy.loss_ci95)}",
        "Agreement with clean": percent(accuracy.agreement, 2),
        "Worst-hit classes": "; ".join(
            f"{hit.name}: {percent(hit.clean)} to {percent(hit.defended)}" for hit in accuracy.worst_classes
        ),
        **_information(report),
        "1/SNR": "" if noise.inverse_snr is None else f"{noise.inverse_snr:.3g}",
        "Fresh share of the noise": "" if noise.fresh_share is None else percent(noise.fresh_share, 2),
        "Tensors admitted": "" if noise.members is None else f"{noise.admitted} of {noise.members}",
        "Stored for the defence": format_bytes(noise.stored_bytes) if noise.stored_bytes else "",
        **_private(report),
        **_reconstruction(report),
        **attack_facts(report),
        **bound_facts(report),
        **fairness_facts(report),
        **_geometry(report),
        "Trained parameters": f"{report.cost.trainable_parameters:,}" if report.cost.trainable_parameters else "",
        "Seconds": f"{rounded(report.seconds.learn, 1)} to learn, {rounded(report.seconds.audit, 1)} to audit",
    }
    return {name: text for name, text in lines.items() if text}


def _information(report: Report) -> dict[str, str]:
    estimate = report.mutual_information
    if estimate.clean is None:
        return {}
    loss = f"{percent(estimate.loss)} ± {rounded(100 * (estimate.loss_spread or 0), 1)}"
    return {
        "MI loss": "withheld" if estimate.loss is None else f"{loss} ({percent(estimate.rescaled_loss)} once rescaled)",
        "MI estimate, nats": f"{estimate.defended:.1f} ± {estimate.defended_spread:.1f} (clean {estimate.clean:.1f} ± "
        f"{estimate.clean_spread:.1f}, unrelated pairs {estimate.independent:.1f} ± {estimate.independent_spread:.1f})",
    }


def _private(report: Report) -> dict[str, str]:
    private = report.private
    if private.best is None:
        return {}
    found = private.member_identified
    return {
        "Best attacker": f"{percent(private.best)} ± {rounded(100 * (private.ci95 or 0), 1)} right "
        f"(undefended {percent(private.clean)}, floor {percent(private.floor)})",
        "Each attacker": ", ".join(
            f"{name} {percent(value)}" for name in ATTACKERS if (value := getattr(private, name)) is not None
        ),
        "Stored tensor identified": "" if found is None else f"{percent(found)} of queries",
        "Private bits extracted": f"{rounded(private.bits, 2)} (undefended {rounded(private.clean_bits, 2)})",
    }


def _reconstruction(report: Report) -> dict[str, str]:
    figures = report.reconstruction.model_dump()
    return {
        title: f"{rounded(figures[key], digits)} (undefended {rounded(figures[f'clean_{key}'], digits)}, "
        f"floor {rounded(figures[f'floor_{key}'], digits)})"
        for key, title, digits in (
            ("ssim", "SSIM", 3),
            ("psnr", "PSNR, dB", 1),
            ("l1", "L1 error", 3),
            ("words", "Share of words recovered", 3),
        )
        if figures[key] is not None
    }


def attack_facts(report: Report) -> dict[str, str]:
    """One line for each plug-in attack."""
    return {f"Attack: {attack.title}": describe_attack(attack) for attack in report.attacks}


def describe_attack(attack: AttackResult) -> str:
    """What a plug-in attack got, or why there is no figure."""
    if attack.active:
        return "under way"
    if attack.status != "finished":
        return f"did not finish. {attack.error or ''}".strip()
    if attack.measure == "ssim":
        text = f"SSIM {rounded(attack.defended)} (undefended {rounded(attack.clean)}, floor {rounded(attack.floor)})"
    else:
        what = "of the words" if attack.ci95 is None else f"± {100 * attack.ci95:.1f} right"
        text = f"{percent(attack.defended)} {what} (undefended {percent(attack.clean)}, floor {percent(attack.floor)})"
    if is_informative(attack):
        return text
    return f"{text}. It does not beat the floor even with no defence, so it shows nothing"


def bound_facts(report: Report) -> dict[str, str]:
    bound, cost, ceiling = report.mutual_information.bound, report.cost, report.private.ceiling
    if bound is None:
        return {}
    share = (cost.edge_operations or 0) / (cost.clean_edge_operations or 1)
    return {
        "Upper bound": f"{bound.bits:,.2f} bits a query on this data, and {bound.guarantee:,.2f} on any",
        **({} if ceiling is None else {"Ceiling on any attacker": f"{percent(ceiling)} right, from one query"}),
        "The encoder's cost": f"{cost.edge_operations or 0:,} operations, {percent(share)} more for the edge",
        "An equally cheap head alone": (
            f"{percent(report.accuracy.edge_only, 2)}, against {percent(report.accuracy.defended, 2)} with the cloud"
        ),
    }


def fairness_facts(report: Report) -> dict[str, str]:
    gaps = report.fairness
    return {
        title: f"{100 * now:.1f} points (undefended {100 * clean:.1f})"
        for title, now, clean in (
            ("Demographic parity gap", gaps.parity_gap, gaps.clean_parity_gap),
            ("Equal opportunity gap", gaps.opportunity_gap, gaps.clean_opportunity_gap),
        )
        if now is not None and clean is not None
    }


def _geometry(report: Report) -> dict[str, str]:
    figures = report.geometry.model_dump()
    return {
        title: f"{figures[key]:.3g} (undefended {figures[f'clean_{key}']:.3g})"
        for key, title in (
            ("intra_class_distance", "Intra-class distance"),
            ("distance_correlation", "Distance correlation"),
        )
        if figures[key] is not None
    }


def scenario_facts(scenario: Scenario) -> dict[str, str]:
    steps, public, private = scenario.preprocessing, scenario.public, scenario.private
    mean, std = (", ".join(f"{value:g}" for value in values) for values in (steps.mean, steps.std))
    picture = (
        f"{format_shape(scenario.input_shape)} ({steps.resize}), values from 0 to 1, then mean {mean} and std {std}"
    )
    return {
        "Network": scenario.architecture,
        "Input": picture
        if scenario.kind == "picture"
        else f"{scenario.input_shape[0]} {'words' if scenario.kind == 'text' else 'values'}",
        "Public label": f"{public.name}: {short_list(public.classes, 20)}",
        "Private label": f"{private.name}: {short_list(private.classes)}" if private else "none",
        "Splits": ", ".join(f"{count:,} {name}" for name, count in scenario.sizes.items()),
        "Clean accuracy": percent(scenario.clean_accuracy),
        "Cuts": ", ".join(cut.name for cut in scenario.natural_cuts),
    }


def format_count(count: float) -> str:
    return format_bytes(count).removesuffix("B").strip()


def cut_table(result: Partition) -> tuple[list[str], list[list[str]]]:
    """Columns and rows: the cuts between the two baselines, with the scan's figures if there are any."""
    first, measure = result.cuts[0], next((cost.leak_measure for cost in result.cuts if cost.leak_measure), None)
    scanned = any(cost.run for cost in result.cuts)

    def times(*values: float) -> list[str]:
        return [f"{value:,.2f}" for value in (*values, sum(values))]

    rows = [
        [
            "cloud only",
            "the input",
            format_bytes(result.input_bytes),
            "0",
            *times(0, result.input_upload_ms, result.whole_ms),
        ]
    ]
    for cost in result.cuts:
        row = [
            cost.name + " *" * cost.recommended,
            format_shape(cost.shape),
            format_bytes(cost.bytes),
            format_count(cost.edge_operations),
        ]
        leak = [rounded(cost.points_lost, 2), percent(cost.mi_loss), rounded(cost.clean_leak), rounded(cost.leak)]
        rows.append(row + times(cost.edge_ms, cost.upload_ms, cost.cloud_ms) + leak * scanned)
    whole = format_count(first.edge_operations + first.cloud_operations)
    rows.append(["device only", "nothing", format_bytes(0), whole, *times(first.edge_only_ms, 0, 0)])
    columns = ["Cut", "Sends", "Bytes", "Edge operations", "Edge ms", "Upload ms", "Cloud ms", "Total ms"]
    columns += ["Points lost", "MI loss", f"{measure or 'Leak'}, undefended", "Defended"] * scanned
    return columns, [row + [""] * (len(columns) - len(row)) for row in rows]


class Figure(NamedTuple):
    title: str
    value: str
    note: str | None
    meaning: str


def headline(report: Report) -> list[Figure]:
    accuracy, information, private, reconstruction = (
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
            rounded(reconstruction.ssim, 2),
            reconstruction.ssim is not None
            and f"floor {reconstruction.floor_ssim:.2f}, undefended {reconstruction.clean_ssim:.2f}",
            "How like the input an attacker's redrawing is: 1 is identical. The floor is the class's mean picture.",
        )
        if report.labels.kind != "text"
        else (
            "Words recovered",
            percent(reconstruction.words),
            reconstruction.words is not None
            and f"floor {reconstruction.floor_words:.0%}, undefended {reconstruction.clean_words:.0%}",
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
    return [Figure(title, value, note or None, meaning) for title, value, note, meaning in cells]


def budget_tries(report: Report) -> dict[str, str]:
    return {
        f"{report.method_info.symbol} = {trial.value:g}": f"{points(trial.loss)} ± {points(trial.margin)} "
        f"points lost, {percent(trial.changed)} of answers changed: {'fits' if trial.fits else 'does not fit'}"
        for trial in (report.budget.trials if report.budget else ())
    }
