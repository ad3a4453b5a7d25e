"""Turning the bytes of a text file into text, and telling the user which encoding was assumed."""

import codecs
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from charset_normalizer import from_bytes

from shredder_core.errors import ShredderError, quoted

# In order of preference. Each further candidate takes files from these: cp1250 would take over a third of Western
# European tables, so a file in it needs --encoding.
SPREADSHEET_ENCODINGS = ("utf_8", "utf_16", "cp1252", "cp1251", "cp932")
# A few words are too little to tell Western European from Cyrillic or Japanese.
SHORT_TEXT_ENCODINGS = ("utf_8", "utf_16", "cp1252")

# The encodings that the dashboard offers, each with what it is used for. `--encoding` takes any that Python knows.
COMMON_ENCODINGS = {
    "utf-8": "Unicode",
    "utf-16": "Unicode",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp874": "Thai",
    "cp932": "Japanese",
    "gbk": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
    "mac-roman": "Western European, Mac",
}


@dataclass(frozen=True)
class DecodedText:
    """A file's text, and Python's name for the encoding that it was read in."""

    text: str
    encoding: str


def decode_text(
    content: bytes, name: str, encoding: str | None = None, candidates: Sequence[str] = SPREADSHEET_ENCODINGS
) -> DecodedText:
    """Decode the file called `name` in `encoding`, or else in the likeliest of the `candidates`."""
    if encoding:
        try:
            return DecodedText(content.decode(encoding).removeprefix("\ufeff"), encoding)
        except UnicodeError as error:
            raise ShredderError(
                f"{name} is not {encoding} text ({error}). Give another --encoding, or leave it out."
            ) from error
    matches = from_bytes(
        content,
        cp_isolation=list(candidates),
        threshold=math.inf,  # A column of file names is not prose, so no candidate is dropped for looking messy.
        language_threshold=0,  # Any likeness to a language counts, which settles near ties for Western European.
        preemptive_behaviour=False,  # A cell that says "charset=koi8-r" is data, not a declaration.
    )
    # The library's own `best` would take some valid UTF-8 labels for cp1252, and settle ties in favour of Japanese.
    by_preference = sorted(matches, key=lambda match: candidates.index(match.encoding))
    match = min(by_preference, key=lambda match: (match.encoding != "utf_8", match), default=None)
    if match is None:
        raise ShredderError(
            f"{name} is not text in an encoding that Shredder recognises. Save it as UTF-8, or give its --encoding."
        )
    return DecodedText(str(match), canonical_encoding(match.encoding))


def canonical_encoding(name: str) -> str:
    """Return Python's name for a text encoding, such as cp1251 for Windows-1251."""
    try:
        "a".encode(name)  # Unlike a look-up, this refuses codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        raise ShredderError(
            f"Unknown encoding {quoted(name)}. Use a name that Python knows, such as {', '.join(COMMON_ENCODINGS)}."
        ) from None
    return codecs.lookup(name).name


def describe_encoding(encoding: str) -> str:
    """Return an encoding's name with what it is used for, such as "cp1251 (Cyrillic)"."""
    return f"{encoding} ({COMMON_ENCODINGS[encoding]})" if encoding in COMMON_ENCODINGS else encoding


def encoding_notices(guessed: Mapping[str, str]) -> list[str]:
    """Return a notice for each file whose encoding was guessed to be other than UTF-8."""
    return [
        f"{name} was assumed to be in {describe_encoding(encoding)}. If names look wrong, give its --encoding."
        for name, encoding in guessed.items()
        if encoding != "utf-8"
    ]
