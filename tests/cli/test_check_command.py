"""`shredder check` and its Python twin: exit codes, JSON and the HTML report."""

import json
import shutil

import pytest
from helpers import ROOT, shredder_in_process
from made_up_reports import LENET, label
from made_up_store import change_row, stored_audit, stored_run

import shredder_core
from shredder_core.runs.tasks import run_task
from shredder_core.spec.request import make_request


def test_the_exit_code_says_whether_the_limits_hold(store):
    run = stored_run(store)
    passing = shredder_in_process("check", run.id[:5], "--max-loss", 2, "--max-attacker", 0.6, "--max-ssim", 0.6)
    assert "every limit holds" in passing.stdout
    failing = shredder_in_process("check", run.id, "--max-loss", 2, "--max-attacker", 0.3, "--json", expect=1)
    assert json.loads(failing.stdout) == shredder_core.check(run, max_loss=2, max_attacker=0.3).model_dump()
    unsure = stored_run(store, label(0.2, attack_rows=20), seed=1)
    assert "inconclusive" in shredder_in_process("check", unsure.id, "--max-attacker", 1, expect=1).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "at least one limit"), (["--max-tokens", 0.5], "cannot be checked"), (["--max-loss", "nan"], "0 to 100")],
)
def test_bad_limits_exit_with_2(store, flags, message):
    assert message in shredder_in_process("check", stored_run(store).id, *flags, expect=2).stderr


def test_a_run_without_results_exits_with_2(store):
    task = run_task(make_request(LENET))
    store.queue.submit([task], "gone")
    assert "is interrupted" in shredder_in_process("check", task.id, "--max-loss", 2, expect=2).stderr
    assert "no run" in shredder_in_process("check", "zz", "--max-loss", 2, expect=2).stderr


def test_a_run_whose_file_is_damaged_exits_with_2(store):
    run = stored_run(store)
    path = store.artefacts_file(run.id)
    path.write_bytes(path.read_bytes()[:100])
    message = shredder_in_process("check", run.id, "--max-loss", 50, expect=2).stderr
    assert "is missing or damaged" in message
    assert "To repair it" in message


def test_the_hardest_audit_is_checked_and_its_loss_does_not_let_the_run_pass(store):
    run = stored_run(store)
    audit_id = stored_audit(store, run, attacker=0.9)
    assert shredder_core.check(run, max_attacker=0.6).limits[0].outcome == "fail"
    change_row(store, audit_id)
    result = shredder_core.check(run, max_attacker=0.6)
    assert not result
    assert "standard audit is damaged" in str(result)


def test_a_run_of_release_1_confirms_no_limit_on_an_attacker_and_its_report_says_so(home, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/v1/store", home, dirs_exist_ok=True)
    path = tmp_path / "report.html"
    shredder_in_process("check", "555c", "--max-loss", 100, "--max-attacker", 1, "--report", path, expect=1)
    limits = path.read_text("utf-8").partition("<h2>Limits</h2>")[2].partition("<h2>")[0]
    assert "does not pass: 1 limit could not be confirmed" in limits
    assert ">pass</b>" in limits
    assert "shredder check 555c656b00 --max-loss 100 --max-attacker 1" in limits
