"""The Shredder methods on the embedded MNIST scenarios."""

import math

from benchmarks.tables import Row, markdown_table, points_lost, run_all
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import DEFAULT_METHOD, METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request, sweep_requests
from shredder_core.views.wording import percent, rounded

LENET = find_scenario("lenet-mnist")
LENET_DIGITS = find_scenario("lenet-mnist-digits")
MNIST_SCENARIOS = ("lenet-mnist", "lenet-mnist-digits", "resnet-mnist", "resnet-mnist-digits")
STAGES_OF_LEARNING = (0, 0.25, 0.5, 0.75, 0.9, 1)
MARGIN_POINTS = 0.2
"""A budget counts the margin of error as lost, so matching another run's loss takes about this much more budget."""


def clean_accuracies() -> str:
    """List the embedded networks' accuracies with no defence."""
    rows = [
        {"Scenario": f"`{name}`", "Clean accuracy": percent(find_scenario(name).clean_accuracy, 2)}
        for name in (*MNIST_SCENARIOS, "lenet-fashion", "speeches")
    ]
    return markdown_table(rows)


def knob_sweep() -> str:
    """Run the default method at each stop of its slider."""
    rows = [
        {
            "λ": f"{report.knob:g}",
            "Points lost": points_lost(report.accuracy),
            "MI loss": percent(report.mutual_information.loss),
            "1/SNR": rounded(report.noise.inverse_snr, 1),
            "Fresh": percent(report.noise.fresh_share),
            "Frozen wrong": _error_rate(report.private.frozen),
            "Retrained wrong": _error_rate(report.private.retrained),
            "Informed wrong": _error_rate(report.private.informed),
            "SSIM": rounded(report.reconstruction.ssim),
        }
        for report in run_all(sweep_requests(LENET))
    ]
    return markdown_table(rows)


def learned_against_laplace() -> str:
    """Compare learned noise with training that has no privacy term, and with independent Laplace noise."""
    rows = []
    for scenario, method in ((LENET_DIGITS, "shredder"), (LENET, DEFAULT_METHOD)):
        learned, plain = run_all(
            [
                make_request(scenario, method=method),
                make_request(scenario, method=method, settings=METHODS[method].plain),
            ]
        )
        # A Laplace distribution's variance is twice its scale squared.
        scale = round(math.sqrt((learned.noise.inverse_snr or 0) / 2), 3)
        budget = round(100 * (learned.accuracy.loss or 0) + MARGIN_POINTS, 1)
        equal_power, equal_accuracy = run_all(
            [
                make_request(scenario, method="laplace", settings={"scale": scale}),
                make_request(scenario, method="laplace", budget=budget),
            ]
        )
        rows += [
            _noise_row(f"**`{scenario.name}`**, `{method}`", learned),
            _noise_row("plain cross-entropy", plain),
            _noise_row("`laplace` of equal 1/SNR", equal_power),
            _noise_row("`laplace` of about equal accuracy", equal_accuracy),
        ]
    return markdown_table(rows)


def recipes() -> str:
    """Compare the default recipe with the papers' equations, followed literally."""
    requests = [
        make_request(LENET, method="shredder"),
        make_request(LENET, method="shredder", settings={"recipe": "literal", "alpha": 0.001}),
        make_request(LENET, method="shredder-private"),
        make_request(LENET, method=DEFAULT_METHOD, settings={"recipe": "literal", "lambda": 0.01}),
    ]
    rows = [
        {
            "Method": f"`{report.method}`",
            "Recipe": report.settings["recipe"],
            "Knob": report.setting,
            "Points lost": points_lost(report.accuracy),
            "MI loss": percent(report.mutual_information.loss),
            "Frozen attacker": percent(report.private.frozen),
            "Best attacker": percent(report.private.best),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)


def _error_rate(accuracy: float | None) -> str:
    return percent(1 - (accuracy or 0))


def _noise_row(title: str, report: Report) -> Row:
    return {
        "Run": title,
        "1/SNR": rounded(report.noise.inverse_snr, 2),
        "Accuracy": percent(report.accuracy.defended),
        "SSIM": rounded(report.reconstruction.ssim),
        "1/SNR at 0, 25, 50, 75, 90 and 100% of learning": _noise_growth(report),
    }


def _noise_growth(report: Report) -> str:
    """Format 1/SNR at several stages of learning. It is empty for a defence that learns nothing."""
    last = len(report.history) - 1
    if last < 1:
        return ""
    return " → ".join(rounded(report.history[round(stage * last)].inverse_snr, 1) for stage in STAGES_OF_LEARNING)
