"""The command, as real processes."""

import json
import signal
import subprocess

import numpy as np
import pytest
from helpers import ENDLESS, family, gone, shredder, shredder_json, started, until, workers

PROMISED = {
    "accuracy": {"clean", "defended", "ci95"},
    "mutual_information": {"clean", "defended", "independent", "loss", "upper_bound_bits"},
    "private": {"floor", "clean", "frozen", "retrained", "informed", "best"},
    "reconstruction": {"floor_ssim", "clean_ssim", "ssim", "psnr"},
    "seconds": {"learn", "audit"},
}


def learning(store):
    return until(lambda: next((report for report in store.reports() if report.history and report.active), None))


def test_a_run_is_reported_listed_shown_exported_and_not_repeated(home, tmp_path):
    report = shredder_json("run", "lenet-mnist", "--set", "epochs=3")
    assert {"id", "status", "scenario", "cut", "method", "settings", "seed"} <= set(report)
    assert all(keys <= set(report[part]) for part, keys in PROMISED.items())
    assert set(report["history"][0]) == {"epoch", "inverse_snr", "accuracy", "private_accuracy"}
    assert (report["status"], report["cut"], report["settings"]["lambda"]) == ("finished", "conv3", 1)
    assert shredder_json("run", "lenet-mnist", "--set", "epochs=3.0") == report
    assert shredder_json("runs") == [shredder_json("show", report["id"][:5])] == [report]
    assert report["verdict"][:60] in shredder("show", report["id"]).stdout

    shredder("export", report["id"], "--traffic", tmp_path / "new folder" / "sent.npz")
    traffic = np.load(tmp_path / "new folder" / "sent.npz")
    right = (traffic["prediction_test"] == traffic["public_test"]).mean()
    assert right == pytest.approx(report["accuracy"]["defended"], abs=report["accuracy"]["ci95"])
    assert "it is a folder" in shredder("export", report["id"], "--traffic", tmp_path, expect=2).stderr

    swept = shredder_json("sweep", "lenet-mnist", "--values", "0,1", "--set", "epochs=3")
    assert swept[1] == report
    assert swept[0]["mutual_information"]["loss"] < report["mutual_information"]["loss"]


def test_lists_are_arrays_of_named_objects(home):
    assert {"lenet-mnist", "lenet-mnist-digits"} <= {entry["name"] for entry in shredder_json("scenarios")}
    assert {"none", "laplace", "shredder", "shredder-private"} <= {entry["name"] for entry in shredder_json("methods")}
    assert shredder_json("runs") == []
    assert "conv3*" in shredder("scenarios").stdout
    assert "lambda=1.0" in shredder("methods").stdout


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
    done = shredder(*arguments.split(), "--json", expect=2)
    assert message in done.stderr
    assert (done.stdout, store.reports()) == ("", [])


def test_a_diverging_run_is_kept_as_failed(store):
    done = shredder("run", "lenet-mnist", "--method", "shredder", "--set", "learning_rate=1e5", expect=2)
    assert "diverged" in done.stderr
    assert [report.status for report in store.reports()] == ["failed"]


@pytest.mark.parametrize(
    ("how", "status"),
    [("flag", "cancelled"), ("ctrl-c", "cancelled"), ("kill worker", "interrupted"), ("kill command", "interrupted")],
)
def test_a_stopped_run_says_so_and_leaves_no_process(store, how, status):
    with started("run", "lenet-mnist", *ENDLESS, stderr=subprocess.PIPE) as command:
        run, everyone = learning(store), family(command)
        if how == "flag":
            store.queue.cancel(run.id)
        elif how == "kill worker":
            max(workers(command), key=lambda worker: worker.cpu_times().user).kill()
        else:
            command.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
        assert "Traceback" not in command.communicate(timeout=60)[1]
        until(lambda: gone(everyone), 20)
    (report,) = shredder_json("runs")
    assert (report["status"], command.returncode != 0) == (status, True)


def test_two_commands_share_one_job(store):
    arguments = "run", "lenet-mnist", "--method", "none", "--json"
    with started(*arguments, stdout=subprocess.PIPE) as one, started(*arguments, stdout=subprocess.PIPE) as other:
        first, second = (json.loads(command.communicate()[0]) for command in (one, other))
    assert first == second
    assert len(store.reports()) == 1
