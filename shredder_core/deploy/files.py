"""A bundle on disk: a folder for each side, each with a manifest, weights and their checksums. Or a zip of that."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from shredder_core.deploy.manifest import FORMAT, SIDES, Manifest, Side
from shredder_core.errors import ShredderError
from shredder_core.system import limits
from shredder_core.system.files import atomic_output

MANIFEST, WEIGHTS, SUMS = "manifest.json", "weights.safetensors", "SHA256SUMS"
_UNREADABLE = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
Value = TypeVar("Value")


@dataclass(frozen=True)
class Part:
    manifest: Manifest
    arrays: dict[str, np.ndarray]


def part_files(manifest: Manifest, weights: bytes) -> dict[str, bytes]:
    files = {MANIFEST: manifest.model_dump_json(indent=1).encode(), WEIGHTS: weights}
    files[SUMS] = "".join(
        f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files.items()
    ).encode()
    return {f"{manifest.part}/{name}": content for name, content in files.items()}


def zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write(files: Mapping[str, bytes], path: Path) -> None:
    """An older bundle there is replaced, but only once all of the new one is on disk."""
    if path.suffix.lower() == ".zip":
        contents = {path: zipped(files)}
    else:
        is_bundle = any((path / side / SUMS).is_file() for side in SIDES)
        if path.is_file() or (path.is_dir() and not is_bundle and any(path.glob("[!.]*"))):
            raise ShredderError(f"{path} holds something other than a bundle. Give a new or an empty folder.")
        contents = {path / name: content for name, content in files.items()}
    with ExitStack() as pending:
        for target, content in contents.items():
            pending.enter_context(atomic_output(target)).write_bytes(content)


def read(path: Path, side: Side) -> Part:
    """One side's part, from a whole bundle, its zip, or the part's own folder. All that is there is checked."""
    if not path.exists():
        raise ShredderError(f"There is no bundle at {path}. Make one with: shredder export RUN --bundle DIR")
    try:
        with ExitStack() as opened:
            if path.is_dir():
                root: Path | zipfile.Path = path
            else:
                archive = opened.enter_context(zipfile.ZipFile(path))
                limits.check(sum(e.file_size for e in archive.infolist()), limits.IN_MEMORY, str(path), "bytes")
                root = zipfile.Path(archive)
            parts = [_read_part(path, folder) for folder in _part_folders(root)]
    except _UNREADABLE as error:
        raise _damaged(path, str(error)) from error
    if len({part.manifest.id for part in parts}) > 1:
        raise _damaged(path, "its edge and its cloud come from different exports")
    for part in parts:
        if part.manifest.part == side:
            return part
    held = f"only the {parts[0].manifest.part}'s part" if parts else "no bundle"
    raise ShredderError(f"{path} holds {held}, and the {side}'s part is needed: the folder `{side}` of an export.")


def _part_folders(root: Path | zipfile.Path, depth: int = 2) -> list[Path | zipfile.Path]:
    if any((root / name).is_file() for name in (MANIFEST, WEIGHTS, SUMS)):
        return [root]
    inner = [child for child in root.iterdir() if child.is_dir() and not child.name.startswith((".", "__MACOSX"))]
    # Zipping or unzipping often wraps a bundle in one more folder.
    chosen = [child for child in inner if child.name in SIDES] or inner * (len(inner) == 1)
    return [found for child in chosen if depth for found in _part_folders(child, depth - 1)]


def _read_part(path: Path, folder: Path | zipfile.Path) -> Part:
    def content(name: str) -> bytes:
        if not (folder / name).is_file():
            raise _damaged(path, f"{folder.name}/{name} is missing")
        return (folder / name).read_bytes()

    def parsed(name: str, parse: Callable[[bytes], Value], raw: bytes) -> Value:
        try:
            return parse(raw)
        except (ValueError, KeyError, TypeError, SafetensorError) as error:
            raise _damaged(path, f"{folder.name}/{name} cannot be read") from error

    # A checkout on Windows may have changed the line endings of the text.
    files = {MANIFEST: content(MANIFEST).replace(b"\r\n", b"\n")}
    if (found := parsed(MANIFEST, lambda raw: int(json.loads(raw)["format"]), files[MANIFEST])) > FORMAT:
        raise ShredderError(
            f"The bundle {path} was written by a newer Shredder (format {found}; this one reads up to {FORMAT}). "
            "Upgrade Shredder."
        )
    files[WEIGHTS] = content(WEIGHTS)
    sums = parsed(
        SUMS, lambda raw: dict(line.split()[::-1] for line in raw.decode().strip().splitlines()), content(SUMS)
    )
    for name, raw in files.items():
        if hashlib.sha256(raw).hexdigest() != sums.get(name):
            raise _damaged(path, f"{folder.name}/{name} does not match its checksum in {SUMS}")
    return Part(parsed(MANIFEST, Manifest.model_validate_json, files[MANIFEST]), parsed(WEIGHTS, load, files[WEIGHTS]))


def _damaged(path: Path, reason: str) -> ShredderError:
    return ShredderError(f"The bundle {path} is damaged: {reason}. Copy or export it again.")
