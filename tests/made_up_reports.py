"""Finished reports with made-up figures, for testing what is said of them without running an audit."""

from shredder_core.analysis.verdict import conclude
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.figures import Accuracy
from shredder_core.spec.leaks import Private, Reconstruction
from shredder_core.spec.learning_record import Budget, Trial
from shredder_core.spec.report import AttackResult, Labels, Report
from shredder_core.spec.request import make_request

LENET = find_scenario("lenet-mnist")


def label(score, *, clean=0.95, floor=0.2, margin=0.01, **fields):
    """The attacks on a label whose classes are equally common, so that plain and balanced accuracy agree."""
    figures = {
        "best": score,
        "clean": clean,
        "floor": floor,
        "validation": score,
        "balanced": score,
        "balanced_clean": clean,
        "balanced_floor": floor,
        "attack_rows": 5000,
        **dict.fromkeys(["ci95", "balanced_ci95", "gain_ci95", "clean_gain_ci95"], margin),
    }
    return Private(**figures | fields)


def rare_label(score, *, clean=0.85, margin=0.04, auc=0.89):
    """The attacks on a label at 97:3, on which every plain accuracy is that of naming the common class."""
    plain = {"best": 0.972, "clean": 0.972, "floor": 0.97, "ci95": 0.005, "validation": 0.972}
    return label(score, clean=clean, floor=0.5, margin=margin).model_copy(update=plain | {"auc": auc, "clean_auc": 0.9})


def pictures(ssim, *, clean=0.9, floor=0.3, margin=0.005, **fields):
    margins = dict.fromkeys(["ci95", "gain_ci95", "clean_gain_ci95"], margin)
    figures = {"ssim": ssim, "clean_ssim": clean, "floor_ssim": floor, "validation": ssim, "attack_rows": 5000}
    return Reconstruction(**figures | margins | fields)


def plugin_attack(score, *, measure="accuracy", clean=0.95, floor=0.2):
    return AttackResult(
        name="guess",
        title="Guess",
        target="private label" if measure == "accuracy" else "input",
        status="finished",
        measure=measure,
        defended=score,
        clean=clean,
        floor=floor,
        ci95=0.01 if measure == "accuracy" else None,
    )


def concluded(private=None, reconstruction=None, *, request=None, scenario=LENET, **fields):
    """A finished run, by default of Laplace noise on `lenet-mnist`. `fields` replace those of its report."""
    request = request or make_request(LENET, method="laplace")
    report = Report.pending(request)
    report.status = "finished"
    report.labels = Labels(public="above 5", private="digit")
    report.accuracy = Accuracy(clean=0.99, defended=0.98, ci95=0.003, loss=0.01, loss_ci95=0.002)
    report.private = private or label(0.5)
    report.reconstruction = reconstruction or pictures(0.5)
    if request.budget is not None:
        report.settings[report.method_info.knob] = 1
        trials = [Trial(value=1, loss=0.01, margin=0.002, fits=True)]
        report.budget = Budget(points=request.budget, met=True, conclusive=True, trials=trials)
    report = report.model_copy(update=fields)
    conclude(report, scenario)
    return report
