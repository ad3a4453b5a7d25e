"""Turning what a user offers at inference time into the rows that a network takes."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from shredder_core.data import images
from shredder_core.data.arrays import CHANNEL_COUNTS, standardise_inputs
from shredder_core.data.articles import to_fashion_style
from shredder_core.data.decoding import SHORT_TEXT_ENCODINGS, decode_text
from shredder_core.data.digits import to_mnist_style
from shredder_core.data.file_tree import check_readable, read_file
from shredder_core.data.preparing import resize_picture, tokeniser_for
from shredder_core.data.subwords import Subwords
from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.spec.input_format import InputFormat
from shredder_core.spec.input_kind import INPUT_KINDS
from shredder_core.spec.scenario import PADDING
from shredder_core.system.cache import NPY_ERRORS
from shredder_core.system.pictures import to_uint8

SUFFIXES_BY_KIND = {
    "picture": (*images.SUFFIXES, ".npy"),
    "text": (".txt", ".npy"),
    "signal": (".npy", ".csv"),
    "values": (".npy",),
}
# Larger values would become infinite as float32.
MAX_MAGNITUDE = 1e38


class NamedInput(NamedTuple):
    """One input, ready for the network, and what messages and results call it."""

    name: str
    values: np.ndarray


class InputReader:
    """Prepares pictures, texts, arrays, files and folders just as the network's own data was prepared.

    Example:
        >>> reader = InputReader(InputFormat(kind="values", shape=(3,)))
        >>> reader.one("1, 2, 3").tolist()
        [1.0, 2.0, 3.0]
    """

    def __init__(self, input_format: InputFormat, vocabulary: Sequence[str] = ()) -> None:
        self._format = input_format
        self._tokenise = tokeniser_for(vocabulary, input_format.shape[-1])
        self._lowest_token = PADDING if isinstance(vocabulary, Subwords) else 0

    def __call__(self, item: Any, index: int = 0) -> Iterator[NamedInput]:
        """Yield every input in `item`, naming by `index` those that have no name of their own.

        A string is a path. If the network takes no pictures, a string that names no file is the input itself.
        """
        if isinstance(item, str) and self._format.kind != "picture" and not _looks_like_path(item):
            yield NamedInput(item, self.typed(item))
        elif isinstance(item, str | os.PathLike):
            path = Path(os.path.expanduser(item))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
            yield from self._from_path(path)
        elif isinstance(item, bytes | Image.Image):
            yield NamedInput(str(index), self.picture(item, f"input {index}"))
        else:
            try:
                array = np.asarray(item.detach().cpu() if hasattr(item, "detach") else item)
            except (ValueError, TypeError) as error:
                raise ShredderError(f"Input {index} is not an array of one shape and a usual type.") from error
            yield from self._from_array(array, str(index))

    def one(self, item: Any) -> np.ndarray:
        """Prepare an item that must hold exactly one input."""
        inputs = list(self(item))
        if len(inputs) != 1:
            raise ShredderError(f"That is {counted(len(inputs), 'input')}. Give one.")
        return inputs[0].values

    def typed(self, content: str) -> np.ndarray:
        """Prepare a text, or numbers written out, with a line for each row. It is never taken for a path."""
        if not content.strip():
            raise ShredderError("The input is empty. Give some text.")
        if self._format.kind == "text":
            return self._tokenise(content)
        if self._format.kind == "signal":  # The lines tell its shape, so a transposed window is not taken for it.
            return self._check_and_cast(_parse_lines(content), "The input")
        numbers = _parse_numbers(content)
        if numbers.size == np.prod(self._format.shape):
            numbers = numbers.reshape(self._format.shape)
        return self._check_and_cast(numbers, "The input")

    def picture(self, picture: bytes | Image.Image | np.ndarray, name: str) -> np.ndarray:
        """Prepare a picture of any size. Returns floats of [channels, height, width]."""
        expected = self._format
        if expected.kind != "picture":
            raise ShredderError(
                f"This network takes {INPUT_KINDS[expected.kind].plural}, and {name} is neither that nor an .npy file."
            )
        if expected.range != (0, 1) and not (isinstance(picture, np.ndarray) and picture.dtype.kind == "f"):
            raise ShredderError(
                f"This network's data came normalised already, in a way that Shredder was not told, so it cannot "
                f"prepare {name}. Give an array of floats, normalised as that data was."
            )
        try:
            pixels = images.decode(picture, name)
        except OSError as error:
            raise ShredderError(
                f"{name} is not a whole picture. Give a PNG, JPEG, HEIC, WebP, BMP, GIF or TIFF."
            ) from error
        if expected.handwritten_digit:
            pixels = to_mnist_style(to_uint8(pixels), name)
        if expected.article_of_clothing:
            pixels = to_fashion_style(to_uint8(pixels), name)
        resized = resize_picture(pixels, expected.shape, expected.preprocessing)
        white = 255 if resized.dtype == np.uint8 else 1
        return resized.astype(np.float32) / np.float32(white)

    def _from_path(self, path: Path) -> Iterator[NamedInput]:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
            raise ShredderError(f"There is no file {quoted(str(path), 200)}. Check the path.")
        if path.is_dir():
            for file in _input_files(path, SUFFIXES_BY_KIND[self._format.kind]):
                yield from self._from_path(file)
            return
        suffix = path.suffix.lower()
        try:
            content = np.load(check_readable(path), allow_pickle=False) if suffix == ".npy" else read_file(path)
        except NPY_ERRORS as error:
            raise ShredderError(f"Cannot read {path}: {error}. Check that it is whole and may be read.") from error
        if not isinstance(content, bytes):
            yield from self._from_array(np.asarray(content), str(path))
        elif self._format.kind == "picture" or suffix in images.SUFFIXES:
            yield NamedInput(str(path), self.picture(content, str(path)))
        else:
            decoded = decode_text(content, str(path), candidates=SHORT_TEXT_ENCODINGS)
            try:
                yield NamedInput(str(path), self.typed(decoded.text))
            except ShredderError as error:
                raise ShredderError(f"{path}: {error}") from error

    def _from_array(self, array: np.ndarray, name: str) -> Iterator[NamedInput]:
        """Yield the one input, or the batch of inputs, that an array holds."""
        expected = self._format
        if array.dtype.kind == "U" and expected.kind == "text":
            for line in map(str, array.ravel()):
                yield NamedInput(line, self.typed(line))
            return
        if array.dtype.kind not in "biuf" or not array.size:
            raise ShredderError(f"Input {name} is not a picture, a text or an array of numbers.")
        # Floats that were normalised, and are in the network's shape, need no preparing.
        is_prepared = expected.range != (0, 1) and array.dtype.kind == "f" and array.shape[-3:] == expected.shape
        holds_raw_pictures = expected.kind == "picture" and not is_prepared
        if holds_raw_pictures:
            has_channels = array.ndim == 3 and (array.shape[-1] in CHANNEL_COUNTS or len(array) == expected.shape[0])
            is_single = array.ndim == 2 or has_channels
        else:
            is_single = array.ndim <= len(expected.shape)
        rows = array[None] if is_single else array
        if holds_raw_pictures and rows.ndim > 2:
            (rows,) = standardise_inputs([rows], f"input {name}", "picture").arrays
        for index, row in enumerate(rows):
            row_name = name if is_single else f"{name}[{index}]"
            if holds_raw_pictures and row.ndim == 3:
                yield NamedInput(row_name, self.picture(row, row_name))
            else:
                yield NamedInput(row_name, self._check_and_cast(row, f"Input {row_name}"))

    def _check_and_cast(self, row: np.ndarray, name: str) -> np.ndarray:
        """Check a row that must have the network's shape already, and give it the network's type and scale."""
        expected = self._format
        if row.shape != expected.shape:
            advice = " Its axes are the other way round: transpose it." if row.shape == expected.shape[::-1] else ""
            raise ShredderError(
                f"{name} has shape {list(row.shape)}, and the network takes {list(expected.shape)}.{advice}"
            )
        if not (np.abs(row.astype(np.float64)) < MAX_MAGNITUDE).all():
            raise ShredderError(f"{name} holds NaN or infinity.")
        if expected.words and (row.min() < self._lowest_token or row.max() >= expected.words):
            raise ShredderError(
                f"{name} holds tokens outside the vocabulary, which runs from 0 to {expected.words - 1}."
            )
        values = row.astype(expected.dtype)
        return values / np.float32(255) if expected.from_bytes else values


def _looks_like_path(string: str) -> bool:
    """Tell whether a string names a file, or was surely meant to."""
    if os.path.exists(string):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        return True
    return string.lower().endswith((*SUFFIXES_BY_KIND["text"], *SUFFIXES_BY_KIND["signal"])) and " " not in string


def _input_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files under `folder` that have one of the `suffixes` and are not hidden, in sorted order."""

    def is_hidden(file: Path) -> bool:
        return any(name.startswith((".", "__MACOSX")) for name in file.relative_to(folder).parts)

    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in suffixes and file.is_file() and not is_hidden(file)
    ]
    if not files:
        raise ShredderError(f"The folder {folder} holds no {', '.join(suffixes)} files.")
    return files


def _parse_lines(content: str) -> np.ndarray:
    """Parse a line of numbers for each row of a matrix."""
    rows = [_parse_numbers(line) for line in content.splitlines() if line.strip()]
    if len({len(row) for row in rows}) > 1:
        raise ShredderError("The lines hold different counts of numbers. Give each line as many as the first.")
    return np.stack(rows)


def _parse_numbers(content: str) -> np.ndarray:
    """Parse numbers between commas, semicolons or spaces, perhaps quoted or in brackets."""
    plain = unicodedata.normalize("NFKC", content).replace("−", "-")
    unquoted = re.sub(r'"([^",]*)"', r"\1", plain)
    try:
        return np.array(re.split(r"[,;\s]+", unquoted.strip("[]() \r\n,;")), np.float64)
    except ValueError:
        raise ShredderError(f"This network takes numbers with commas between them, not {quoted(content)}.") from None
