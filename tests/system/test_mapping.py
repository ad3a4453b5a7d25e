"""Arrays that are larger than memory, and systems on which a mapped file cannot be replaced or deleted."""

import errno
import mmap
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, shredder_in_process

from shredder_core import ShredderError
from shredder_core.scenarios import registry
from shredder_core.system import cache, mapping

ROWS = np.arange(12.0).reshape(3, 4)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHREDDER_HOME", str(tmp_path))


def cached():
    return cache.cached_rows("rows", 3, lambda: [ROWS])


def failing(number):
    def fail(*arguments, **options):
        raise OSError(number, "It is refused")

    return fail


def test_a_file_larger_than_memory_is_mapped(tmp_path):
    with (tmp_path / "sparse").open("wb+") as file:
        file.truncate(2**40)
        with mapping.map_file(file) as content:
            assert content[2**40 - 1] == 0
    (tmp_path / "sparse").unlink()


def test_writing_to_rows_never_changes_their_file():
    cached()[0] = -1
    assert np.array_equal(cache.load_rows(cache.folder() / "rows.npy"), ROWS)


def test_rows_are_mapped_read_only_if_the_system_has_no_memory_for_a_copy(monkeypatch):
    monkeypatch.setattr(mapping, "_copy_on_write", failing(errno.ENOMEM))
    assert isinstance(cached().base, mmap.mmap)
    assert np.array_equal(cached(), ROWS)


def test_a_small_file_is_not_kept_mapped_on_windows(monkeypatch):
    monkeypatch.setattr(mapping, "MAX_BYTES_READ_WHOLE", 1000)
    assert isinstance(cached().base, bytearray)
    assert np.array_equal(cached(), ROWS)


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS, errno.ENOSPC])
def test_what_cannot_be_cached_is_still_computed(monkeypatch, number):
    monkeypatch.setattr(Path, "replace", failing(number))
    assert np.array_equal(cached(), ROWS)
    assert np.array_equal(cache.cached_arrays("arrays", lambda: {"a": ROWS})["a"], ROWS)
    assert list(cache.folder().iterdir()) == []


def test_large_batches_are_joined_without_a_writable_cache(monkeypatch):
    monkeypatch.setattr(cache, "_MAX_BYTES_IN_MEMORY", 10)
    monkeypatch.setattr(Path, "mkdir", failing(errno.EROFS))
    assert np.array_equal(cache.concatenate_batches([ROWS[:1], ROWS[1:]]), ROWS)


def test_a_cache_that_cannot_be_cleared_says_so(monkeypatch):
    cached()
    monkeypatch.setattr(Path, "unlink", failing(errno.EACCES))
    assert "1 entry could not be removed" in shredder_in_process("cache", "--clear", expect=2).stderr


def test_a_scenario_that_cannot_be_moved_stays_whole(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/fixtures/v1/store/scenarios", tmp_path / "scenarios")
    with pytest.raises(FileNotFoundError):
        registry.install("digits", tmp_path / "gone", replace=True)
    monkeypatch.setattr(Path, "rename", failing(errno.EACCES))
    with pytest.raises(ShredderError, match="close the dashboards and notebooks"):
        registry.remove("digits")
    assert registry.find_scenario("digits").cuts
