"""A table of named things that outsiders can add to. There is one for defences and one for attacks."""

import re
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from shredder_core.errors import ShredderError, quoted, unknown_name
from shredder_core.system.entry_points import LoadedEntryPoint, load_entry_points


class Named(Protocol):
    @property
    def name(self) -> str: ...

    def describe(self) -> dict[str, Any]: ...


Entry = TypeVar("Entry", bound=Named)


class Origin(BaseModel):
    """Where a plug-in came from."""

    model_config = ConfigDict(frozen=True)

    package: str | None
    """The name and version of the installed package. None for an object that was registered from Python."""
    revision: str
    """Changes when the plug-in's code may have, so that its old results do not answer new requests."""

    @property
    def source(self) -> str:
        return self.package or "a Python object"


class Registry(Mapping[str, Entry], Generic[Entry]):
    """Built-in entries, then those of installed packages, then those registered from Python.

    Packages are imported on first need, so looking up a built-in entry never runs a plug-in's code.
    """

    def __init__(self, noun: str, entry_type: type[Entry], entry_point_group: str) -> None:
        self._noun, self._entry_type, self._group = noun, entry_type, entry_point_group
        self._built_in: dict[str, Entry] = {}
        self._plugins: dict[str, tuple[Entry, Origin]] = {}
        self._installed: dict[str, tuple[Entry, Origin]] = {}
        self._problems: dict[str, str] = {}
        self._discovered = False
        self._lock = threading.RLock()

    def __getitem__(self, name: str) -> Entry:
        return self._built_in[name] if name in self._built_in else self._all_plugins()[name][0]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._built_in, *self._all_plugins()])

    def __len__(self) -> int:
        return len(self._built_in) + len(self._all_plugins())

    @property
    def built_in(self) -> Mapping[str, Entry]:
        return self._built_in

    @property
    def problems(self) -> list[str]:
        """One message for each installed plug-in that cannot be used."""
        self._all_plugins()
        return list(self._problems.values())

    def find(self, name: str) -> Entry:
        """The entry of this name. The error for a broken plug-in says what is wrong with it."""
        if name in self:
            return self[name]
        if name in self._problems:
            raise ShredderError(self._problems[name])
        raise unknown_name(self._noun, name, self)

    def find_for_stored_run(self, name: str, origin: Origin | None) -> Entry:
        """The entry that a stored run or bundle was made with. The error says how to get a missing plug-in back."""
        if origin is None or name in self or name in self._problems:
            return self.find(name)
        if origin.package is None:
            raise ShredderError(
                f"The {self._noun} {name} was registered from Python, and this process does not have it. "
                "Pass it to shredder_core.register there, or install it as a package."
            )
        raise ShredderError(
            f"The {self._noun} {name} comes from the plug-in {origin.package}, which is not installed here. Install it."
        )

    def find_same_revision(self, name: str, origin: Origin | None) -> Entry:
        """The entry that a job names, provided that its code is still the same."""
        entry = self.find_for_stored_run(name, origin)
        if self.origin(name) != origin:
            raise ShredderError(
                f"The {self._noun} {name} has changed since this job was asked for. Ask again, after restarting the "
                "dashboard if you use it. A cluster's workers need the same version of the plug-in."
            )
        return entry

    def origin(self, name: str) -> Origin | None:
        """None for a built-in entry."""
        return None if name in self._built_in else self._all_plugins()[name][1]

    def describe(self) -> list[dict[str, Any]]:
        """Every entry's description. Its `plugin` says where an entry that is not built in came from."""
        return [entry.describe() | {"plugin": self.source(name)} for name, entry in self.items()]

    def source(self, name: str) -> str | None:
        """Where a plug-in came from, in words. None for a built-in entry."""
        origin = self.origin(name)
        return origin.source if origin else None

    def add_built_in(self, entries: Iterable[Entry]) -> None:
        self._built_in |= {entry.name: entry for entry in entries}

    def register(self, entry: Entry) -> None:
        """Add an object for this process, in place of any plug-in of the same name."""
        if entry.name in self._built_in:
            raise ShredderError(f"There is a built-in {self._noun} named {entry.name}. Give yours another name.")
        self._all_plugins()[entry.name] = entry, Origin(package=None, revision=uuid.uuid4().hex)

    def unregister(self, name: str) -> bool:
        """Remove a plug-in for this process, and return whether there was one.

        If it was an object that had taken the place of an installed plug-in, that one comes back.
        """
        removed = self._all_plugins().pop(name, None)
        if name in self._installed and removed not in (None, self._installed[name]):
            self._plugins[name] = self._installed[name]
        return removed is not None

    def renew_revisions(self) -> None:
        """Treat registered objects as changed. A notebook may have redefined anything that they call."""
        for entry, origin in list(self._plugins.values()):
            if origin.package is None:
                self.register(entry)

    def _all_plugins(self) -> dict[str, tuple[Entry, Origin]]:
        with self._lock:
            if not self._discovered:
                self._discovered = True  # first, since a plug-in may use the registry while it is imported
                try:
                    entry_points = load_entry_points(self._group)
                except KeyboardInterrupt:  # A notebook lives on after Ctrl-C, and must look again.
                    self._discovered = False
                    raise
                for loaded in entry_points:
                    self._add_installed(loaded)
                self._installed = {name: plugin for name, plugin in self._plugins.items() if plugin[1].package}
            return self._plugins

    def _add_installed(self, loaded: LoadedEntryPoint) -> None:
        entry = loaded.value
        if loaded.error:
            problem = f"importing it raised {loaded.error.rstrip('.')}"
        elif not isinstance(entry, self._entry_type):
            problem = f"its entry point must name a shredder_core.{self._entry_type.__name__}, not {quoted(entry)}"
        elif entry.name != loaded.name:
            problem = f"it calls itself {entry.name}, and its entry point must have the same name"
        elif entry.name in self._built_in or entry.name in self._plugins:
            problem = f"another {self._noun} has that name"
        else:
            self._plugins[entry.name] = entry, Origin(package=loaded.package, revision=loaded.revision)
            return
        self._problems[loaded.name] = (
            f"The plug-in {self._noun} {loaded.name} ({loaded.package}) cannot be used: {problem}."
        )


def check_entry(name: str, implementation: object) -> None:
    """Check what defences and attacks have in common. A name goes into URLs, commands and file names."""
    if not (isinstance(name, str) and re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name)):
        raise ShredderError(
            f"{quoted(name)} cannot be a plug-in's name. Use up to 40 lower-case letters, digits, hyphens and "
            "underscores."
        )
    if not callable(implementation):
        raise ShredderError(
            f"The implementation of {name} must be a class, or a function that returns a module or an object, "
            f"not {quoted(implementation)}."
        )
