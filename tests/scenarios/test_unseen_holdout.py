"""A network that was trained elsewhere has its budgets checked on rows that it never saw."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import shredder_core
from shredder_core import ShredderError
from shredder_core.analysis.seen_rows import seen_rows_warnings
from shredder_core.data.splits import split_indices
from shredder_core.data.unseen_holdout import hold_out_unseen_rows
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.scenarios import registry
from shredder_core.scenarios.importing.preview import preview
from shredder_core.scenarios.live import live_workload
from shredder_core.scenarios.recipes import make_recipe
from shredder_core.scenarios.storage import load_workload, workload_for
from shredder_core.spec.learning_record import Budget
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request


def choose(**counts):
    parts = np.repeat(list(counts), list(counts.values()))
    public = np.arange(len(parts)) % 2
    plain = split_indices(public, None, parts)
    return plain, hold_out_unseen_rows(plain, public, None, parts)


@pytest.mark.parametrize("part", ["val", "test"])
def test_the_hold_out_comes_from_the_unseen_part_and_the_attack_split_stays(part):
    plain, choice = choose(train=900, **{part: 500})
    assert choice.is_unseen
    assert len(choice.indices["holdout"]) == 150
    assert sorted([*choice.indices["holdout"], *choice.indices["test"]]) == list(range(900, 1400))
    assert list(choice.indices["attack"]) == list(plain["attack"])
    assert sorted([*choice.indices["train"], *choice.indices["attack"]]) == list(range(900))


def test_a_val_part_beside_a_test_part_is_unseen_already():
    plain, choice = choose(train=200, val=30, test=40)
    assert choice == (plain, True, ())


@pytest.mark.parametrize(("counts", "notice"), [({}, "not known on which rows"), ({"test": 27}, "too few to share")])
def test_without_enough_unseen_rows_the_splits_stay_and_a_notice_says_so(counts, notice):
    plain, choice = choose(train=200, **counts)
    assert choice.indices is plain
    assert not choice.is_unseen
    assert notice in choice.notices[0]


@pytest.fixture
def numbered_rows(tmp_path):
    """Rows whose last value is 1 if they are in the test part."""
    random = np.random.default_rng(0)
    arrays = {}
    for part, count in (("train", 200), ("test", 100)):
        values = random.normal(size=(count, 3))
        values[:, -1] = part == "test"
        arrays |= {f"x_{part}": values, f"y_{part}": values[:, 0] > 0}
    np.savez(tmp_path / "rows.npz", **arrays)
    return tmp_path / "rows.npz"


def unseen_share_of_holdout(name):
    return load_workload(registry.find_scenario(name)).splits.holdout.inputs[:, -1].mean()


def test_given_weights_move_the_hold_out_and_a_network_trained_here_does_not(home, tmp_path, numbered_rows):
    torch.save(build("mlp", 2, (3,)).state_dict(), tmp_path / "weights.pt")
    options = {"network": "mlp", "weights": tmp_path / "weights.pt"}
    given = shredder_core.add_scenario("given", numbered_rows, **options)
    assert given["sizes"] == {"train": 160, "holdout": 30, "attack": 40, "test": 70}
    assert unseen_share_of_holdout("given") == 1
    assert "30 holdout" in preview(make_recipe("given", data=numbered_rows, **options)).facts["Splits"]
    assert shredder_core.add_scenario("ours", numbered_rows, epochs=1)["sizes"]["test"] == 100
    assert unseen_share_of_holdout("ours") == 0


def test_a_function_that_returns_a_trained_network_moves_the_hold_out(home, tmp_path, numbered_rows):
    (tmp_path / "sign_network.py").write_text(
        "import torch\n"
        "def make():\n"
        "    network = torch.nn.Sequential(torch.nn.Linear(3, 2, bias=False), torch.nn.Linear(2, 2, bias=False))\n"
        "    network[0].weight.data = torch.tensor([[-1.0, 0, 0], [1, 0, 0]])\n"
        "    network[1].weight.data = torch.eye(2)\n"
        "    return network\n"
    )
    shredder_core.add_scenario("sign", numbered_rows, network=f"{tmp_path / 'sign_network.py'}:make")
    assert unseen_share_of_holdout("sign") == 1


def live_objects():
    with seeded(0, "live"):
        network = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2))
        rows = torch.randn(300, 5)
    network[2].bias.data -= network(rows).mean(0).detach()  # so that it gives both answers
    labels = network(rows).argmax(1)
    return network, TensorDataset(rows[:200], labels[:200]), TensorDataset(rows[200:], labels[200:])


def test_live_objects_still_match_a_run_that_was_made_with_release_1s_splits():
    network, data, test_data = live_objects()
    live = live_workload(network, data, test_data)
    assert len(live.splits.test) == 70
    stored = make_request(live.as_in_release_1().scenario, method="none")
    assert np.array_equal(np.sort(workload_for(stored, live).splits.test.inputs, 0), np.sort(test_data.tensors[0], 0))
    with pytest.raises(ShredderError, match="not the network and data"):
        workload_for(stored, live_workload(network, test_data, data))


def test_a_budget_on_rows_that_the_network_knows_by_heart_gives_a_warning(home):
    network, data, test_data = live_objects()
    rows, labels = test_data.tensors
    half_wrong = TensorDataset(rows[:24], torch.cat([labels[:12], 1 - labels[12:24]]))
    report = shredder_core.run(network, data, test_data=half_wrong, method="laplace", budget=5)
    assert report.budget.holdout_accuracy == 1
    assert any("100.0% of the time on the hold-out split but 50.0%" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("is_unseen", "notices", "holdout_accuracy", "expected"),
    [
        (True, (), 0.905, ""),
        (True, (), 0.99, "may have been trained on the hold-out's rows"),
        (True, ("The network was trained for 3 epochs on the 80 training rows.",), 0.99, "was trained on neither"),
        (False, (), 0.9, "Give more rows that it never saw"),
        (None, (), 0.9, "Add the scenario again"),
        (None, ("The network was trained for 3 epochs on the 80 training rows.",), 0.9, ""),
    ],
)
def test_what_a_budgeted_run_says_of_its_hold_out(is_unseen, notices, holdout_accuracy, expected):
    update = {"holdout_is_unseen": is_unseen, "notices": notices, "embedded_data": None}
    scenario = registry.find_scenario("lenet-mnist").model_copy(update=update)
    report = Report.pending(make_request(scenario, method="laplace", budget=2))
    report.accuracy.clean = 0.9
    assert seen_rows_warnings(report, scenario) == []
    report.budget = Budget(points=2, met=True, conclusive=True, trials=[], holdout_accuracy=holdout_accuracy)
    warnings = seen_rows_warnings(report, scenario)
    assert [expected in warning for warning in warnings] == ([True] if expected else [])
