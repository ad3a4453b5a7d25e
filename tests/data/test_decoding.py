"""Guessing, giving and reporting the encodings of text files."""

import pytest
from samples import sheet

from shredder_core import ShredderError
from shredder_core.data.decoding import canonical_encoding, decode_text, encoding_notices
from shredder_core.data.tables import read_table
from shredder_core.scenarios.recipes import make_recipe

WESTERN_LABELS = [
    ["été", "hiver"],
    ["écureuil", "bœuf", "chèvre"],
    ["Käfer", "Vogel"],
    ["groß", "klein"],
    ["niño", "niña"],
    ["pájaro", "camión"],
    ["cão", "gato"],
    ["blå", "grøn", "rød"],
    ["får", "häst"],
]
RUSSIAN_LABELS = ["кошка", "собака"]
JAPANESE_LABELS = ["スポーツ", "政治", "経済"]


def label_table(labels, row_count=120):
    rows = [[f"img/{row}.png", labels[row % len(labels)]] for row in range(row_count)]
    return sheet(["file", "label"], rows).replace("\n", "\r\n")


@pytest.mark.parametrize("row_count", [8, 3000])
@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        *((labels, encoding) for labels in WESTERN_LABELS for encoding in ("cp1252", "utf-8")),
        (["cat", "dog"], "utf-8"),
        (["ação", "ficção"], "utf-8"),
        (["犬", "猫"], "utf-8"),
        (["🙂", "🙁"], "utf-8"),
        (RUSSIAN_LABELS, "cp1251"),
        (RUSSIAN_LABELS, "utf-8"),
        (JAPANESE_LABELS, "utf-8"),
    ],
)
def test_a_table_is_read_in_its_encoding(labels, encoding, row_count):
    table = read_table(label_table(labels, row_count).encode(encoding), "labels.csv")
    assert table.columns["label"][: len(labels)] == labels
    assert table.encoding == encoding


@pytest.mark.parametrize("labels", [["20°C", "30°C"], ["µm", "mm"], ["£5", "£10"]])
def test_western_symbols_are_not_taken_for_japanese(labels):
    assert decode_text(label_table(labels).encode("cp1252"), "labels.csv").text == label_table(labels)


def test_a_table_of_japanese_sentences_is_read_right():
    text = (
        "label,text\r\n"
        + "良い,配送が早くて、品質もとても良かったです。\r\n悪い,この映画はあまり面白くなかった。\r\n" * 60
    )
    assert decode_text(text.encode("cp932"), "reviews.csv").text == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("labels", [["ação", "ficção"], ["犬", "猫"], ["м", "ж"], ["£5", "€10"]])
def test_a_byte_order_mark_settles_the_encoding(labels, encoding):
    assert decode_text(label_table(labels).encode(encoding), "labels.csv").text == label_table(labels)


def test_one_accent_in_a_long_table_is_western():
    text = label_table(["cat", "dog"], 2000).replace("img/700.png,cat", "img/700.png,café")
    assert decode_text(text.encode("cp1252"), "labels.csv").text == text


@pytest.mark.parametrize("labels", WESTERN_LABELS)
def test_a_short_class_list_is_western(tmp_path, labels):
    (tmp_path / "classes.txt").write_bytes("\r\n".join(labels).encode("cp1252"))
    assert make_recipe("mine", data=tmp_path, classes=tmp_path / "classes.txt").classes == [[name] for name in labels]


@pytest.mark.parametrize(("labels", "encoding"), [(["żółw", "koń"], "cp1250"), (JAPANESE_LABELS, "cp932")])
def test_a_given_encoding_overrides_the_guess(labels, encoding):
    table = read_table(label_table(labels).encode(encoding), "labels.csv", encoding)
    assert table.columns["label"][: len(labels)] == labels


@pytest.mark.parametrize(("labels", "encoding"), [(["犬", "猫"], "cp932"), (["м", "ж"], "cp1251")])
def test_labels_too_short_to_guess_are_never_read_in_silence(labels, encoding):
    table = read_table(label_table(labels).encode(encoding), "labels.csv")
    assert "give its --encoding" in encoding_notices({"labels.csv": table.encoding})[0]


def test_a_byte_order_mark_is_not_text_when_the_encoding_is_given():
    assert decode_text("cat".encode("utf-8-sig"), "classes.txt", "utf-8").text == "cat"


def test_bytes_that_are_not_in_the_given_encoding_are_refused():
    with pytest.raises(ShredderError, match=r"labels\.csv is not utf-8 text .* position 3"):
        decode_text("café au lait".encode("cp1252"), "labels.csv", "utf-8")


def test_bytes_that_are_in_no_candidate_encoding_are_refused():
    with pytest.raises(ShredderError, match=r"labels\.csv is not text in an encoding"):
        decode_text(b"file,label\n\x98 \x81 \n", "labels.csv")


def test_an_encoding_goes_by_pythons_name():
    assert canonical_encoding("Windows-1251") == "cp1251"


@pytest.mark.parametrize("name", ["klingon", "base64", "a\0b"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(ShredderError, match=r"Unknown encoding .* cp1251"):
        canonical_encoding(name)
