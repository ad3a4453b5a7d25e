"""Checks on the strength of the built-in attackers."""

import tempfile
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shredder_core
from benchmarks import outsider
from benchmarks.processes import measure_command
from benchmarks.tables import markdown_table, run_all
from shredder_core.runs.store import Store
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.effort import EFFORTS, Effort
from shredder_core.spec.methods import DEFAULT_METHOD
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.system.files import atomic_path
from shredder_core.system.paths import home
from shredder_core.views.wording import MISSING, percent, rounded

LENET = find_scenario("lenet-mnist")
MLP_HIDDEN_UNITS = (256, 128)


def mlp_accuracy(report: Report) -> float:
    """Train scikit-learn's MLP on a run's exported traffic, and return its accuracy on the private label."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "traffic.npz"
        shredder_core.export_traffic(report, path)
        with np.load(path) as traffic:
            mlp = MLPClassifier(MLP_HIDDEN_UNITS, early_stopping=True, random_state=0)
            attacker = make_pipeline(StandardScaler(), mlp)
            attacker.fit(_as_vectors(traffic["z_attack"]), traffic["private_attack"])
            return float(attacker.score(_as_vectors(traffic["z_test"]), traffic["private_test"]))


def outside_attacker() -> str:
    """Compare our best attacker with one that shares no code with it."""
    requests = [
        make_request(LENET),
        make_request(LENET, settings={"lambda": 10}),
        make_request(LENET, method="shredder-private"),
        make_request(LENET, method="laplace", settings={"scale": 1.5}),
    ]
    rows = [
        {
            "Run on `lenet-mnist`": f"`{report.method}`, {report.setting}",
            "Our best attacker": percent(report.private.best),
            "scikit-learn's MLP": percent(mlp_accuracy(report)),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)


def efforts_on_mnist() -> str:
    """Show what each effort's attackers get from the same defence."""
    requests = [
        make_request(LENET, method=method, settings=settings, effort="standard", audit_effort=effort)
        for method, settings in ((DEFAULT_METHOD, {}), ("laplace", {"scale": 1.5}))
        for effort in EFFORTS
    ]
    rows = [
        {
            "Run on `lenet-mnist`": f"`{report.method}`, {report.setting}",
            "Audit": f"`{report.effort}`",
            "Best attacker": percent(report.private.best),
            "SSIM": rounded(report.reconstruction.ssim),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)


def against_the_outsider() -> str:
    """Compare each effort with the strong outsider, on the same rows of CIFAR-10."""
    rows = []
    for effort in EFFORTS:
        # The first run leaves the undefended audit in the cache, so the second's time is that of the defended one.
        undefended = _timed_run("cifar10-living", "conv2", "none", effort)
        run = _timed_run("cifar10-living", "conv2", "laplace", effort)
        rows.append(
            {
                "Attacker": f"`{effort}`",
                "Accuracy": percent(run.report.private.best),
                "SSIM": rounded(run.report.reconstruction.ssim),
                "Accuracy, undefended": percent(run.report.private.clean),
                "SSIM, undefended": rounded(run.report.reconstruction.clean_ssim),
                "Time": f"{run.seconds:.0f} s",
                "Time, undefended": f"{undefended.seconds:.0f} s",
                "Peak memory": f"{max(run.peak_bytes, undefended.peak_bytes) / 1e9:.1f} GB",
            }
        )
    result = outsider.attack_run(run.report.id)
    outsider_row = {
        "Attacker": "The outsider",
        "Accuracy": percent(result.accuracy),
        "SSIM": rounded(result.mean_ssim(run.report.reconstruction.rows)),
    }
    return markdown_table([*rows, dict.fromkeys(rows[0], MISSING) | outsider_row])


def photographs() -> str:
    """Reconstruct Imagenette's photographs from ResNet-18's `layer2` at each effort, with no defence."""
    rows = []
    for effort in EFFORTS:
        run = _timed_run("imagenette", "layer2", "none", effort)
        figures = run.report.reconstruction
        rows.append(
            {
                "Effort": f"`{effort}`",
                "SSIM": f"{rounded(figures.ssim)} ± {rounded(figures.ci95)}",
                "Floor": rounded(figures.floor_ssim),
                "Time": f"{run.seconds:.0f} s",
                "Peak memory": f"{run.peak_bytes / 1e9:.1f} GB",
            }
        )
    return markdown_table(rows)


class _TimedRun(BaseModel):
    """A run that was made as a command, with what it cost."""

    report: Report
    seconds: float
    peak_bytes: int


def _timed_run(scenario: str, cut: str, method: str, effort: Effort) -> _TimedRun:
    """Make a run as a real command. The result is saved, so that an interrupted benchmark goes on where it stopped."""
    request = make_request(find_scenario(scenario), cut=cut, method=method, effort=effort)
    path = home() / "benchmarks" / f"{request.id}.json"
    if not path.exists():
        with Store() as store:
            store.delete(request.id)  # A stored report would answer the command without any work.
        command = measure_command("run", scenario, "--cut", cut, "--method", method, "--effort", effort, "--json")
        report = Report.model_validate_json(command.output)
        with atomic_path(path) as scratch:
            scratch.write_text(
                _TimedRun(report=report, seconds=command.seconds, peak_bytes=command.peak_bytes).model_dump_json()
            )
    return _TimedRun.model_validate_json(path.read_text())


def _as_vectors(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1)
