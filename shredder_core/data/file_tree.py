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
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from operator import attrgetter
from pathlib import Path, PurePosixPath

from shredder_core.data.stored_file import StoredFile, check_readable, stated_zip_entries
from shredder_core.errors import ShredderError, quoted
from shredder_core.system import limits

READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, NotImplementedError)
"""What reading a missing or damaged file, or a member of an archive, can raise."""
SYSTEM_FILES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
ZIP_ENCRYPTED_FLAG = 0x1
ZIP_UTF8_NAME_FLAG = 0x800
# Paths sort in the order of their parts, and tuples compare far faster.
_PARTS = attrgetter("parts")

_ByFolder = dict[str | None, list[PurePosixPath]]


@dataclass(frozen=True)
class FileTree:
    """The files and folders under a root, as sorted relative paths, without hidden and system files."""

    files: list[PurePosixPath]
    folders: list[PurePosixPath]
    stored_file: Callable[[PurePosixPath], StoredFile]
    _groups: dict[tuple[str, ...], _ByFolder] = field(default_factory=dict, init=False, repr=False, compare=False)

    def read(self, path: PurePosixPath) -> bytes:
        return self.stored_file(path).read()

    def files_ending_in(self, suffixes: tuple[str, ...]) -> list[PurePosixPath]:
        return [path for path in self.files if path.name.lower().endswith(suffixes)]

    def find(self, cell: str) -> PurePosixPath | None:
        """Return the one file that a table's cell means, whatever its slashes, case, leading folders or suffix."""
        cell = cell.strip()
        cell_parts = PurePosixPath(_fold(cell.replace("\\", "/"))).parts
        if not cell_parts:
            return None
        name, *folders = reversed(cell_parts)
        paths = self._files_by_name.get(name, [])
        # Keep the files that share the most folders with the cell, from the innermost outwards.
        for depth, folder in enumerate(folders):
            by_folder = self._by_next_folder((name, *folders[:depth]), paths)
            if folder not in by_folder:
                # A different folder means another file, unless the cell is an absolute path from another machine.
                if depth == 0 and not re.match(r"/|\w:", cell_parts[0]):
                    paths = by_folder.get(None, [])
                break
            paths = by_folder[folder]
        if len(paths) > 1:
            paths = list(islice((path for path in paths if str(path).endswith(cell)), 2))
        return paths[0] if len(paths) == 1 else None

    def _by_next_folder(self, ending: tuple[str, ...], paths: list[PurePosixPath]) -> _ByFolder:
        """Group the `paths` that share an ending by the folder above it, which is None at the root.

        The groups are kept, since every class folder may hold a file of the same name.
        """
        if ending in self._groups:
            return self._groups[ending]
        groups: _ByFolder = {}
        for path in paths:
            above = path.parts[: -len(ending)]
            groups.setdefault(_fold(above[-1]) if above else None, []).append(path)
        if len(paths) > 1:
            self._groups[ending] = groups
        return groups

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


def read_file(path: Path) -> bytes:
    return check_readable(path).read_bytes()


def folder_tree(root: Path) -> FileTree:
    """List a folder. Links are followed, but not round in a circle."""
    subject = f"The folder {root.name}"
    files: list[PurePosixPath] = []
    folders: list[PurePosixPath] = []
    visited = set()
    total_bytes = 0
    pending = [(PurePosixPath(), os.path.realpath(root))]
    while pending:
        folder, real_folder = pending.pop()
        visited.add(real_folder)
        subfolders = []
        for entry in _visible_entries(real_folder):
            if not os.path.isdir(entry):  # noqa: PTH112 (Making a Path of each of very many entries is slow.)
                files.append(folder / entry.name)
                with suppress(OSError):
                    total_bytes += entry.stat().st_size
            elif (real_path := _real_path(entry)) not in visited:
                subfolders.append((folder / entry.name, real_path))
            limits.check(len(files), limits.MAX_FILES, subject, "files")
        limits.check(total_bytes, limits.MAX_TOTAL_BYTES, subject, "bytes")
        folders += [subfolder for subfolder, _ in subfolders]
        pending += reversed(subfolders)
    return FileTree(sorted(files, key=_PARTS), sorted(folders, key=_PARTS), lambda path: StoredFile.at(root / path))


def _visible_entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """Yield a folder's entries that are not hidden. A folder that may not be listed has none."""
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if not _is_hidden(entry.name))


def _real_path(entry: os.DirEntry[str]) -> str:
    """Return where an entry of a folder that has no links in its path leads. Windows has other links than symbolic."""
    return os.path.realpath(entry) if entry.is_symlink() or os.name == "nt" else entry.path


def zip_tree(path: Path) -> FileTree:
    """List a zip archive, which stays open for as long as the tree is in use."""
    try:
        with path.open("rb") as stream:
            limits.check(stated_zip_entries(stream), limits.MAX_FILES, path.name, "files")
        archive = zipfile.ZipFile(path)
    except READ_ERRORS as error:
        raise ShredderError(f"{path.name} is not a whole zip archive ({error}). Zip or download it again.") from error
    entries = archive.infolist()
    limits.check(len(entries), limits.MAX_FILES, path.name, "files")
    limits.check(sum(entry.file_size for entry in entries), limits.MAX_TOTAL_BYTES, f"Unpacked, {path.name}", "bytes")
    members = {_checked_entry_path(entry, path.name): entry for entry in entries}

    def stored_file(name: PurePosixPath) -> StoredFile:
        limits.check(members[name].file_size, limits.MAX_FILE_BYTES, name.name, "bytes")
        return StoredFile(lambda: archive.open(members[name]), members[name].file_size)

    return archive_tree(((name, entry.filename.endswith(("/", "\\"))) for name, entry in members.items()), stored_file)


def archive_tree(
    members: Iterable[tuple[PurePosixPath, bool]], stored_file: Callable[[PurePosixPath], StoredFile]
) -> FileTree:
    """Return the tree of an archive's members, given each one's path and whether it is a folder.

    An archive need not list the folders that its files are in.
    """
    files = []
    folders: dict[tuple[str, ...], PurePosixPath] = {}
    for path, is_folder in members:
        if not path.parts or any(map(_is_hidden, path.parts)):
            continue
        if is_folder:
            folders[path.parts] = path
        else:
            files.append(path)
        while len(path.parts) > 1 and path.parts[:-1] not in folders:
            path = path.parent
            folders[path.parts] = path
    return FileTree(sorted(files, key=_PARTS), sorted(folders.values(), key=_PARTS), stored_file)


def checked_member_path(name: str, archive_name: str, *, is_link: bool) -> PurePosixPath:
    """Return the path of an archive's member. Links, and paths that lead out of the archive, are refused."""
    path = PurePosixPath(name.replace("\\", "/"))
    if is_link or path.root or ".." in path.parts or (":" in name and re.match(r"[A-Za-z]:/", str(path))):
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
    if entry.flag_bits & ZIP_UTF8_NAME_FLAG or entry.filename.isascii():
        return entry.filename
    try:
        return entry.filename.encode("cp437").decode()
    except UnicodeError:
        return entry.filename
