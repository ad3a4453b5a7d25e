"""A folder or a zip archive as a list of files. An archive is read in place and never unpacked."""

import lzma
import os
import re
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from shredder_core.errors import ShredderError, quoted
from shredder_core.system import limits

READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, NotImplementedError)
"""What reading a missing or damaged file, or a member of an archive, can raise."""
SYSTEM_FILES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
ZIP_ENCRYPTED_FLAG = 0x1
ZIP_UTF8_NAME_FLAG = 0x800


class _PathMatch(NamedTuple):
    """How well a file agrees with a path in a table. The larger of two is the better."""

    shared_folders: int
    is_spelled_exactly: bool


@dataclass(frozen=True)
class FileTree:
    """The files and folders under a root, as sorted relative paths, without hidden and system files."""

    files: list[PurePosixPath]
    folders: list[PurePosixPath]
    read: Callable[[PurePosixPath], bytes]

    def files_ending_in(self, suffixes: tuple[str, ...]) -> list[PurePosixPath]:
        return [path for path in self.files if path.name.lower().endswith(suffixes)]

    def find(self, cell: str) -> PurePosixPath | None:
        """Return the one file that a table's cell means, whatever its slashes, case, leading folders or suffix."""
        cell = cell.strip()
        cell_parts = PurePosixPath(_fold(cell.replace("\\", "/"))).parts
        if not cell_parts:
            return None
        matches = {}
        for path in self._files_by_name.get(cell_parts[-1], []):
            # Both lists run from the innermost folder outwards.
            file_folders = [_fold(folder) for folder in reversed(path.parent.parts)]
            cell_folders = list(reversed(cell_parts[:-1]))
            shared = len(os.path.commonprefix([file_folders, cell_folders]))  # noqa: RUF071
            # A different folder means another file, unless the cell is an absolute path from another machine.
            if file_folders and cell_folders and not shared and not re.match(r"/|\w:", cell_parts[0]):
                continue
            matches[path] = _PathMatch(shared, str(path).endswith(cell))
        best_match = max(matches.values(), default=None)
        best_paths = [path for path, match in matches.items() if match == best_match]
        return best_paths[0] if len(best_paths) == 1 else None

    def has_name(self, cell: str) -> bool:
        """Tell whether any file, in whichever folder, has the name that ends a table's cell."""
        return _fold(cell.strip().replace("\\", "/").rpartition("/")[2]) in self._files_by_name

    @cached_property
    def _files_by_name(self) -> dict[str, list[PurePosixPath]]:
        """The files by their folded names, with the suffix and without."""
        by_name = defaultdict(list)
        for path in self.files:
            for name in {_fold(path.name), _fold(path.stem)}:
                by_name[name].append(path)
        return by_name


def _fold(text: str) -> str:
    """Remove differences of letter case, and of how accents are composed."""
    return unicodedata.normalize("NFC", text).casefold()


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in SYSTEM_FILES


def check_readable(path: Path) -> Path:
    """Return `path` if it is an ordinary file that is small enough to read whole."""
    if not path.is_file():  # Reading a pipe or a device might never end.
        raise OSError("it is not an ordinary file")
    limits.check(path.stat().st_size, limits.MAX_FILE_BYTES, path.name, "bytes")
    return path


def read_file(path: Path) -> bytes:
    return check_readable(path).read_bytes()


def folder_tree(root: Path) -> FileTree:
    """List a folder. Links are followed, but not round in a circle."""
    files: list[PurePosixPath] = []
    folders: list[PurePosixPath] = []
    visited = set()
    total_bytes = 0
    for folder_name, subfolders, file_names in os.walk(root, followlinks=True):
        folder = Path(folder_name)
        visited.add(folder.resolve())
        subfolders[:] = [
            name for name in subfolders if not _is_hidden(name) and (folder / name).resolve() not in visited
        ]
        relative = PurePosixPath(folder.relative_to(root).as_posix())
        folders += [relative / name for name in subfolders]
        for name in file_names:
            if _is_hidden(name):
                continue
            files.append(relative / name)
            if (folder / name).is_file():
                total_bytes += (folder / name).stat().st_size
        limits.check(len(files), limits.MAX_FILES, f"The folder {root.name}", "files")
        limits.check(total_bytes, limits.MAX_TOTAL_BYTES, f"The folder {root.name}", "bytes")
    return FileTree(sorted(files), sorted(folders), lambda path: read_file(root / path))


def zip_tree(path: Path) -> FileTree:
    """List a zip archive, which stays open for as long as the tree is in use."""
    try:
        archive = zipfile.ZipFile(path)
    except READ_ERRORS as error:
        raise ShredderError(f"{path.name} is not a whole zip archive ({error}). Zip or download it again.") from error
    entries = archive.infolist()
    limits.check(len(entries), limits.MAX_FILES, path.name, "files")
    limits.check(sum(entry.file_size for entry in entries), limits.MAX_TOTAL_BYTES, f"Unpacked, {path.name}", "bytes")
    members = {_checked_entry_path(entry, path.name): entry for entry in entries}

    def read(name: PurePosixPath) -> bytes:
        limits.check(members[name].file_size, limits.MAX_FILE_BYTES, name.name, "bytes")
        with archive.open(members[name]) as member:
            return member.read(members[name].file_size + 1)

    return archive_tree({name: entry.filename.endswith(("/", "\\")) for name, entry in members.items()}, read)


def archive_tree(is_folder: Mapping[PurePosixPath, bool], read: Callable[[PurePosixPath], bytes]) -> FileTree:
    """Return the tree of an archive's members. An archive need not list the folders that its files are in."""
    paths = [path for path in is_folder if path.parts and not any(map(_is_hidden, path.parts))]
    folders = {path for path in paths if is_folder[path]}.union(*(path.parents[:-1] for path in paths))
    return FileTree(sorted(path for path in paths if not is_folder[path]), sorted(folders), read)


def checked_member_path(name: str, archive_name: str, *, is_link: bool) -> PurePosixPath:
    """Return the path of an archive's member. Links, and paths that lead out of the archive, are refused."""
    path = PurePosixPath(name.replace("\\", "/"))
    if is_link or path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:/", str(path)):
        raise ShredderError(
            f"{archive_name} has a {'link' if is_link else 'path'} that leaves the archive or could: "
            f"{quoted(name)}. Pack the data's own folder again, with plain files."
        )
    return path


def _checked_entry_path(entry: zipfile.ZipInfo, archive_name: str) -> PurePosixPath:
    """Return the path of a zip's entry, unless it is unsafe or encrypted."""
    is_link = stat.S_ISLNK(entry.external_attr >> 16)  # The upper 16 bits are the Unix mode.
    path = checked_member_path(_entry_name(entry), archive_name, is_link=is_link)
    if entry.flag_bits & ZIP_ENCRYPTED_FLAG:
        raise ShredderError(f"{archive_name} is protected by a password. Zip it again without one.")
    return path


def _entry_name(entry: zipfile.ZipInfo) -> str:
    """Return an entry's name. macOS and Linux write names in UTF-8 without always setting the flag that says so."""
    if entry.flag_bits & ZIP_UTF8_NAME_FLAG:
        return entry.filename
    try:
        return entry.filename.encode("cp437").decode()
    except UnicodeError:
        return entry.filename
