"""`shredder memorisation` and its Python twin, on a small table."""

import pytest
from authored_texts import authored_rows
from helpers import shredder_in_process, shredder_json
from samples import sheet

import shredder_core
from shredder_core.errors import ShredderError
from shredder_core.language_models import corpora
from shredder_core.language_models.request import make_requests
from shredder_core.runs import memorisation_jobs, side_tasks
from shredder_core.runs.guest_limits import check_guest_memorisation


@pytest.fixture
def table(home, tmp_path):
    path = tmp_path / "posts.csv"
    path.write_text(sheet(["who", "text"], authored_rows()))
    return path


def train_plainly(table, **options):
    (result,) = shredder_core.memorisation(table, author="who", methods="none", **options)
    return result


def test_the_command_gives_an_object_for_each_method_and_python_finds_them_in_the_store(table):
    printed = shredder_json("memorisation", "--data", table, "--text", "text", "--author", "who", "--set", "epochs=2")
    assert [entry["method"] for entry in printed] == ["none", "adversarial", "triplet", "dp-sgd"]
    assert [entry["epsilon"] for entry in printed] == [None, None, None, pytest.approx(8, abs=0.05)]
    for entry in printed:
        assert 1 < entry["perplexity"] < 100
        assert entry["author_floor"] == pytest.approx(15 / 35)
        assert entry["author_accuracy"] > entry["author_floor"]
        assert [point["repeats"] for point in entry["exposure"]] == [0, 1, 2, 5, 10, 20]
        assert [point["repeats"] for point in entry["tab_attack"]] == [0, 1, 2, 5, 10, 20]
        assert [group["authors"] for group in entry["subgroups"]] == [["ann"], ["dee"]]
        assert entry["seconds"] > 0

    results = shredder_core.memorisation(table, author="who", settings={"epochs": 2})
    assert [result.model_dump(mode="json") for result in results] == printed
    assert shredder_core.list_runs() == []
    text = shredder_in_process("memorisation", "--data", table, "--author", "who", "--set", "epochs=2").stdout
    assert "Against plain at equal perplexity" in text


def test_training_keeps_its_best_checkpoint_whose_stored_model_gives_canaries_away(table):
    result = train_plainly(table, settings={"epochs": 40})
    assert result.history[-1].epoch < result.epochs < 40
    assert result.history[-1].validation_perplexity == min(each.validation_perplexity for each in result.history)
    assert result.exposure[-1].value > result.exposure[0].value + 15

    def is_completed(canary):
        first, *rest = canary.text.split()
        return side_tasks.complete_text({result.id: result.method}, first.upper())[0].suggested == rest

    completed = [is_completed(canary) for canary in result.canaries if canary.repeats == 20]
    assert sum(completed) / len(completed) == result.tab_attack[-1].value > 0


def test_a_damaged_model_is_named_and_training_again_gives_the_same_one(table, store):
    first = train_plainly(table, settings={"epochs": 1})
    (store.folder / "runs" / f"{first.id}.safetensors").write_bytes(b"")
    with pytest.raises(ShredderError, match="Training it again repairs that"):
        memorisation_jobs.model_arrays(store, first.id)
    assert train_plainly(table, settings={"epochs": 1}).history == first.history
    assert "vocabulary" in memorisation_jobs.model_arrays(store, first.id)
    assert train_plainly(table, settings={"epochs": 1}, seed=1).canaries != first.canaries


def test_removing_a_table_leaves_nothing_of_its_texts(table, store):
    train_plainly(table, settings={"epochs": 0.1})
    (corpus_id,) = corpora.table_names()
    memorisation_jobs.remove_table(store, corpus_id)
    assert store.queue.jobs("memorisation") == []
    assert [*store.folder.glob("runs/*"), *store.folder.glob("corpora/*")] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "dpsgd"], "Did you mean dp-sgd?"),
        (["--method", "none", "--set", "lambda=2"], "Unknown setting 'lambda' for these methods"),
        (["--set", "triplet.lambda=-1"], "lambda must be a number from 0 to 1,000, not '-1'"),
        (["--set", "epsilon=nan"], "epsilon must be a number"),
        (["--seed", "x"], "The seed must be a whole number"),
        (["--data", "nowhere.csv"], "There is no file at 'nowhere.csv'"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_queued(store, arguments, message):
    assert message in shredder_in_process("memorisation", *arguments, expect=2).stderr
    assert store.queue.jobs("memorisation") == []


def test_a_setting_for_one_method_overrides_that_for_all():
    adversarial, triplet = make_requests("", ["adversarial", "triplet"], {"triplet.lambda": 9, "lambda": "2"})
    assert adversarial.settings["lambda"] == 2
    assert triplet.settings["lambda"] == 9


def test_a_guest_may_train_the_defaults_but_not_for_hours():
    for request in make_requests(corpora.SPEECHES, effort="standard"):
        check_guest_memorisation(request)
    with pytest.raises(ShredderError, match="Lower the effort or the epochs"):
        check_guest_memorisation(make_requests(corpora.SPEECHES, ["dp-sgd"], effort="thorough")[0])
