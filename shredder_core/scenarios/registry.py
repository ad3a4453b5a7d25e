"""Finding, installing and removing scenarios. Built-in ones live in `assets/`, and each added one has a folder."""

import gc
import json
import shutil
from functools import cache, lru_cache
from pathlib import Path

from shredder_core.errors import ShredderError, unknown_name
from shredder_core.scenarios.presets import PRESETS, setup_instructions
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.scenario import DEFAULT_SCENARIO, FORMAT, Scenario
from shredder_core.system.disks import write_failure_message
from shredder_core.system.files import scratch_path
from shredder_core.system.paths import ASSETS, home

MANIFEST = "scenario.json"
# A folder that has lost its manifest is known for a scenario by this file.
_LABELS_FILE = "labels.safetensors"


def added_folder() -> Path:
    """Return the folder that holds the added scenarios."""
    return home() / "scenarios"


@cache
def built_in_scenarios() -> dict[str, Scenario]:
    """Return the scenarios that come with Shredder, by name. The default one is the first."""
    paths = sorted((ASSETS / "scenarios").glob("*.json"), key=lambda path: (path.stem != DEFAULT_SCENARIO, path.stem))
    return {path.stem: Scenario.model_validate_json(path.read_bytes()) for path in paths}


def added_names() -> list[str]:
    """Return the names of the scenarios that the user has added. Unfinished ones are in hidden folders."""
    paths = (path for file in (MANIFEST, _LABELS_FILE) for path in added_folder().glob(f"[!.]*/{file}"))
    return sorted({path.parent.name for path in paths})


def find_scenario(name: str) -> Scenario:
    """Return a scenario's manifest. Raises ShredderError if it is unknown, damaged or a preset that is not set up."""
    # An added scenario comes first, because a later release may have given its name to a built-in one.
    if name in added_names():
        path = added_folder() / name / MANIFEST
        try:
            status = path.stat()
        except OSError as error:
            raise damaged_error(name, path) from error
        return _read_manifest(path, (status.st_ino, status.st_mtime_ns, status.st_size))
    if name in built_in_scenarios():
        return built_in_scenarios()[name]
    if name in PRESETS:
        raise ShredderError(f"The scenario {name} is not set up yet. {setup_instructions(name)}")
    raise unknown_name("scenario", name, _all_names())


def all_scenarios() -> list[Scenario]:
    """Return every scenario that can be run by name. `unusable_scenarios` gives the others."""
    usable = []
    for name in _all_names():
        try:
            usable.append(find_scenario(name))
        except ShredderError:
            continue
    return usable


def unusable_scenarios() -> dict[str, ShredderError]:
    """Return the reason for each added scenario whose manifest is damaged, or was written by a newer Shredder."""
    reasons = {}
    for name in added_names():
        try:
            find_scenario(name)
        except ShredderError as error:
            reasons[name] = error
    return reasons


def presets_to_add() -> list[Recipe]:
    """Return the recipes of the presets that have not been added yet."""
    already_added = added_names()
    return [Recipe(name=name, **preset) for name, preset in PRESETS.items() if name not in already_added]


def check_name_is_free(name: str, *, replace: bool) -> None:
    """Raise ShredderError if the name is taken. Case is ignored, because some file systems ignore it."""
    for existing in _all_names():
        if existing.lower() != name.lower():
            continue
        if existing not in added_names() or existing != name:
            raise ShredderError(f"There is a scenario named {existing} already. Choose another name.")
        if not replace:
            raise ShredderError(f"There is a scenario named {existing} already. Choose another name, or use --replace.")


def install(name: str, finished_folder: Path, *, replace: bool) -> None:
    """Move a finished scenario's folder into place by renaming it, so that nobody sees it half written."""
    check_name_is_free(name, replace=replace)
    destination = added_folder() / name
    replaced = _hide(name) if destination.exists() else None
    try:
        finished_folder.rename(destination)
    except OSError:
        if replaced:
            replaced.rename(destination)
        raise
    if replaced:
        shutil.rmtree(replaced, ignore_errors=True)


def remove(name: str) -> None:
    """Delete an added scenario. Its folder is hidden first, so that nobody sees it half deleted."""
    if name in built_in_scenarios() and name not in added_names():
        raise ShredderError(f"{name} is built in and cannot be removed.")
    if name not in added_names():
        raise unknown_name("added scenario", name, added_names())
    shutil.rmtree(_hide(name))


def _hide(name: str) -> Path:
    """Give an added scenario's folder a hidden name, and return that."""
    folder = added_folder() / name
    try:
        try:
            return folder.rename(scratch_path(added_folder()))
        except PermissionError:
            gc.collect()  # Windows cannot move a mapped file, and this process may hold a map that it no longer uses.
            return folder.rename(scratch_path(added_folder()))
    except OSError as error:
        raise ShredderError(
            write_failure_message(error)
            or f"The scenario {name} cannot be removed or replaced: {error.strerror}. Check that {added_folder()} can "
            "be written. On Windows, also close the dashboards and notebooks that have used the scenario."
        ) from error


def damaged_error(name: str, path: Path) -> ShredderError:
    """Return the error to raise when a file of an added scenario cannot be read."""
    return ShredderError(f"The scenario {name} is damaged ({path}). Add it again with --replace, or remove it.")


def _all_names() -> list[str]:
    return list(dict.fromkeys([*built_in_scenarios(), *added_names()]))


@lru_cache(maxsize=256)
def _read_manifest(path: Path, file_version: tuple[int, ...]) -> Scenario:
    """Parse a manifest. `file_version` is part of the cache's key, so a changed file is read again."""
    name = path.parent.name
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise ShredderError(f"The scenario {name} was added by a newer Shredder. Upgrade to use it.")
        return Scenario.model_validate(content | {"name": name})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged_error(name, path) from error
