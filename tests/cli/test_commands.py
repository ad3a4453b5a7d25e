"""The commands: what they print, how they refuse bad input, and how they stop."""

import json
import shutil
import signal
import subprocess

import numpy as np
import pytest
import typer
from helpers import ENDLESS, family, gone, shredder, shredder_in_process, shredder_json, started, until, workers

import shredder_core
from shredder_core.cli.commands import cli

DOCUMENTED_KEYS = {
    "accuracy": {"clean", "defended", "ci95"},
    "mutual_information": {"clean", "defended", "independent", "loss", "upper_bound_bits"},
    "private": {"floor", "clean", "frozen", "retrained", "informed", "best"},
    "reconstruction": {"floor_ssim", "clean_ssim", "ssim", "psnr"},
    "seconds": {"learn", "audit"},
}


def printed_json(*arguments):
    return json.loads(shredder_in_process(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def finished_home(session_home, tmp_path_factory):
    """The folder of a store in which a real process has done one run, and the report that it printed."""
    folder = tmp_path_factory.mktemp("commands")
    (folder / "cache").symlink_to(session_home / "cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHREDDER_HOME", str(folder))
        return folder, shredder_json("run", "lenet-mnist", "--set", "epochs=3")


@pytest.fixture
def report(finished_home, home):
    """The printed report of the only run in this test's store."""
    folder, printed = finished_home
    shutil.copytree(folder, home, ignore=shutil.ignore_patterns("cache"), dirs_exist_ok=True)
    return printed


def test_a_run_prints_its_report(report):
    assert {"id", "status", "scenario", "cut", "method", "settings", "seed"} <= set(report)
    for part, keys in DOCUMENTED_KEYS.items():
        assert keys <= set(report[part])
    assert set(report["history"][0]) == {"epoch", "inverse_snr", "accuracy", "private_accuracy"}
    assert report["status"] == "finished"
    assert report["cut"] == "conv3"
    assert report["settings"]["lambda"] == 1


def test_an_equivalent_run_is_answered_from_the_store(report):
    assert printed_json("run", "lenet-mnist", "--set", "epochs=3.0") == report


def test_a_run_is_listed_and_shown(report):
    assert printed_json("runs") == [report]
    assert printed_json("show", report["id"][:5]) == report
    assert report["verdict"][:60] in shredder_in_process("show", report["id"]).stdout


def test_exported_traffic_has_the_runs_accuracy(report, tmp_path):
    path = tmp_path / "new folder" / "sent.npz"
    shredder_in_process("export", report["id"], "--traffic", path)
    traffic = np.load(path)
    accuracy = (traffic["prediction_test"] == traffic["public_test"]).mean()
    assert accuracy == pytest.approx(report["accuracy"]["defended"], abs=report["accuracy"]["ci95"])


def test_an_export_does_not_replace_a_folder(report, tmp_path):
    assert "it is a folder" in shredder_in_process("export", report["id"], "--traffic", tmp_path, expect=2).stderr


def test_a_sweep_runs_each_value_and_reuses_finished_runs(report):
    weakest, default = shredder_json("sweep", "lenet-mnist", "--set", "epochs=3", "--values", "0,1")
    assert default == report
    assert weakest["mutual_information"]["loss"] < default["mutual_information"]["loss"]


def test_lists_are_arrays_of_named_objects(home):
    assert {"lenet-mnist", "lenet-mnist-digits"} <= {entry["name"] for entry in printed_json("scenarios")}
    assert {"none", "laplace", "shredder", "shredder-private"} <= {entry["name"] for entry in printed_json("methods")}
    assert printed_json("runs") == []


def test_tables_show_the_defaults(home):
    assert "conv3*" in shredder_in_process("scenarios").stdout
    assert "lambda=1.0" in shredder_in_process("methods").stdout


def test_every_argument_and_option_has_help_text():
    commands = typer.main.get_command(cli).commands
    assert len(commands) > 10
    without_help = [
        f"{name} {parameter.name}"
        for name, command in commands.items()
        for parameter in command.params
        if not parameter.help
    ]
    assert without_help == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nothing", "Choose from: lenet-mnist"),
        ("run lenet-mnist --cut [red]x", "'[red]x'"),
        ("run lenet-mnist --set lambda", "NAME=VALUE"),
        ("run lenet-mnist --set lambda=-1", "from 0 to"),
        ("run lenet-mnist --device tpu", "Choose from: auto"),
        ("sweep lenet-mnist --values 1,nan", "not 'nan'"),
        ("sweep lenet-mnist --seeds 0", "from 1 to 100"),
        ("show abc", "no runs yet"),
        ("export abc", "--traffic"),
    ],
)
def test_bad_input_exits_with_2_and_changes_nothing(store, arguments, message):
    command = shredder_in_process(*arguments.split(), "--json", expect=2)
    assert message in command.stderr
    assert command.stdout == ""
    assert store.reports() == []


def test_the_dashboard_listens_beyond_loopback_only_if_shared(home):
    assert "Add --share" in shredder("app", "--address", "0.0.0.0", expect=2).stderr


def test_a_short_access_code_is_refused(home):
    command = shredder("app", "--share", "--address", "127.0.0.1", "--access-code", "1", expect=2)
    assert "at least 6" in command.stderr


def test_a_diverging_run_is_kept_as_failed(store):
    command = shredder("run", "lenet-mnist", "--method", "shredder", "--set", "learning_rate=1e5", expect=2)
    assert "diverged" in command.stderr
    assert [report.status for report in store.reports()] == ["failed"]


def cancel_in_the_store(command, store, run):
    store.queue.cancel(run.id)


def press_ctrl_c(command, store, run):
    command.send_signal(signal.SIGINT)


def kill_the_worker(command, store, run):
    max(workers(command), key=lambda worker: worker.cpu_times().user).kill()


def kill_the_command(command, store, run):
    command.kill()


@pytest.mark.parametrize(
    ("stop", "status"),
    [
        (cancel_in_the_store, "cancelled"),
        (press_ctrl_c, "cancelled"),
        (kill_the_worker, "interrupted"),
        (kill_the_command, "interrupted"),
    ],
)
def test_a_stopped_run_says_so_and_leaves_no_process(store, stop, status):
    with started("run", "lenet-mnist", *ENDLESS, stderr=subprocess.PIPE) as command:
        (run,) = until(lambda: [report for report in store.reports() if report.history and report.active])
        processes = family(command)
        stop(command, store, run)
        assert "Traceback" not in command.communicate(timeout=60)[1]
        until(lambda: gone(processes), 20)
    assert command.returncode != 0
    assert [report.status for report in shredder_core.list_runs()] == [status]


def test_two_commands_share_one_job(tiny, store):
    arguments = "run", tiny, "--method", "none", "--json"
    with started(*arguments, stdout=subprocess.PIPE) as one, started(*arguments, stdout=subprocess.PIPE) as other:
        first, second = (json.loads(command.communicate()[0]) for command in (one, other))
    assert first == second
    assert len(store.reports()) == 1
