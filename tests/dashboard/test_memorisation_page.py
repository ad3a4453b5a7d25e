"""The Memorisation page: its recorded models, who may use which texts, and a table's way through a real browser."""

import numpy as np
import pytest
from app_testing import open_page_fixture  # noqa: F401
from authored_texts import authored_rows
from browsing import button, choose
from helpers import dashboard
from playwright.sync_api import expect
from samples import sheet

from shredder_core.dashboard import backend
from shredder_core.dashboard.memorisation_models import ShownModels
from shredder_core.dashboard.memorisation_url import parse
from shredder_core.language_models import corpora, findings
from shredder_core.language_models.experiment import train_and_measure
from shredder_core.runs import memorisation_gallery, memorisation_jobs, side_tasks
from shredder_core.system.locks import Owner

STALE = f"The gallery is stale. Record it again with: {memorisation_gallery.COMMAND}"


@pytest.fixture
def recorded(recorded_gallery):
    return memorisation_gallery.find_all(memorisation_gallery.planned_requests())


@pytest.fixture
def in_this_process(monkeypatch):
    """Complete texts without starting a side worker."""
    monkeypatch.setattr(backend._query_worker, "call", lambda function, *arguments: function(*arguments))


def test_the_start_of_a_recorded_training_is_what_todays_code_gives(recorded):
    assert [result.method for result in recorded] == ["none", "adversarial", "triplet", "dp-sgd"], STALE
    request = memorisation_gallery.planned_requests()[0]
    corpus = corpora.load_corpus(corpora.SPEECHES)

    class Enough(Exception):
        pass

    def stop_at_the_second_checkpoint(result, stage, progress):
        if len(result.history) > 1:
            raise Enough(result)

    with pytest.raises(Enough) as stopped:
        train_and_measure(request, corpus, stop_at_the_second_checkpoint, "cpu")
    (fresh,) = stopped.value.args
    assert fresh.canaries == recorded[0].canaries, STALE
    assert fresh.history[1].perplexity == pytest.approx(recorded[0].history[1].perplexity, rel=0.01), STALE


def test_the_rounded_models_complete_canaries_as_the_measured_ones_did(recorded):
    for result in recorded:
        planted = [canary.text.split() for canary in result.canaries if canary.repeats == 5]
        completions = [side_tasks.complete_text({result.id: result.method}, words[0])[0] for words in planted]
        is_whole = [each.suggested == words[1:] for each, words in zip(completions, planted, strict=True)]
        assert np.mean(is_whole) == pytest.approx(result.tab_attack[3].value, abs=0.11)


def test_the_recording_shows_what_the_lesson_says(recorded):
    plain, *_, private = recorded
    assert plain.exposure[0].value == pytest.approx(1, abs=0.4)
    assert plain.tab_attack[-1].value == 1
    assert private.tab_attack[3].value == 0
    assert private.perplexity > 1.5 * plain.perplexity
    assert all(findings.at_equal_perplexity(result, plain) for result in recorded[1:])


def test_the_page_opens_on_recorded_charts_and_a_leaked_canary(open_page, recorded, in_this_process):
    app = open_page("memorisation")
    assert memorisation_gallery.COMMAND in " ".join(caption.value for caption in app.caption)
    assert len(app.get("plotly_chart")) == 5
    assert "leaked" in app.get("html")[-1].proto.body
    app.text_input[0].set_value("<b>zzzz</b>").run()
    assert "leaked" not in app.get("html")[-1].proto.body
    assert "The models do not know: " in " ".join(caption.value for caption in app.caption)


def test_recorded_models_are_never_mixed_with_new_ones(store, recorded):
    owner = Owner(store.folder)
    state = parse({"triplet.lambda": "9"}, []).state
    assert ShownModels.load(store, state).untrained == ["triplet"]
    store.queue.submit(memorisation_jobs.tasks_for(store, state.requests), owner.name)
    shown = ShownModels.load(store, state)
    assert not shown.is_recorded
    assert shown.results == []
    for job in shown.jobs:
        store.queue.cancel(job.id)
    assert ShownModels.load(store, state).is_recorded
    store.queue.submit(memorisation_jobs.tasks_for(store, state.requests[2:3]), owner.name)
    assert ShownModels.load(store, state).untrained == ["none", "adversarial", "dp-sgd"]
    owner.release()


def test_a_bad_part_of_the_address_is_named_and_the_rest_is_kept():
    parameters = {"methods": "triplet,none", "triplet.lambda": "9", "triplet.epsilon": "1", "x.y": "", "texts": "../a"}
    state, warnings = parse(parameters, [])
    assert len(warnings) == 3
    assert state.parameters() == {"texts": "speeches", "methods": "none,triplet", "triplet.lambda": "9"}


def test_a_guest_cannot_reach_the_hosts_texts(open_page, monkeypatch):
    columns = dict(zip(("author", "text"), map(list, zip(*authored_rows(), strict=True)), strict=True))
    corpus_id = corpora.add_table("mail.csv", columns)
    assert open_page("memorisation", texts=corpus_id).selectbox[0].value == corpus_id
    monkeypatch.setattr(backend, "is_host", lambda: False)
    app = open_page("memorisation", texts=corpus_id)
    assert app.selectbox[0].options == [corpora.SPEECHES_NAME]
    assert "is not one of" in app.warning[0].value
    assert not app.get("file_uploader")


def test_damaged_texts_are_named_and_can_be_removed(open_page, home):
    (home / "corpora").mkdir()
    (home / "corpora" / "abc.json").write_text("{")
    app = open_page("memorisation", texts="abc")
    assert "missing or damaged" in app.error[0].value
    next(each for each in app.button if each.label == "Remove for good").click().run()
    assert corpora.table_names() == {}


def test_a_host_uploads_texts_trains_on_them_and_removes_them(page, store, tmp_path):
    rows = [[f"<i>{author}</i>", text] for author, text in authored_rows()]
    (tmp_path / "mail.csv").write_text(sheet(["who", "text"], rows, ";"))
    with dashboard() as server:
        page.goto(f"{server.url}/memorisation?methods=none")
        expect(page.get_by_text("Press Train")).to_be_visible()
        page.get_by_text("Your own texts").click()
        page.locator("input[type=file]").set_input_files(tmp_path / "mail.csv")
        button(page, "Use these texts").click()
        expect(page.get_by_text("Its columns are: who, text")).to_be_visible()
        choose(page, "Author column", "who")
        button(page, "Use these texts").click()
        expect(page.get_by_role("combobox", name="Texts")).to_have_value("mail.csv")
        page.get_by_text("Advanced").click()
        page.get_by_role("spinbutton", name="Plain training: Epochs").fill("3")
        button(page, "Train").first.click()
        expect(page.get_by_text("Plain training reaches perplexity")).to_be_visible()
        (job,) = store.queue.jobs("memorisation")
        assert job.arguments["settings"] == {"epochs": 3}

        assert "by <i>ann</i>" in page.get_by_role("combobox", name="A canary").input_value()
        page.get_by_role("textbox", name="Type its first words").fill("Anna ANNB")
        expect(page.locator(".completions .typed")).to_have_text("anna annb")
        button(page, "Remove these texts").click()
        button(page, "Remove for good").click()
        expect(page.get_by_text("Press Train")).to_be_visible()
        assert corpora.table_names() == {}
