"""Loading what installed packages offer under an entry point group."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from shredder_core.system.digest import digest


@dataclass(frozen=True)
class LoadedEntryPoint:
    name: str
    package: str
    """The name and version of the distribution that offers it."""
    value: object = None
    revision: str = ""
    """A digest that changes whenever the package's version or its Python source does."""
    error: str | None = None
    """Why it could not be loaded."""


def load_entry_points(group: str) -> list[LoadedEntryPoint]:
    """Import every entry point of a group, in order of name. One that fails comes back with its error."""
    return [_load(entry_point) for entry_point in sorted(metadata.entry_points(group=group), key=lambda e: e.name)]


def _load(entry_point: metadata.EntryPoint) -> LoadedEntryPoint:
    package = f"{entry_point.dist.name} {entry_point.dist.version}" if entry_point.dist else entry_point.value
    try:
        # What a package prints while it is imported must not get into a command's JSON.
        with redirect_stdout(sys.stderr):
            value = entry_point.load()
        revision = digest(package, *(path.read_bytes() for path in _source_files(entry_point.module)))
    except (Exception, SystemExit) as error:
        return LoadedEntryPoint(entry_point.name, package, error=f"{type(error).__name__}: {error}")
    return LoadedEntryPoint(entry_point.name, package, value, revision)


def _source_files(module_name: str) -> list[Path]:
    """All Python files of the top-level package that holds an imported module."""
    top = sys.modules[module_name.partition(".")[0]]
    if hasattr(top, "__path__"):
        return sorted(path for folder in top.__path__ for path in Path(folder).rglob("*.py"))
    return [Path(top.__file__)] if top.__file__ else []
