"""A tar archive as a list of files. No member is ever written under its own name."""

import errno
import io
import tarfile
import tempfile
import weakref
from pathlib import Path, PurePosixPath
from typing import IO, Any

from shredder_core.data import compression
from shredder_core.data.file_tree import READ_ERRORS, FileTree, archive_tree, checked_member_path
from shredder_core.data.stored_file import StoredFile
from shredder_core.data.table_formats import table_format
from shredder_core.errors import ShredderError, quoted
from shredder_core.system import cache, limits
from shredder_core.system.files import DISK_FULL

SUFFIXES = (".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst", *(f".tar{suffix}" for suffix in compression.SUFFIXES))
# These headers hold long names and attributes, and tarfile reads each of them whole.
EXTENDED_HEADER_TYPES = (b"x", b"X", b"g", b"L", b"K")
MAX_EXTENDED_HEADER_BYTES = 2**20
# An archive is padded with zeros after its end, by no more than this.
MAX_PADDING_BYTES = 2**26


class _Member(tarfile.TarInfo):
    """A member whose header cannot exhaust the memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile offers this method for subclasses to override.
        if self.size < 0 or (self.type in EXTENDED_HEADER_TYPES and self.size > MAX_EXTENDED_HEADER_BYTES):
            raise tarfile.ReadError("a header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def tar_tree(path: Path) -> FileTree:
    """List a tar archive, which stays open for as long as the tree is in use."""
    if not path.is_file():
        raise OSError("it is not an ordinary file")
    try:
        file = _open_unpacked(path)
        archive = tarfile.TarFile(fileobj=file, tarinfo=_Member)
        weakref.finalize(archive, file.close)
        members = _checked_members(archive, path.name)
        # tarfile takes a damaged or missing header for the end, which is really a block of zeros.
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it stops before its end")
    except (*READ_ERRORS, ValueError, RecursionError) as error:
        if isinstance(error, OSError) and error.errno in (*DISK_FULL, errno.EACCES):
            raise
        raise ShredderError(f"{path.name} is not a whole tar archive ({error}). Pack or download it again.") from error

    def stored_file(name: PurePosixPath) -> StoredFile:
        limits.check(members[name].size, limits.MAX_FILE_BYTES, name.name, "bytes")
        return StoredFile(lambda: archive.extractfile(members[name]) or io.BytesIO(), members[name].size)

    return archive_tree(((name, member.isdir()) for name, member in members.items()), stored_file)


def _open_unpacked(path: Path) -> IO[bytes]:
    """Open the archive. A compressed one cannot be read out of order, so it is unpacked into one nameless file."""
    with path.open("rb") as file:
        opener = compression.find_opener(file.read(compression.SIGNATURE_BYTES))
    if opener is None:
        return path.open("rb")
    # The headers are checked first, so that an archive that is refused takes no disk.
    with path.open("rb") as file, tarfile.open(fileobj=opener(file), mode="r|", tarinfo=_Member) as stream:
        _checked_members(stream, path.name, is_compressed=True)
        max_bytes = stream.offset + MAX_PADDING_BYTES
    cache.folder().mkdir(parents=True, exist_ok=True)
    unpacked = tempfile.TemporaryFile(dir=cache.folder())  # noqa: SIM115 (The caller closes it.)
    with path.open("rb") as file:
        compression.copy_within_limit(opener(file), unpacked, max_bytes, path.name)
    unpacked.seek(0)
    return unpacked


def _checked_members(
    archive: tarfile.TarFile, name: str, *, is_compressed: bool = False
) -> dict[PurePosixPath, tarfile.TarInfo]:
    """Return the members by path. The limits are checked at each header, before its content is passed over."""
    members: dict[PurePosixPath, tarfile.TarInfo] = {}
    total_bytes = 0
    for count, member in enumerate(archive, 1):
        # tar stores the second name of a file as a hard link to the first.
        original = members.get(PurePosixPath(member.linkname), member) if member.islnk() else member
        # A name in another encoding than UTF-8 has surrogates, which could not be printed.
        printable = member.name.encode(errors="surrogateescape").decode(errors="backslashreplace").replace("\\x", "%")
        path = checked_member_path(printable, name, is_link=original.issym() or original.islnk())
        if not (original.isfile() or original.isdir()):
            raise ShredderError(f"{name} holds {quoted(printable)}, which is no ordinary file. Pack it without that.")
        total_bytes += original.size
        limits.check(count, limits.MAX_FILES, name, "files")
        limits.check(total_bytes, limits.MAX_TOTAL_BYTES, f"Unpacked, {name}", "bytes")
        # Other members are refused only if they are read, but these would first be unpacked for nothing.
        is_too_large = is_compressed and original.size > limits.MAX_FILE_BYTES
        if is_too_large and (table_format(path.name) or path.suffix.lower() == ".npz"):
            raise limits.exceeded(limits.MAX_FILE_BYTES, f"In {name}, {path.name}", "bytes")
        members[path] = original
    return members
