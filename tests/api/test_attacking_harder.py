"""Effort in Python: learning at one, attacking a finished run at a higher one, and falling back to the CPU."""

import pytest
import torch

import shredder_core
from shredder_core import ShredderError
from shredder_core.experiment import pipeline
from shredder_core.experiment.learning import DefenceTrainer


def test_a_defence_learns_for_as_long_as_the_effort_says(tiny):
    quick, standard = (
        shredder_core.run(tiny, method="scrunch", effort=effort, audit_effort="quick")
        for effort in ("quick", "standard")
    )
    assert quick.settings["epochs"] == pytest.approx(standard.settings["epochs"] / 3, rel=0.01)


def test_attacking_harder_learns_nothing_and_gives_the_figures_of_a_run_with_that_audit(tiny, monkeypatch):
    direct = shredder_core.run(tiny, method="bottleneck", audit_effort="standard")
    quick = shredder_core.run(tiny, method="bottleneck")
    monkeypatch.delattr(DefenceTrainer, "train")
    updates = []
    harder = shredder_core.attack(quick, effort="standard", progress=updates.append)

    identity = {"id", "request", "created"}
    assert harder.model_dump(include=identity) == quick.model_dump(include=identity)
    assert harder.model_dump(exclude={*identity, "seconds"}) == direct.model_dump(exclude={*identity, "seconds"})
    assert harder.command == direct.command
    assert {(update.id, update.effort) for update in updates} == {(quick.id, "standard")}


def test_an_effort_that_the_run_has_changes_nothing_and_says_so(tiny, caplog):
    report = shredder_core.run(tiny, method="none")
    assert shredder_core.attack(report, effort="quick") == report
    assert "already has a quick audit" in caplog.text


@pytest.fixture
def break_accelerator(monkeypatch):
    """A function that makes the automatic device a GPU, on which the pipeline's next call raises an error."""

    def break_with(function_name, error):
        errors = [error]
        function = getattr(pipeline, function_name)

        def fail_once(*arguments):
            if errors:
                raise errors.pop()
            return function(*arguments)

        monkeypatch.setattr(pipeline, function_name, fail_once)
        monkeypatch.setattr("shredder_core.runs.handlers.choose_device", lambda: torch.device("cuda"))

    return break_with


def test_an_audit_falls_back_to_the_cpu_when_the_device_fails(tiny, break_accelerator):
    report = shredder_core.run(tiny, method="none")
    break_accelerator("audit_again", RuntimeError("CUDA out of memory"))
    harder = shredder_core.attack(report, effort="standard")
    assert harder.effort == "standard"
    assert harder.warnings[-1] == "This ran on the CPU, because cuda failed: 'CUDA out of memory'"


@pytest.mark.parametrize("error", [RuntimeError("shapes differ"), TypeError("shapes differ")], ids=repr)
def test_a_programs_fault_fails_the_job_and_is_not_tried_again_on_the_cpu(tiny, break_accelerator, error):
    report = shredder_core.run(tiny, method="none")
    break_accelerator("audit_again", error)
    with pytest.raises(ShredderError, match=r"standard audit did not finish.*keeps its figures.*shapes differ"):
        shredder_core.attack(report, effort="standard")
    assert shredder_core.get_run(report.id) == report

    break_accelerator("run", error)
    with pytest.raises(ShredderError, match="shapes differ"):
        shredder_core.run(tiny, method="laplace")


def test_a_device_that_the_user_named_is_never_replaced(tiny, break_accelerator):
    break_accelerator("run", RuntimeError("CUDA error: unknown error"))
    with pytest.raises(ShredderError, match="CUDA error"):
        shredder_core.run(tiny, method="none", device="cpu")
