"""Writing and reading a bundle's files.

A bundle is a folder, or a zip file, with two parts: the folders `edge` and `cloud`. Each part has a manifest, its
weights and their checksums, and can be copied to its machine without the other.
"""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load

from shredder_core.deploy.manifest import FORMAT, SIDES, Manifest, Side
from shredder_core.errors import ShredderError
from shredder_core.system import limits
from shredder_core.system.arrays import Arrays
from shredder_core.system.files import atomic_output

MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
CHECKSUMS = "SHA256SUMS"
_READ_ERRORS = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_Folder = Path | zipfile.Path


@dataclass(frozen=True)
class Part:
    """The edge's or the cloud's part of a bundle, as it was read."""

    manifest: Manifest
    arrays: Arrays


def part_files(manifest: Manifest, weights: bytes) -> dict[str, bytes]:
    """Return the content of each of a part's files, by its path in the bundle."""
    files = {MANIFEST: manifest.model_dump_json(indent=1).encode(), WEIGHTS: weights}
    checksum_lines = [f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files.items()]
    files[CHECKSUMS] = "".join(checksum_lines).encode()
    return {f"{manifest.part}/{name}": content for name, content in files.items()}


def zip_bundle(files: Mapping[str, bytes]) -> bytes:
    """Return the content of a zip file that holds the files."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_bundle(files: Mapping[str, bytes], path: Path) -> None:
    """Write a bundle as a folder or a .zip. A bundle that is there is replaced only once every file is on disk."""
    if path.suffix.lower() == ".zip":
        contents = {path: zip_bundle(files)}
    else:
        is_bundle = any((path / side / CHECKSUMS).is_file() for side in SIDES)
        if path.is_file() or (path.is_dir() and not is_bundle and _holds_other_files(path)):
            raise ShredderError(f"{path} holds something other than a bundle. Give a new or an empty folder.")
        contents = {path / name: content for name, content in files.items()}
    with ExitStack() as pending:
        for target, content in contents.items():
            pending.enter_context(atomic_output(target)).write_bytes(content)


def _holds_other_files(folder: Path) -> bool:
    """Say whether a folder shows anything but the empty `edge` and `cloud` that an interrupted export leaves."""
    return any(entry.name not in SIDES or entry.is_file() or any(entry.glob("[!.]*")) for entry in folder.glob("[!.]*"))


def read_part(path: Path, side: Side) -> Part:
    """Read one side's part from a whole bundle, its zip file or the part's own folder. Every part there is checked."""
    if not path.exists():
        raise ShredderError(f"There is no bundle at {path}. Make one with: shredder export RUN --bundle DIR")
    try:
        with _open_bundle(path) as root:
            parts = [_read_folder(path, folder) for folder in _part_folders(root)]
    except _READ_ERRORS as error:
        raise _damaged(path, str(error)) from error
    if len({part.manifest.id for part in parts}) > 1:
        raise _damaged(path, "its edge and its cloud come from different exports")
    for part in parts:
        if part.manifest.part == side:
            return part
    present = f"only the {parts[0].manifest.part}'s part" if parts else "no bundle"
    raise ShredderError(f"{path} holds {present}, and the {side}'s part is needed: the folder `{side}` of an export.")


@contextmanager
def _open_bundle(path: Path) -> Iterator[_Folder]:
    """Yield a folder as it is, or the top folder of a zip file."""
    if path.is_dir():
        yield path
        return
    with zipfile.ZipFile(path) as archive:
        unpacked_bytes = sum(entry.file_size for entry in archive.infolist())
        limits.check(unpacked_bytes, limits.MAX_FILE_BYTES, str(path), "bytes")
        yield zipfile.Path(archive)


def _part_folders(root: _Folder, max_depth: int = 2) -> list[_Folder]:
    """Find the parts' folders at `root` or below it."""
    if any((root / name).is_file() for name in (MANIFEST, WEIGHTS, CHECKSUMS)):
        return [root]
    if max_depth == 0:
        return []
    folders = [child for child in root.iterdir() if child.is_dir() and not child.name.startswith((".", "__MACOSX"))]
    # Zipping or unzipping often wraps a bundle in one more folder, so a lone folder is searched whatever its name.
    if len(folders) > 1:
        folders = [folder for folder in folders if folder.name in SIDES]
    return [part_folder for folder in folders for part_folder in _part_folders(folder, max_depth - 1)]


def _read_folder(bundle: Path, folder: _Folder) -> Part:
    """Read the part in `folder`, after checking its format and its checksums."""

    def read_file(name: str) -> bytes:
        if not (folder / name).is_file():
            raise _damaged(bundle, f"{folder.name}/{name} is missing")
        return (folder / name).read_bytes()

    @contextmanager
    def parsing(name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError, SafetensorError) as error:
            raise _damaged(bundle, f"{folder.name}/{name} cannot be read") from error

    manifest_json = read_file(MANIFEST).replace(b"\r\n", b"\n")  # A checkout on Windows may change line endings.
    with parsing(MANIFEST):
        stored_format = int(json.loads(manifest_json)["format"])
    if stored_format > FORMAT:
        raise ShredderError(
            f"The bundle {bundle} was written by a newer Shredder (format {stored_format}; this one reads up to "
            f"{FORMAT}). Upgrade Shredder."
        )

    weights = read_file(WEIGHTS)
    with parsing(CHECKSUMS):
        lines = read_file(CHECKSUMS).decode().strip().splitlines()
        checksums = {name: checksum for checksum, name in map(str.split, lines)}
    for name, content in ((MANIFEST, manifest_json), (WEIGHTS, weights)):
        if hashlib.sha256(content).hexdigest() != checksums.get(name):
            raise _damaged(bundle, f"{folder.name}/{name} does not match its checksum in {CHECKSUMS}")

    with parsing(MANIFEST):
        manifest = Manifest.model_validate_json(manifest_json)
    with parsing(WEIGHTS):
        return Part(manifest, load(weights))


def _damaged(bundle: Path, reason: str) -> ShredderError:
    return ShredderError(f"The bundle {bundle} is damaged: {reason}. Copy or export it again.")
