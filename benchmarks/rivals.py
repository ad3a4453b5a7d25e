"""Scrunch, DISCO and Cloak against their papers: each with the paper's own attacker, and with ours."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.paper_attackers import CloudAttacker, attack_run
from benchmarks.tables import Row, markdown_table, points_lost, run_all, saved_figure
from shredder_core.audit.utility import sample_answers
from shredder_core.defences.cloak import CloakSettings
from shredder_core.defences.cloak import defence as cloak
from shredder_core.defences.scrunch.defence import from_paper
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.effort import Effort
from shredder_core.spec.report import Report
from shredder_core.spec.request import ENGINE, make_request
from shredder_core.system.cache import cached_arrays
from shredder_core.system.digest import digest
from shredder_core.views.wording import MISSING, percent, points, rounded

OUR_ATTACKER = "Our best attacker"
SCRUNCH_PAPER_LAMBDA = 0.9
SCRUNCH_PAPER_RATE = 1e-5
# The paper gives no length. This is about 90 epochs, and its own training takes up to 70.
SCRUNCH_ATTACKER = CloudAttacker(SCRUNCH_PAPER_RATE, steps=30_000, from_scratch=False)
SCRUNCH_ATTACKERS = {
    "Paper's attacker": SCRUNCH_ATTACKER,
    "The same, standardising": replace(SCRUNCH_ATTACKER, standardises=True),
}
# The paper says only "a small number" of pairs. The learning rate is the one in its authors' configuration.
DISCO_ATTACKERS = {
    "Paper's attacker, 500 pairs": CloudAttacker(3e-4, steps=300, from_scratch=True, pairs=500),
    "Paper's attacker, all pairs": CloudAttacker(3e-4, steps=1500, from_scratch=True),
}
CLOAK_RATIOS = (0.03, 0.35, 0.5)
CLOAK_BUDGET = 2
CLOAK_VARIANTS: dict[str, tuple[Effort, dict[str, Any]]] = {
    "The paper's loss, λ = 30": ("standard", {"recipe": "literal", "lambda": 30, "smoothing": 0}),
    "The graded loss, λ = 300": ("standard", {"smoothing": 0}),
    "The same with smoothing (the default)": ("standard", {}),
    "The default at `thorough`": ("thorough", {}),
}


def scrunch() -> str:
    """Run Scrunch on LeNet with the paper's λ and other trainings, and attack each in three ways."""
    scenario = find_scenario("lenet-mnist")
    problem = _prepare(scenario.name).problem()
    paper_lambda = {"lambda": round(from_paper(SCRUNCH_PAPER_LAMBDA, problem), 4)}
    trainings: list[tuple[str, str, dict[str, Any]]] = [
        ("none", "standard", {}),
        ("scrunch", "standard", {}),
        ("scrunch", "standard", paper_lambda),
        ("scrunch", "thorough", paper_lambda),
        ("scrunch", "thorough", paper_lambda | {"learning_rate": SCRUNCH_PAPER_RATE}),
    ]
    rows = []
    for method, effort, settings in trainings:
        report = _run(scenario.name, method=method, settings=settings, effort=effort, audit_effort="standard")
        rows.append(
            {
                "λ": report.settings.get("lambda", "No defence"),
                "Effort": _effort(report),
                "Learning rate": report.settings.get("learning_rate", MISSING),
                "Points lost": points_lost(report.accuracy),
                "Intra-class distance": rounded(report.geometry.intra_class_distance),
                **_attacks(report, SCRUNCH_ATTACKERS),
            }
        )
    return markdown_table(rows)


def disco() -> str:
    """Run DISCO on FairFace at several pruning ratios and cuts, and attack each in three ways."""
    trainings: list[tuple[str, str, str, dict[str, Any]]] = [
        ("none", "conv4", "standard", {}),
        *(("disco", "conv4", "thorough", {"ratio": ratio}) for ratio in (0.6, 0.9, 0.98)),
        ("disco", "conv4", "standard", {"ratio": 0.6, "decoupler": "on"}),
        ("disco", "conv2", "standard", {"ratio": 0.6}),
    ]
    rows: list[Row] = []
    for method, cut, effort, settings in trainings:
        report = _run("fairface", method=method, cut=cut, settings=settings, effort=effort, audit_effort="quick")
        rows.append(
            {
                "R": report.settings.get("ratio", "No defence"),
                "Cut": f"`{cut}`",
                "Decoupler": report.settings.get("decoupler", MISSING),
                "Effort": _effort(report),
                "Accuracy": percent(report.accuracy.defended),
                "Points lost": points_lost(report.accuracy),
                **_attacks(report, DISCO_ATTACKERS),
            }
        )
    races = load_workload(find_scenario("fairface")).splits.test.private
    assert races is not None
    commonest = dict.fromkeys([*DISCO_ATTACKERS, OUR_ATTACKER], percent(np.bincount(races).max() / len(races)))
    return markdown_table([*rows, dict.fromkeys(rows[0], MISSING) | {"R": "Always the commonest race"} | commonest])


def cloak_ablation() -> str:
    """Give the points that Cloak loses on FairFace at fixed suppressions, as each of our changes is made."""
    prepared = _prepare("fairface")
    rows = [
        {"Training": name}
        | {f"{ratio:.0%} suppressed": points(_cloak_loss(prepared, effort, settings, ratio)) for ratio in CLOAK_RATIOS}
        for name, (effort, settings) in CLOAK_VARIANTS.items()
    ]
    return markdown_table(rows)


def cloak_within_budget() -> str:
    """Let a budget choose Cloak's suppression on FairFace, and audit the result."""
    report = _run("fairface", method="cloak", budget=CLOAK_BUDGET, effort="standard", audit_effort="quick")
    assert report.budget is not None
    row = {
        "Suppression": percent(report.knob),
        "Budget": "met" if report.budget.met else "missed",
        "Points lost": points_lost(report.accuracy),
        OUR_ATTACKER: percent(report.private.best),
        "Floor": percent(report.private.floor),
        "SSIM": rounded(report.reconstruction.ssim),
    }
    return markdown_table([row])


def _cloak_loss(prepared: PreparedCut, effort: Effort, settings: dict[str, Any], ratio: float) -> float:
    """Learn Cloak with no audit, and return its loss of accuracy on the test split, over one draw of the noise."""
    key = digest(ENGINE, prepared.key, "cloak", effort, settings)

    def measure() -> float:
        problem = replace(prepared.problem(), effort=effort, learn_once=partial(cached_arrays, key))
        defence = cloak.fit(problem, CloakSettings.model_validate(settings | {"ratio": ratio})).defence
        test = prepared.splits.test
        answers = sample_answers(
            prepared.scoring, defence, test.inputs, seeded_generator(0, "test"), prepared.device, 1
        )
        return float((prepared.scores(test).argmax(1) == test.public).mean() - (answers == test.public).mean())

    return saved_figure(digest(key, ratio), measure)


def _prepare(name: str) -> PreparedCut:
    scenario = find_scenario(name)
    return PreparedCut(load_workload(scenario), scenario.cut(), torch.device("cpu"))


def _run(scenario: str, **choices: Any) -> Report:
    return run_all([make_request(find_scenario(scenario), **choices)])[0]


def _effort(report: Report) -> str:
    """Name the effort of learning, with the epochs that it came to."""
    epochs = report.settings.get("epochs")
    return f"`{report.request.effort}`, {epochs:g} epochs" if epochs else MISSING


def _attacks(report: Report, attackers: dict[str, CloudAttacker]) -> Row:
    accuracies = attack_run(report, attackers) | {OUR_ATTACKER: report.private.best}
    return {name: percent(accuracy) for name, accuracy in accuracies.items()}
