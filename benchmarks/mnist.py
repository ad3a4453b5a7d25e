"""Shredder on the embedded scenarios."""

import math
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shredder_core
from benchmarks.tables import finished, lost, table
from shredder_core.audit import attribute, reconstruction
from shredder_core.experiment import pipeline
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.methods import DEFAULT_METHOD, METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request, sweep_requests
from shredder_core.views.wording import percent, rounded

LENET, DIGITS = find_scenario("lenet-mnist"), find_scenario("lenet-mnist-digits")
SEEDS = 3


def networks() -> str:
    names = ["lenet-mnist", "lenet-mnist-digits", "resnet-mnist", "resnet-mnist-digits"]
    return table(
        ["Scenario", "Clean accuracy"],
        ([f"`{name}`", percent(find_scenario(name).clean_accuracy, 2)] for name in names),
    )


def budgets() -> str:
    rows = []
    for scenario, method, budget in ((DIGITS, "shredder", 1.5), (LENET, DEFAULT_METHOD, 2)):
        for report in finished([make_request(scenario, method=method, budget=budget, seed=s) for s in range(SEEDS)]):
            estimate, reconstruction = report.mutual_information, report.reconstruction
            rows.append(
                [
                    f"`{scenario.name} --method {method} --budget {budget}`" if report.seed == 0 else "",
                    report.seed,
                    f"{report.knob:g}",
                    lost(report),
                    f"{percent(estimate.loss)} ± {rounded(100 * (estimate.loss_spread or 0), 1)}",
                    percent(estimate.rescaled_loss),
                    f"{rounded(reconstruction.clean_ssim)} → {rounded(reconstruction.ssim)}",
                    percent(report.private.best),
                ]
            )
    return table(
        ["`shredder run …`", "Seed", "Knob", "Points lost", "MI loss", "Rescaled", "SSIM", "Best attacker"], rows
    )


def slider() -> str:
    return table(
        ["λ", "Points lost", "MI loss", "1/SNR", "Fresh", "Frozen wrong", "Retrained wrong", "Informed wrong", "SSIM"],
        (
            [
                f"{report.knob:g}",
                lost(report),
                percent(report.mutual_information.loss),
                rounded(report.noise.inverse_snr, 1),
                percent(report.noise.fresh_share),
                *(
                    percent(1 - (right or 0))
                    for right in (report.private.frozen, report.private.retrained, report.private.informed)
                ),
                rounded(report.reconstruction.ssim),
            ]
            for report in finished(sweep_requests(LENET))
        ),
    )


def _noise_row(title: str, report: Report) -> list[object]:
    during = [point.inverse_snr for point in report.history]
    course = [during[round(share * (len(during) - 1))] for share in (0, 0.25, 0.5, 0.75, 0.9, 1)]
    return [
        title,
        rounded(report.noise.inverse_snr, 2),
        percent(report.accuracy.defended),
        rounded(report.reconstruction.ssim),
        " → ".join(rounded(value, 1) for value in course) if len(during) > 1 else "",
    ]


def against_laplace() -> str:
    rows = []
    for scenario, method in ((DIGITS, "shredder"), (LENET, DEFAULT_METHOD)):
        plain = make_request(scenario, method=method, settings=METHODS[method].plain)
        learned, unlearned = finished([make_request(scenario, method=method), plain])
        # A Laplace's variance is twice its scale squared.
        same_power = {"scale": round(math.sqrt((learned.noise.inverse_snr or 0) / 2), 3)}
        equal, cheap = finished(
            [
                make_request(scenario, method="laplace", settings=same_power),
                make_request(scenario, method="laplace", budget=round(100 * (learned.accuracy.loss or 0) + 0.2, 1)),
            ]
        )
        rows += [
            _noise_row(f"**`{scenario.name}`**, `{method}`", learned),
            _noise_row("plain cross-entropy", unlearned),
            _noise_row("`laplace` of equal 1/SNR", equal),
            _noise_row("`laplace` of about equal accuracy", cheap),
        ]
    return table(["Run", "1/SNR", "Accuracy", "SSIM", "1/SNR at 0, 25, 50, 75, 90 and 100% of learning"], rows)


def recipes() -> str:
    literal = {"recipe": "literal"}
    requests = [
        make_request(LENET, method=method, settings=settings)
        for method, settings in (
            ("shredder", {}),
            ("shredder", literal | {"alpha": 0.001}),
            ("shredder-private", {}),
            (DEFAULT_METHOD, literal | {"lambda": 0.01}),
        )
    ]
    return table(
        ["Method", "Recipe", "Knob", "Points lost", "MI loss", "Frozen attacker", "Best attacker"],
        (
            [
                f"`{report.method}`",
                report.settings["recipe"],
                report.setting,
                lost(report),
                *map(percent, (report.mutual_information.loss, report.private.frozen, report.private.best)),
            ]
            for report in finished(requests)
        ),
    )


def outside_attack(report: Report) -> float:
    """The accuracy of scikit-learn's MLP, trained on the run's exported traffic."""
    with tempfile.TemporaryDirectory() as folder:
        shredder_core.export_traffic(report, Path(folder) / "traffic.npz")
        with np.load(Path(folder) / "traffic.npz") as traffic:
            known, unknown = (traffic[name].reshape(len(traffic[name]), -1) for name in ("z_attack", "z_test"))
            attacker = make_pipeline(StandardScaler(), MLPClassifier((256, 128), early_stopping=True, random_state=0))
            return float(attacker.fit(known, traffic["private_attack"]).score(unknown, traffic["private_test"]))


def outsider() -> str:
    requests = [
        make_request(LENET),
        make_request(LENET, settings={"lambda": 10}),
        make_request(LENET, method="shredder-private"),
        make_request(LENET, method="laplace", settings={"scale": 1.5}),
    ]
    return table(
        ["Run on `lenet-mnist`", "Our best attacker", "scikit-learn's MLP"],
        (
            [f"`{r.method}`, {r.setting}", percent(r.private.best), percent(outside_attack(r))]
            for r in finished(requests)
        ),
    )


def effort() -> str:
    """A run's attackers start from those of the clean activation and train briefly. Does that leave much undone?"""
    workload, rows = load_workload(LENET), []
    for request in (make_request(LENET), make_request(LENET, method="laplace", settings={"scale": 1.5})):
        usual = pipeline.run(request, workload, device="cpu").report
        with ExitStack() as patches:
            for module in (attribute, reconstruction):
                longer = replace(module.FROM_CLEAN, steps=5 * module.FROM_CLEAN.steps, operations=math.inf)
                patches.enter_context(mock.patch.object(module, "FROM_CLEAN", longer))
            patient = pipeline.run(request, workload, device="cpu").report
        rows += [
            [
                f"`{r.method}`, {r.setting}",
                title,
                percent(r.private.retrained),
                percent(r.private.best),
                rounded(r.reconstruction.ssim),
            ]
            for title, r in (("As shipped", usual), ("Five times the steps", patient))
        ]
    return table(["Run on `lenet-mnist`", "Attackers' training", "Retrained", "Best attacker", "SSIM"], rows)
