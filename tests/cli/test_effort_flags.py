"""`--effort` on the commands, and attacking a run harder with `shredder attack`."""

import json

import pytest
from helpers import shredder, shredder_in_process

import shredder_core
from shredder_core.cli.jobs import _progress_bar
from shredder_core.runs.queue import Job


@pytest.mark.parametrize(
    "command",
    [
        "add new --data nothing.npz --effort",
        "attack abc --effort",
        *(f"{name} lenet-mnist --effort" for name in ("run", "sweep", "compare", "cuts")),
        *(f"{name} lenet-mnist --audit-effort" for name in ("run", "sweep", "compare", "cuts")),
    ],
)
def test_an_unknown_effort_is_refused(home, command):
    assert "quick, standard or thorough, not 'hard'" in shredder_in_process(*command.split(), "hard", expect=2).stderr


def test_attacking_harder_makes_the_audit_alone_and_every_command_follows(tiny):
    run = shredder_core.run(tiny, method="laplace")
    result = json.loads(shredder("attack", run.id, "--effort", "standard", "--json").stdout)
    assert result["id"] == run.id
    assert result["effort"] == "standard"
    assert result["repeats"] is None
    for key in ("verdict", "private", "reconstruction"):
        assert result[key] == result["report"][key]
    for command in (["show", run.id], ["run", tiny, "--method", "laplace"]):
        assert json.loads(shredder_in_process(*command, "--json").stdout) == result["report"]

    again = shredder_in_process("attack", run.id, "--effort", "quick")
    assert "already has a standard audit, so it is not audited again" in again.stderr
    assert result["verdict"] in " ".join(again.stdout.split())


def test_a_bad_flag_is_refused_before_the_audit_starts(tiny):
    run = shredder_core.run(tiny, method="none")
    refusal = shredder_in_process("attack", run.id, "--effort", "thorough", "--likelihood", expect=2)
    assert "has no pictures" in refusal.stderr
    assert shredder_core.get_run(run.id).effort == "quick"


def test_a_log_gets_one_line_for_each_stage_with_the_time_left(capsys):
    def job(stage, seconds_left):
        result = json.dumps({"seconds_left": seconds_left})
        return Job("a", "run", "{}", "running", result, None, stage, 0.5, "", "", None)

    with _progress_bar() as show_progress:
        for stage, seconds_left in [("Learning", None), ("Attacking", 240), ("Attacking", 20)]:
            show_progress([job(stage, seconds_left)])
    assert capsys.readouterr().err.splitlines() == ["Learning", "Attacking (about 4 minutes left)"]
