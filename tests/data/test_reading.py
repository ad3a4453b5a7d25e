"""Folders and archives as users bring them, messy and hostile."""

import pytest
from samples import folder, pictures, zipped

from shredder_core import ShredderError
from shredder_core.data import images
from shredder_core.data.reading import read_data
from shredder_core.system import limits

JUNK = {".git/x/a.png": b"", "__MACOSX/dark/._0.png": b"", "dark/Thumbs.db": b"", "dark/.DS_Store": b"", "empty/": b""}


@pytest.mark.parametrize("pack", [folder, zipped])
@pytest.mark.parametrize("wrapper", ["", "my data/v2/"])
def test_class_folders_with_junk_and_an_empty_class(tmp_path, pack, wrapper):
    files = {wrapper + name: content for name, content in (pictures(6) | JUNK).items()}
    raw = read_data(pack(tmp_path / ("data.zip" if pack is zipped else "data"), files))
    assert raw.columns == {"class": ["dark"] * 3 + ["light"] * 3}
    assert raw.skipped == []
    assert raw.class_orders["class"] == ["dark", "empty", "light"]
    assert raw.load_input(3) == pictures(6)["light/1.png"]


def test_split_folders_are_honoured_and_unlabelled_pictures_listed(tmp_path):
    files = (
        pictures(4, "Train/{shade}/{index}.png")
        | pictures(2, "valid/{shade}/{index}.png")
        | pictures(1, "test/{index}.png")
    )
    raw = read_data(folder(tmp_path, files))
    assert raw.parts == ["train"] * 4 + ["val"] * 2
    assert raw.skipped == ["test/0.png (in no class folder)"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", b"<html>", "not a whole zip"),
        ("a.xlsx", b"PK", "not in a form"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, name, content, message):
    with pytest.raises(ShredderError, match=message):
        read_data(folder(tmp_path, {name: content}) / name)


@pytest.mark.parametrize("path", ["../out.png", "/tmp/out.png", "a/../../out.png", "..\\out.png", "C:\\out.png"])
def test_an_archive_whose_paths_leave_it_is_refused(tmp_path, path):
    with pytest.raises(ShredderError, match="leaves the archive"):
        read_data(zipped(tmp_path / "data.zip", pictures(4) | {path: b""}))
    assert [entry.name for entry in tmp_path.iterdir()] == ["data.zip"]


@pytest.mark.parametrize("pack", [folder, zipped])
@pytest.mark.parametrize(
    ("limit", "unit"), [("MAX_FILES", "files"), ("MAX_TOTAL_BYTES", "bytes"), ("MAX_PIXELS", "pixels")]
)
def test_data_over_a_limit_is_refused(tmp_path, monkeypatch, pack, limit, unit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(ShredderError, match=f"limit of 5 {unit}"):
        images.decode(
            read_data(pack(tmp_path / ("d.zip" if pack is zipped else "d"), pictures(6))).load_input(0), "first"
        )
