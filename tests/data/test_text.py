"""Splitting text into words, in scripts with and without vowel signs."""

import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shredder_core.data.text import Tokeniser, build_vocabulary, split_words


@pytest.mark.parametrize(
    "text",
    ["यह किताब बहुत अच्छी है", "আমি বাংলায় গান গাই", "தமிழ் ஒரு பழமையான மொழி", "สวัสดี ครับ น้ำ ที่", "ශ්\u200dරී ලංකාව", "كَتَبَ الوَلَدُ"],
)
def test_words_keep_their_vowel_signs(text):
    assert split_words(text) == unicodedata.normalize("NFC", text).split()


def test_punctuation_still_ends_a_word():
    assert split_words("अच्छी है। Good, नहीं?") == ["अच्छी", "है", "good", "नहीं"]


def test_a_thai_phrase_without_spaces_is_cut_only_between_consonants_with_their_vowels():
    assert split_words("ที่นี่มีน้ำดีไม่มีปูในนา") == ["ที่", "นี่", "มี", "น้ำ", "ดี", "ไม่", "มี", "ปู", "ใน", "นา"]


@given(st.text("abZé9_ '-\u0301\ufe0f\u200d犬İ", max_size=60), st.sampled_from(["", " है"]))
def test_other_scripts_are_split_as_release_1_split_them(text, ending):
    words = re.findall(r"犬|[^\W\d_犬][^\W犬]{1,24}", unicodedata.normalize("NFC", text.casefold()))
    assert split_words(text + ending) == words + ending.split()


def test_a_new_vocabulary_holds_whole_words():
    vocabulary = build_vocabulary(["कमला बहुत"])
    assert [vocabulary[token] for token in Tokeniser(vocabulary, 2)("बहुत कमला")] == ["बहुत", "कमला"]


def test_a_stored_vocabulary_of_fragments_gives_the_tokens_that_it_gave():
    assert Tokeniser(["…", "कमल", "बह"], 2)("बहुत कमला").tolist() == [2, 1]
