"""Recovered words, marked in the text that they came from."""

from types import SimpleNamespace

import numpy as np

from shredder_core.data.text import opening
from shredder_core.spec.query_trace import Display, Prediction, QueryOutcome, QueryTrace
from shredder_core.spec.task import CLASSES
from shredder_core.views.marked_text import recovered_words_cell, text_cell
from shredder_core.views.query_trace import trace_table
from shredder_core.views.sample_grids import stored_sample_cell


def stored(line):
    return np.frombuffer(line.encode().ljust(400), np.uint8)


def test_right_guesses_are_marked_wherever_they_stand_and_wrong_ones_are_listed():
    assert recovered_words_cell("Space, not spaces: a space-station.", "*space moon *station") == (
        '<td class="words"><mark>Space</mark>, not spaces: a <mark>space</mark>-<mark>station</mark>.'
        '<small class="guesses">Wrong guesses: moon</small></td>'
    )


def test_a_word_is_marked_however_it_was_spelled():
    cell = recovered_words_cell("Cafe\u0301 STRAßE 北京", "*caf\u00e9 *strasse *京")
    assert cell == '<td class="words"><mark>Caf\u00e9</mark> <mark>STRAßE</mark> 北<mark>京</mark></td>'


def test_a_right_guess_beyond_what_is_shown_is_not_lost():
    cell = stored_sample_cell(stored("*sea *tide wing"), "Words", stored("wave sea boat"))
    assert "wave <mark>sea</mark> boat<small" in cell
    assert "Also recovered: <mark>tide</mark>" in cell


def test_many_wrong_guesses_are_counted():
    assert "w6, w7 and 12 more<" in recovered_words_cell("", " ".join(f"w{number}" for number in range(20)))


def test_text_stays_text():
    cell = recovered_words_cell("<img src=x> &amp; <b>", "*img *amp <i> *<u>")
    assert "&lt;<mark>img</mark> src=x&gt; &amp;<mark>amp</mark>; &lt;b&gt;" in cell
    assert "<i>" not in cell
    assert "<u>" not in cell
    assert text_cell("*a <b>") == '<td class="words">*a &lt;b&gt;</td>'


def test_a_long_text_is_cut_between_words():
    assert opening("seven\n" * 100) == "seven " * 66 + "…"


def test_a_trace_marks_its_own_input_and_names_each_cell():
    answer = Prediction(name="then", probability=1)
    outcome = QueryOutcome(
        sent=Display(picture="data:,"), first_values=[], answer=answer, guess=None, recovered=Display(text="*sea")
    )
    trace = QueryTrace(
        input=Display(text="The sea."), activation=outcome.sent, noise=None, clean=outcome, defended=outcome
    )
    report = SimpleNamespace(labels=SimpleNamespace(public="era", private=None), task_info=CLASSES)
    table = trace_table(trace, report, [], None)
    assert '<td data-heading="Attacker&#x27;s reconstruction" class="words">The <mark>sea</mark>.<small>' in table
