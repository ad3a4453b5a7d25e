"""Tables in JSON Lines, JSON and Parquet."""

import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import folder, pictures

from shredder_core import ShredderError
from shredder_core.data.labels import label_column
from shredder_core.data.reading import read_data
from shredder_core.system import limits

RECORDS = [{"text": f"line\u2028number {row}", "label": row % 2} for row in range(4)]
PNGS = list(pictures(4).values())


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def parquet(records, features=None):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    pq.write_table(pa.Table.from_pylist(records, metadata=metadata), buffer := io.BytesIO())
    return buffer.getvalue()


def read(tmp_path, name, content):
    return read_data(folder(tmp_path, {name: content}) / name)


FORMS = {
    "a.jsonl": json_lines(RECORDS),
    "a.ndjson": "\ufeff" + json_lines(RECORDS).replace("\n", "\r\n\r\n"),
    "a.jsonl.gz": gzip.compress(json_lines(RECORDS).encode()),
    "lines.json": json_lines(RECORDS),
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "a.parquet": parquet(RECORDS),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_table_of_text_in_each_form(tmp_path, name):
    raw = read(tmp_path, name, FORMS[name])
    assert raw.columns == {"label": ["0", "1", "0", "1"]}
    assert raw.load_input(3) == RECORDS[3]["text"]


@pytest.mark.parametrize(("name", "write"), [("a.jsonl", json_lines), ("a.parquet", parquet)])
class TestEitherFormat:
    def test_nested_and_missing_values(self, tmp_path, name, write):
        records = [{"text": "a b", "user": {"age": 30}}, {"text": "c d", "user": {"age": None}}]
        assert read(tmp_path, name, write(records)).columns == {"user.age": ["30", ""]}

    def test_columns_of_numbers(self, tmp_path, name, write):
        raw = read(tmp_path, name, write([{"a": row / 4, "b": -row, "label": "x"} for row in range(4)]))
        assert raw.value_names == ("a", "b")
        assert raw.load_input(3).tolist() == [0.75, -3]

    def test_lists_of_numbers(self, tmp_path, name, write):
        raw = read(tmp_path, name, write([{"embedding": [0.5, row], "label": row % 2} for row in range(4)]))
        assert raw.load_input(3).tolist() == [0.5, 3]

    def test_a_table_gives_the_labels_and_folders_are_one_more(self, tmp_path, name, write):
        records = [
            {"file_name": f"{shade}/{row}.png", "digit": row // 2} for row, shade in enumerate(["dark", "light"] * 2)
        ]
        raw = read_data(folder(tmp_path, pictures(4) | {name: write(records)}))
        assert raw.columns == {"digit": ["0", "0", "1", "1"], "folder": ["dark", "light"] * 2}

    def test_captions_leave_the_classes_to_the_folders(self, tmp_path, name, write):
        records = [{"file_name": path, "text": f"picture of {path}"} for path in pictures(4)]
        assert (
            read_data(folder(tmp_path, pictures(4) | {name: write(records)})).columns["class"] == ["dark", "light"] * 2
        )

    def test_too_many_cells_are_refused(self, tmp_path, monkeypatch, name, write):
        monkeypatch.setattr(limits, "MAX_CELLS", 5)
        with pytest.raises(ShredderError, match="limit of 5 cells"):
            read(tmp_path, name, write(RECORDS))


def test_a_hugging_face_repository_with_pictures_in_its_shards(tmp_path):
    def shard(labels):
        records = [
            {"image": {"bytes": png, "path": "x.png"}, "label": label} for png, label in zip(PNGS, labels, strict=True)
        ]
        return parquet(records, {"label": {"names": ["night", "day"], "_type": "ClassLabel"}})

    files = {f"data/train-0000{index}-of-00002.parquet": shard([0, 1, 0, 1]) for index in range(2)}
    files |= {"data/test-00000-of-00001.parquet": shard([-1] * 4), "dataset_infos.json": "{}", "README.md": ""}
    raw = read_data(folder(tmp_path, files))
    assert raw.parts == ["test"] * 4 + ["train"] * 8
    assert label_column(raw, "label").cells == [""] * 4 + ["night", "day"] * 4
    assert label_column(raw, "label").classes == ["night", "day"]
    assert raw.load_input(7) == PNGS[3]
    assert raw.notices == []


def test_each_part_may_have_metadata_for_files_of_the_same_names(tmp_path):
    records = json_lines({"file_name": f"{row}.png", "label": row} for row in range(2))
    files = {"train/0.png": PNGS[0], "train/1.png": PNGS[1], "test/0.png": PNGS[2], "test/1.png": PNGS[3]}
    raw = read_data(folder(tmp_path, files | {"train/metadata.jsonl": records, "test/metadata.jsonl": records}))
    assert [raw.load_input(row) for row in range(4)] == [*PNGS[2:], *PNGS[:2]]


def test_a_csv_file_is_preferred_to_its_copy_in_another_format(tmp_path):
    raw = read_data(folder(tmp_path, {"a.csv": "text,label\nx y,1\n", "a.jsonl": json_lines(RECORDS)}))
    assert raw.notices == ["Not read as data or labels: a.jsonl."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", json_lines(RECORDS) + '{"text": ', "Line 5 of a.jsonl is not valid JSON"),
        ("a.jsonl", json_lines([*RECORDS, [1]]), "Line 5 of a.jsonl is not a JSON object"),
        ("a.jsonl", "", "has no rows"),
        ("a.json", "[" * 10**5, "cannot be read as JSON"),
        ("a.parquet", parquet(RECORDS)[:-20], "not a whole Parquet file"),
        ("a.parquet", parquet(RECORDS, {"label": {"names": ["only"]}}), "names 1 class of label"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, name, content, message):
    with pytest.raises(ShredderError, match=message):
        read(tmp_path, name, content)
