"""The disk cache: damaged entries, its limit, and clearing it."""

import json
import time

import numpy as np
import pytest
from helpers import flip_bit, shredder_in_process

from shredder_core.system import cache


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHREDDER_HOME", str(tmp_path))


def use_entry(key, rows=1000):
    """Read or make an entry of 8 bytes a row."""
    time.sleep(0.02)  # The file system's clock is coarse.
    return cache.cached_rows(key, rows, lambda: [np.ones((rows, 1))])


@pytest.mark.parametrize("bytes_left", [0, 20, 140])
def test_a_truncated_file_is_rebuilt(bytes_left):
    rows = np.arange(40.0).reshape(10, 4)
    cache.cached_rows("rows", 10, lambda: [rows[:3], rows[3:]])
    cache.cached_arrays("arrays", lambda: {"rows": rows})
    for path in cache.folder().iterdir():
        path.write_bytes(path.read_bytes()[:bytes_left])
    assert np.array_equal(cache.cached_rows("rows", 10, lambda: [rows]), rows)
    assert np.array_equal(cache.cached_arrays("arrays", lambda: {"rows": rows})["rows"], rows)
    assert np.array_equal(cache.cached_rows("rows", 10, lambda: pytest.fail("computed again")), rows)


def test_a_file_with_a_bit_flipped_anywhere_is_rebuilt():
    rows = np.arange(12.0).reshape(3, 4)

    def check_both_entries():
        assert np.array_equal(cache.cached_rows("rows", 3, lambda: [rows]), rows)
        assert np.array_equal(cache.cached_arrays("arrays", lambda: {"a": rows})["a"], rows)

    check_both_entries()
    for position in range(max(path.stat().st_size for path in cache.folder().iterdir())):
        for path in cache.folder().iterdir():
            flip_bit(path, position % path.stat().st_size)
        check_both_entries()


def test_the_least_recently_used_entry_is_dropped(monkeypatch):
    monkeypatch.setenv("SHREDDER_CACHE_GB", "0.000025")  # Room for three entries.
    for key in "abcad":
        use_entry(key)
    assert sorted(path.stem for path in cache.folder().iterdir()) == ["a", "c", "d"]


def test_an_entry_larger_than_the_limit_is_returned_but_not_kept(monkeypatch):
    monkeypatch.setenv("SHREDDER_CACHE_GB", "0.000025")
    assert use_entry("large", 5000).sum() == 5000
    assert cache.size() == 0


def test_the_command_clears_the_cache():
    for key in "abc":
        use_entry(key)
    assert json.loads(shredder_in_process("cache", "--clear", "--json").stdout)["freed_bytes"] > 24_000
    assert cache.size() == 0


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("SHREDDER_CACHE_GB", "lots")
    assert "number of gigabytes" in shredder_in_process("cache", expect=2).stderr
