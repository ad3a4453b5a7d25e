"""A folder or a zip archive as a list of files. An archive is read in place and never unpacked."""

import os
import re
import stat
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from shredder_core.errors import ShredderError, quoted
from shredder_core.system import limits

_JUNK = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError)


@dataclass(frozen=True)
class FileTree:
    files: list[PurePosixPath]
    folders: list[PurePosixPath]
    read: Callable[[PurePosixPath], bytes]

    def find(self, mention: str) -> PurePosixPath | None:
        """The one file that a table's cell means, whatever its slashes, letter case, leading folders or suffix."""
        parts = PurePosixPath(_folded(mention.strip().replace("\\", "/"))).parts
        candidates = self._by_name.get(parts[-1], []) if parts else []

        def shared_folders(candidate: PurePosixPath) -> tuple[int, bool]:
            own, given = [_folded(part) for part in candidate.parts[-2::-1]], parts[-2::-1]
            same = len(os.path.commonprefix([own, list(given)]))  # noqa: RUF071
            # A differing folder on both sides means another file, unless the table's path is absolute.
            clash = same < min(len(own), len(given)) and not same and not re.match(r"/|\w:", parts[0])
            return -1 if clash else same, str(candidate).endswith(mention.strip())

        ranks = [shared_folders(candidate) for candidate in candidates]
        best = max(ranks, default=(-1, False))
        return candidates[ranks.index(best)] if best[0] >= 0 and ranks.count(best) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, list[PurePosixPath]]:
        named = defaultdict(list)
        for path in self.files:
            for name in {_folded(path.name), _folded(path.stem)}:
                named[name].append(path)
        return named


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _JUNK


def folder_tree(root: Path) -> FileTree:
    files: list[PurePosixPath] = []
    folders, visited, total = [], set(), 0
    for place, below, names in os.walk(root, followlinks=True):
        visited.add(Path(place).resolve())
        below[:] = [name for name in below if not _is_junk(name) and Path(place, name).resolve() not in visited]
        here = PurePosixPath(Path(place).relative_to(root).as_posix())
        folders += [here / name for name in below]
        for name in (name for name in names if not _is_junk(name)):
            files.append(here / name)
            total += Path(place, name).stat().st_size if Path(place, name).is_file() else 0
        limits.check(len(files), limits.FILES, f"The folder {root.name}", "files")
        limits.check(total, limits.BYTES, f"The folder {root.name}", "bytes")
    return FileTree(sorted(files), sorted(folders), lambda path: read_file(root / path))


def ordinary(path: Path) -> Path:
    if not path.is_file():  # a pipe or a device would never end
        raise OSError("it is not an ordinary file")
    limits.check(path.stat().st_size, limits.IN_MEMORY, path.name, "bytes")
    return path


def read_file(path: Path) -> bytes:
    return ordinary(path).read_bytes()


def zip_tree(path: Path) -> FileTree:
    try:
        archive = zipfile.ZipFile(path)
    except READ_ERRORS as error:
        raise ShredderError(f"{path.name} is not a whole zip archive ({error}). Zip or download it again.") from error
    entries = archive.infolist()
    limits.check(len(entries), limits.FILES, path.name, "files")
    limits.check(sum(entry.file_size for entry in entries), limits.BYTES, f"Unpacked, {path.name}", "bytes")
    members = {}
    folders: set[PurePosixPath] = set()
    for entry in entries:
        name = PurePosixPath(_spelling(entry).replace("\\", "/"))
        link = stat.S_ISLNK(entry.external_attr >> 16)
        if link or name.is_absolute() or ".." in name.parts or re.match(r"[A-Za-z]:/", str(name)):
            raise ShredderError(
                f"{path.name} has a {'link' if link else 'path'} that leaves the archive or could: "
                f"{quoted(entry.filename)}. Zip the data's own folder again, with plain files."
            )
        if entry.flag_bits & 1:
            raise ShredderError(f"{path.name} is protected by a password. Zip it again without one.")
        if name.parts and not any(map(_is_junk, name.parts)):
            folders.update(name.parents[:-1])
            if entry.filename.endswith(("/", "\\")):
                folders.add(name)
            else:
                members[name] = entry

    def read(name: PurePosixPath) -> bytes:
        limits.check(members[name].file_size, limits.IN_MEMORY, name.name, "bytes")
        with archive.open(members[name]) as member:
            return member.read(members[name].file_size + 1)

    return FileTree(sorted(members), sorted(folders), read)


def _spelling(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write names in UTF-8 without always saying so."""
    try:
        return entry.filename if entry.flag_bits & 0x800 else entry.filename.encode("cp437").decode()
    except UnicodeError:
        return entry.filename
