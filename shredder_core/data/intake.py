"""Turning what a user offers at inference time into the rows that a network takes."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shredder_core.data import images, text
from shredder_core.data.arrays import as_inputs
from shredder_core.data.digits import as_mnist
from shredder_core.data.tables import decode
from shredder_core.data.tree import ordinary, read_file
from shredder_core.errors import ShredderError, quoted
from shredder_core.spec.input_format import InputFormat
from shredder_core.system.cache import NPY_ERRORS
from shredder_core.system.pictures import to_bytes

Row = tuple[str, np.ndarray]
"""An input's name, and its values."""
_SUFFIXES = {"picture": (*images.SUFFIXES, ".npy"), "text": (".txt", ".npy"), "values": (".npy",)}


class InputReader:
    def __init__(self, form: InputFormat, vocabulary: Sequence[str] = ()) -> None:
        self._form, self._tokenise = form, text.Tokeniser(vocabulary)

    def __call__(self, item: Any, index: int = 0) -> Iterator[Row]:
        """A string is a path. For a network that takes no pictures, one that names no file is the input itself."""
        if isinstance(item, str) and self._form.kind != "picture" and not self._names_a_file(item):
            yield item, self.typed(item)
        elif isinstance(item, str | os.PathLike):
            yield from self._from_path(Path(os.path.expanduser(item)))  # noqa: PTH111 (it raises for no such user)
        elif isinstance(item, bytes | Image.Image):
            yield str(index), self.picture(item, f"input {index}")
        else:
            try:
                array = np.asarray(item.detach().cpu() if hasattr(item, "detach") else item)
            except (ValueError, TypeError) as error:
                raise ShredderError(f"Input {index} is not an array of one shape and a usual type.") from error
            yield from self._from_array(array, str(index))

    def one(self, item: Any) -> np.ndarray:
        rows = list(self(item))
        if len(rows) != 1:
            raise ShredderError(f"That is {len(rows):,} inputs. Give one.")
        return rows[0][1]

    def typed(self, content: str) -> np.ndarray:
        """A text, or a row of numbers. It is never taken for a path."""
        if not content.strip():
            raise ShredderError("The input is empty. Give some text.")
        if self._form.kind == "text":
            return self._tokenise(content)
        plain = unicodedata.normalize("NFKC", content).replace("−", "-")
        try:
            numbers = np.array(
                re.split(r"[,;\s]+", re.sub(r'"([^",]*)"', r"\1", plain).strip("[]() \r\n,;")), np.float64
            )
        except ValueError:
            raise ShredderError(
                f"This network takes numbers with commas between them, not {quoted(content)}."
            ) from None
        return self._exact(
            numbers.reshape(self._form.shape) if numbers.size == np.prod(self._form.shape) else numbers, "The input"
        )

    def picture(self, item: bytes | Image.Image | np.ndarray, name: str) -> np.ndarray:
        form = self._form
        if form.kind != "picture":
            raise ShredderError(f"This network takes {form.kind}, and {name} is neither that nor an .npy file.")
        if form.range != (0, 1) and not (isinstance(item, np.ndarray) and item.dtype.kind == "f"):
            raise ShredderError(
                f"This network's data came normalised already, in a way that Shredder was not told, so it cannot "
                f"prepare {name}. Give an array of floats, normalised as that data was."
            )
        try:
            pixels = images.decode(item, name)
        except OSError as error:
            raise ShredderError(f"{name} is not a whole picture. Give a PNG, JPEG, WebP, BMP, GIF or TIFF.") from error
        if form.handwritten_digit:
            pixels = as_mnist(to_bytes(pixels), name)
        framed = images.Resizer(form.shape, form.preprocessing.resize == "crop")(pixels)
        return framed.astype(np.float32) / np.float32(255 if framed.dtype == np.uint8 else 1)

    def _names_a_file(self, item: str) -> bool:
        return os.path.exists(item) or (item.lower().endswith(_SUFFIXES["text"]) and " " not in item)  # noqa: PTH110

    def _from_path(self, path: Path) -> Iterator[Row]:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
            raise ShredderError(f"There is no file {quoted(str(path), 200)}. Check the path.")
        if path.is_dir():
            suffixes = _SUFFIXES[self._form.kind]
            found = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in suffixes and file.is_file()]
            shown = [f for f in found if not any(p.startswith((".", "__MACOSX")) for p in f.relative_to(path).parts)]
            if not shown:
                raise ShredderError(f"The folder {path} holds no {', '.join(suffixes)} files.")
            for file in shown:
                yield from self._from_path(file)
            return
        try:
            content = np.load(ordinary(path), allow_pickle=False) if path.suffix.lower() == ".npy" else read_file(path)
        except NPY_ERRORS as error:
            raise ShredderError(f"Cannot read {path}: {error}. Check that it is whole and may be read.") from error
        if not isinstance(content, bytes):
            yield from self._from_array(np.asarray(content), str(path))
        elif self._form.kind == "picture" or path.suffix.lower() in images.SUFFIXES:
            yield str(path), self.picture(content, str(path))
        else:
            try:
                yield str(path), self.typed(decode(content))
            except ShredderError as error:
                raise ShredderError(f"{path}: {error}") from error

    def _from_array(self, array: np.ndarray, name: str) -> Iterator[Row]:
        form = self._form
        if array.dtype.kind == "U" and form.kind == "text":
            yield from ((str(line), self.typed(str(line))) for line in array.ravel())
            return
        if array.dtype.kind not in "biuf" or not array.size:
            raise ShredderError(f"Input {name} is not a picture, a text or an array of numbers.")
        # Floats that were normalised, and are in the network's shape, have nothing left to guess.
        ready = form.range != (0, 1) and array.dtype.kind == "f" and array.shape[-3:] == form.shape
        loose = form.kind == "picture" and not ready
        if loose:
            colours = array.ndim == 3 and (array.shape[-1] in (1, 3, 4) or len(array) == form.shape[0])
            single = array.ndim == 2 or colours
        else:
            single = array.ndim <= len(form.shape)
        rows = array[None] if single else array
        if loose and rows.ndim > 2:
            rows = as_inputs([rows], f"input {name}")[1][0]
        for number, row in enumerate(rows):
            label = name if single else f"{name}[{number}]"
            yield label, self.picture(row, label) if loose and row.ndim == 3 else self._exact(row, f"Input {label}")

    def _exact(self, row: np.ndarray, name: str) -> np.ndarray:
        form = self._form
        if row.shape != form.shape:
            raise ShredderError(f"{name} has shape {list(row.shape)}, and the network takes {list(form.shape)}.")
        if not (np.abs(row.astype(np.float64)) < 1e38).all():
            raise ShredderError(f"{name} holds NaN or infinity.")
        if form.words and not 0 <= row.min() <= row.max() < form.words:
            raise ShredderError(f"{name} holds tokens outside the vocabulary, which runs from 0 to {form.words - 1}.")
        return row.astype(form.dtype) / np.float32(255) if form.from_bytes else row.astype(form.dtype)
