"""Figures may change only when ENGINE does, or stored runs and the cache would go on giving the old ones.

After raising ENGINE, run this file with SHREDDER_RECORD_FIGURES=1. That refuses to record an engine twice.
"""

import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from made_up_audits import allow_steps, audit, transparent_workload

from shredder_core.audit import public_photographs
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.audit_plan import FIRST_PASS_WORK, plan_classifier, plan_decoder
from shredder_core.spec.request import ENGINE

RECORD = Path(__file__).with_name("engine_figures.json")
# Another processor adds numbers in another order, and training magnifies the difference.
TOLERANCE = 0.005


def figures_of(report):
    figures = {
        "accuracy": report.accuracy.defended,
        "1/SNR": report.noise.inverse_snr,
        "distance correlation": report.geometry.distance_correlation,
        "MI": report.mutual_information.defended,
        "bits": report.private.bits,
        "clean bits": report.private.clean_bits,
        "SSIM": report.reconstruction.ssim,
        "clean SSIM": report.reconstruction.clean_ssim,
        "floor SSIM": report.reconstruction.floor_ssim,
    }
    for target, curves in (("label", report.private.curves), ("input", report.reconstruction.curves)):
        figures |= {f"steps of {curve.network}, {target}, {curve.traffic}": curve.max_steps for curve in curves}
    return {name: value for name, value in figures.items() if value is not None}


def measure(patch, home):
    scenario = find_scenario("resnet-mnist")
    figures = {"first pass": dict(FIRST_PASS_WORK)}
    for effort in ("standard", "thorough"):
        for plan in (plan_classifier, plan_decoder):
            figures[f"{plan.__name__}, {effort}"] = asdict(plan(scenario, scenario.cut("layer2"), effort))

    allow_steps(patch, home, 20)
    for module in ("optimiser", "mixed_precision"):
        patch.setattr(f"shredder_core.ml.{module}.has_fast_bfloat16", lambda device: False)
    random = np.random.default_rng(0)
    values = random.normal(size=(600, 6)).astype(np.float32)
    rows = transparent_workload(values, (values[:, 0] + random.normal(size=600) > 0).astype(int), test_rows=200)
    for method in ("shredder", "shredder-self-supervised", "bottleneck", "nopeek"):
        figures[method] = figures_of(audit(rows, method=method, settings={"epochs": 5}).report)
    figures["laplace"] = figures_of(audit(rows, method="laplace").report)
    crops = public_photographs.random_crops((1, 16, 16), random)[:240]
    pictures = transparent_workload(crops, np.arange(240) % 3, kind="picture", test_rows=60)
    figures["pictures"] = figures_of(audit(pictures, method="gaussian", audit_effort="thorough").report)
    return figures


def test_figures_change_only_with_the_engine(tmp_path, monkeypatch):
    recorded = json.loads(RECORD.read_text())
    figures = measure(monkeypatch, tmp_path)
    if os.environ.get("SHREDDER_RECORD_FIGURES") and recorded["engine"] < ENGINE:
        recorded = {"engine": ENGINE, "figures": figures}
        RECORD.write_text(json.dumps(recorded, indent=2) + "\n")
    assert recorded["engine"] == ENGINE, "ENGINE has changed. Run this test with SHREDDER_RECORD_FIGURES=1."
    for name, expected in recorded["figures"].items():
        assert figures[name] == pytest.approx(expected, rel=TOLERANCE, abs=TOLERANCE), f"Raise ENGINE: {name} changed."
