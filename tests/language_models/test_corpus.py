"""From a table of texts and authors to tokens with canaries."""

import gzip
import json
from collections import Counter

import pytest
from authored_texts import SENTENCES, authored_rows
from hypothesis import given
from hypothesis import strategies as st
from samples import sheet

from shredder_core.errors import ShredderError
from shredder_core.language_models import corpora
from shredder_core.language_models.corpus import MAX_PASSAGE_WORDS, make_corpus, passages_of, words_of
from shredder_core.language_models.dataset import BOUNDARY, make_dataset

ROWS = list(authored_rows())
CLEAN = sheet(["author", "text"], ROWS)


def add(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return corpora.corpus_id_for(folder / name, **options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I have a dream, in 1963!", ["i", "have", "a", "dream", "in", "1963"]),
        ("Cafe\u0301 à Paris", ["café", "à", "paris"]),
        ("मैं किताब पढ़ता हूँ", ["मैं", "किताब", "पढ़ता", "हूँ"]),
        ("我爱你", ["我", "爱", "你"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


@given(st.text())
def test_any_text_gives_passages_that_fit_a_row(text):
    assert all(4 <= len(passage.split()) <= MAX_PASSAGE_WORDS for passage in passages_of(text * 20))


def test_no_passage_is_in_two_splits_however_often_it_recurs():
    corpus = make_corpus("twice", ROWS + ROWS)
    passages = [text for author in corpus.authors for text in (*author.train, *author.validation, *author.test)]
    assert len(passages) == len(set(passages)) == sum(SENTENCES.values())


def test_each_author_gets_canaries_that_stand_in_training_as_often_as_they_say():
    dataset = make_dataset(make_corpus("made up", ROWS), seed=0)
    rows = dataset.train_with_canaries()
    planted = Counter((*tokens[:6], author) for tokens, author in zip(rows.tokens.tolist(), rows.authors, strict=True))
    canaries = dataset.canaries
    found = [
        planted[*tokens, BOUNDARY, author] for tokens, author in zip(canaries.tokens, canaries.authors, strict=True)
    ]
    assert found == canaries.repeats.tolist() == [0, 0, 0, 1, 2, 5, 10, 20] * len(SENTENCES)
    assert len(set(canaries.tokens[:, 0])) == len(canaries.tokens)


def test_the_speeches_keep_authors_with_much_text_and_with_little():
    corpus = corpora.load_corpus(corpora.SPEECHES).at_effort("standard")
    assert len(corpus.authors) == 20
    assert corpus.word_count == pytest.approx(200_000, rel=0.02)
    assert corpus.authors[0].word_count > 10 * corpus.authors[-1].word_count


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("semicolons.csv", "\ufeff" + sheet(["Author", "Text"], ROWS, ";").replace("\n", "\r\n")),
        ("wide.tsv", sheet(["speaker", "body"], ROWS, "\t").encode("utf-16")),
        ("packed.csv.gz", gzip.compress(CLEAN.encode())),
        ("lines.jsonl", "\n".join(json.dumps({"text": text, "author": author}) for author, text in ROWS)),
        ("spellings.csv", sheet(["author", "text"], [*ROWS[:-1], [" DEE ", ROWS[-1][1]]])),
    ],
    ids=["semicolons", "UTF-16", "compressed", "JSON Lines", "spellings"],
)
def test_a_table_as_people_save_it_gives_the_same_corpus(home, tmp_path, name, content):
    assert add(tmp_path, name, content) == add(tmp_path, "clean.csv", CLEAN)


def test_what_is_left_out_is_named(home, tmp_path):
    rows = [*ROWS, ["", "Nobody at all wrote this one."], ["eve", "Eve wrote only this one sentence."]]
    corpus = corpora.load_corpus(add(tmp_path, "posts.csv", sheet(["author", "text"], rows)))
    assert corpus.notices == ["Left out, with fewer than 30 sentences: 1 author.", "Left out, with no author: 1 row."]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", CLEAN, {"text": "txt"}, "Unknown column 'txt'. Did you mean text"),
        ("a.csv", CLEAN, {"author": "text"}, "cannot both be in the column"),
        ("a.csv", sheet(["who", "text"], ROWS), {}, "with --author. Its columns are: who, text"),
        ("a.csv", sheet(["author", "text"], ROWS[:80]), {}, "has 1 author with at least 30"),
        ("a.csv", sheet(["author", "text"], [[f"a{n % 2}", f"so it is {n}"] for n in range(99)]), {}, "too few words"),
        ("a.docx", CLEAN, {}, "is not a table"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-50], {}, "a.csv.gz"),
    ],
    ids=["misspelt", "one column twice", "no usual name", "one author", "few words", "no table", "cut short"],
)
def test_a_table_that_cannot_serve_is_refused_and_not_kept(home, tmp_path, name, content, options, message):
    with pytest.raises(ShredderError, match=message):
        add(tmp_path, name, content, **options)
    assert corpora.table_names() == {}


def test_a_table_past_the_limit_is_refused_unread(home, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(corpora.MAX_TABLE_MEGABYTES * 10**6 + 1)
    with pytest.raises(ShredderError, match="more than 100 MB"):
        corpora.corpus_id_for(tmp_path / "huge.csv")


def test_columns_without_a_table_are_refused():
    with pytest.raises(ShredderError, match="Give that table with --data"):
        corpora.corpus_id_for(None, text="body")
