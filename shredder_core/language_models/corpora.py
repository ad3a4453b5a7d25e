"""The corpora that models can be trained on: the embedded speeches, and users' tables, which the store keeps."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from shredder_core.data.addresses import read_addresses
from shredder_core.data.cells import find_column
from shredder_core.data.file_tree import READ_ERRORS, read_file
from shredder_core.data.raw import UNLABELLED_OFFER
from shredder_core.data.table_formats import parse_table, table_format
from shredder_core.data.table_rows import concatenate
from shredder_core.data.tables import TEXT_COLUMN_NAMES
from shredder_core.errors import ShredderError, counted, quoted, short_list, unknown_name
from shredder_core.language_models.corpus import Corpus, make_corpus
from shredder_core.language_models.dataset import make_vocabulary
from shredder_core.system.files import atomic_path
from shredder_core.system.paths import home

SPEECHES = "speeches"
"""The id of the embedded corpus. A table's id is a digest of its passages."""
SPEECHES_NAME = "State of the Union addresses"
AUTHOR_COLUMN_NAMES = ("author", "speaker", "writer", "sender", "user", "from")
MAX_TABLE_MEGABYTES = 100

Columns = dict[str, list[str]]


def corpus_id_for(
    data: Path | None, text: str | None = None, author: str | None = None, encoding: str | None = None
) -> str:
    """Return the id of the speeches or, if a table is given, keep its texts in the store and return theirs."""
    if data is None:
        if text or author or encoding:
            raise ShredderError("The columns and the encoding describe a table. Give that table with --data.")
        return SPEECHES
    if not data.is_file():
        raise ShredderError(f"There is no file at {quoted(str(data), 200)}. Give a table of texts and their authors.")
    _check_size(data.name, data.stat().st_size)
    try:
        content = read_file(data)
    except READ_ERRORS as error:
        raise ShredderError(f"Cannot read {data.name}: {error}. Check that it may be read.") from error
    return add_table(data.name, read_columns(content, data.name, encoding), text, author)


def read_columns(content: bytes, name: str, encoding: str | None = None) -> Columns:
    """Parse the table called `name`, in any of the formats that scenarios take."""
    if not table_format(name):
        raise ShredderError(f"{name} is not a table. Give a CSV, JSON Lines or Parquet file, which may be compressed.")
    _check_size(name, len(content))
    try:
        return concatenate({PurePosixPath(name): parse_table(content, name, encoding)}).columns
    except READ_ERRORS as error:
        raise ShredderError(f"Cannot read {name}: {error}. Check that it is whole.") from error
    except ShredderError as error:  # The reader's advice on unlabelled data is for scenarios alone.
        raise ShredderError(str(error).removesuffix(UNLABELLED_OFFER).rstrip()) from error


def add_table(name: str, columns: Columns, text: str | None = None, author: str | None = None) -> str:
    """Make a corpus of two of a table's columns, keep it in the store, and return its id."""
    text = _column(columns, text, TEXT_COLUMN_NAMES, f"Name the column of {name} that holds the texts with --text.")
    author = _column(columns, author, AUTHOR_COLUMN_NAMES, f"Name the column of {name}'s authors with --author.")
    if text == author:
        raise ShredderError(f"The texts and their authors cannot both be in the column {quoted(text)}.")
    _check_size(name, sum(map(len, columns[text])))
    rows = list(zip(_author_names(columns[author]), columns[text], strict=True))
    corpus = make_corpus(name, (row for row in rows if row[0]))
    if anonymous := sum(not row[0] for row in rows):
        corpus.notices.append(f"Left out, with no author: {counted(anonymous, 'row')}.")
    make_vocabulary(corpus)  # This refuses too few words now, rather than in every job.
    with atomic_path(_path_of(corpus.fingerprint)) as scratch:
        scratch.write_text(corpus.model_dump_json(), "utf-8")
    return corpus.fingerprint


def load_corpus(corpus_id: str) -> Corpus:
    """Return the corpus with this id, or raise `ShredderError`."""
    if corpus_id == SPEECHES:
        return _speeches()
    try:
        path = _path_of(corpus_id)
        return _read_corpus(path, path.stat().st_mtime_ns)
    except (OSError, ValidationError) as error:
        raise ShredderError(f"The stored texts {corpus_id} are missing or damaged. Add their table again.") from error


def table_names() -> dict[str, str]:
    """Return the name of each table in the store, by its id."""

    def name_of(corpus_id: str) -> str:
        try:
            return load_corpus(corpus_id).name
        except ShredderError:
            return f"{corpus_id} (damaged)"

    return {path.stem: name_of(path.stem) for path in sorted(_folder().glob("*.json"))}


def remove_table(corpus_id: str) -> None:
    """Remove a table's texts from the store."""
    _path_of(corpus_id).unlink(missing_ok=True)


def _column(columns: Columns, given: str | None, usual_names: Sequence[str], request: str) -> str:
    """Return the column that the user named or, if they named none, one with a usual name."""
    if found := find_column(columns, [given] if given else usual_names):
        return found
    if given:
        raise unknown_name("column", given, columns)
    raise ShredderError(f"{request} Its columns are: {short_list(list(columns))}.")


def _author_names(cells: list[str]) -> list[str]:
    """Give names that differ only in their spaces or their letters' case the spelling that comes first."""
    spellings: dict[str, str] = {}
    names = (" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells)
    return [spellings.setdefault(name.casefold(), name) for name in names]


def _check_size(name: str, size: int) -> None:
    if size > MAX_TABLE_MEGABYTES * 1e6:
        raise ShredderError(
            f"{name} holds more than {MAX_TABLE_MEGABYTES} MB, and a model is trained on at most 5 MB of text. "
            "Give a part of it."
        )


@lru_cache(maxsize=1)
def _speeches() -> Corpus:
    return make_corpus(SPEECHES_NAME, ((address.speaker, address.text) for address in read_addresses()))


@lru_cache(maxsize=16)
def _read_corpus(path: Path, modified: int) -> Corpus:
    """`modified` is part of the cache's key, so that a file which is written again is read again."""
    return Corpus.model_validate_json(path.read_bytes())


def _folder() -> Path:
    return home() / "corpora"


def _path_of(corpus_id: str) -> Path:
    return _folder() / f"{corpus_id}.json"
