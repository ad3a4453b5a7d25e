"""The embedded Fashion-MNIST and State of the Union addresses, and making them from their sources."""

import gzip
import json
from itertools import combinations

import numpy as np
import pytest

from shredder_core import ShredderError
from shredder_core.data import addresses, fashion, speeches
from shredder_core.data.input_reader import InputReader
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.samples import sample_rows
from shredder_core.scenarios.storage import load_workload


@pytest.fixture(scope="module")
def passages():
    return speeches.passages()


def test_footwear_is_sandals_sneakers_and_boots():
    test = fashion.footwear().test
    assert np.unique(test.private[test.public == 1]).tolist() == [5, 7, 9]
    assert np.bincount(test.private).tolist() == [500] * 10


def test_the_subset_takes_no_picture_twice_and_tests_on_the_test_set(tmp_path, monkeypatch):
    for part, first in (("train", 0), ("t10k", 100)):
        numbers = np.arange(first, first + 50, dtype=np.uint8)
        pictures = gzip.compress(bytes(16) + numbers.repeat(28 * 28).tobytes())
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(pictures)
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + (numbers % 10).tobytes()))
    monkeypatch.setattr(fashion, "ROWS_PER_ARTICLE", {"train": 2, "holdout": 1, "attack": 1, "test": 3})
    fashion.write_subset(tmp_path, tmp_path / "subset.npz")
    with np.load(tmp_path / "subset.npz") as subset:
        learning = np.concatenate([subset[f"x_{name}"][:, 0, 0] for name in ("train", "holdout", "attack")])
        assert len(set(learning)) == 40
        assert learning.max() < 100 <= subset["x_test"].min()
        assert np.array_equal(subset["y_attack"], subset["x_attack"][:, 0, 0] % 10)


def test_addresses_are_packed_unchanged(tmp_path):
    record = {"year": 1801, "name": "A", "party": "none", "text": "It’s one line.\nAnd two."}
    (tmp_path / "1801_a.json").write_text(json.dumps(record))
    addresses.write_addresses(tmp_path, tmp_path / "packed.xz")
    assert addresses.read_addresses(tmp_path / "packed.xz") == [(1801, "A", "It’s one line.\nAnd two.")]


@pytest.mark.parametrize("write", [fashion.write_subset, addresses.write_addresses])
def test_a_wrong_source_is_refused_and_writes_nothing(write, tmp_path):
    with pytest.raises(ShredderError, match="Give the"):
        write(tmp_path, tmp_path / "archive")
    assert not list(tmp_path.iterdir())


def test_a_passage_is_whole_sentences_without_the_audience():
    first = "Mr. Speaker, " + "we build " * 10 + "roads."
    second = "They " + "go far " * 10 + "indeed!"
    too_long = "And " + "on " * 90 + "again."
    address = f"{first} [Applause] {second} {too_long} Goodbye."
    assert list(speeches.split_passages(address)) == [f"{first} {second}"]


def test_no_address_and_no_passage_is_in_two_splits(passages):
    for one, other in combinations(passages.values(), 2):
        assert not {(row.speaker, row.year) for row in one} & {(row.speaker, row.year) for row in other}
        assert not {row.text for row in one} & {row.text for row in other}


def test_every_split_has_every_speaker_within_his_era(passages):
    eras = [[int(year) for year in name.split("–")] for name in find_scenario("speeches").public.classes]
    for name, split in speeches.splits().named().items():
        assert len(set(split.private)) == 12
        for row, era in zip(passages[name], split.public, strict=True):
            assert eras[era][0] <= row.year <= eras[era][1]


def test_a_sample_that_is_typed_gives_the_tokens_that_the_run_used():
    workload = load_workload(find_scenario("speeches"))
    reader = InputReader(workload.input_format, workload.vocabulary)
    typed = [reader.typed(sample.text) for sample in workload.scenario.samples]
    assert np.array_equal(typed, workload.splits.test.inputs[sample_rows(workload.splits.test)])
    assert workload.scenario.samples[8].text.startswith("Tonight, I am directing NASA to develop")
