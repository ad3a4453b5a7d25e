"""The scenarios on hand: those built in, and those that the user added, a folder each."""

import json
import shutil
from functools import cache, lru_cache
from pathlib import Path

from shredder_core.errors import ShredderError, unknown_name
from shredder_core.scenarios.presets import PRESETS, setup_instructions
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.scenario import FORMAT, Scenario
from shredder_core.system.files import scratch_path
from shredder_core.system.paths import ASSETS, home

MANIFEST = "scenario.json"


def folder() -> Path:
    return home() / "scenarios"


@cache
def built_in() -> dict[str, Scenario]:
    paths = sorted((ASSETS / "scenarios").glob("*.json"), key=lambda path: path.stem)
    return {path.stem: Scenario.model_validate_json(path.read_bytes()) for path in paths}


def added() -> list[str]:
    return sorted(path.parent.name for path in folder().glob(f"[!.]*/{MANIFEST}"))


@lru_cache(maxsize=256)
def _read(path: Path, version: tuple[int, int]) -> Scenario:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise ShredderError(f"The scenario {path.parent.name} was added by a newer Shredder. Upgrade to use it.")
        return Scenario.model_validate(content | {"name": path.parent.name})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged_error(path.parent.name, path) from error


def damaged_error(name: str, path: Path) -> ShredderError:
    return ShredderError(f"The scenario {name} is damaged ({path}). Add it again with --replace, or remove it.")


def find_scenario(name: str) -> Scenario:
    if name in built_in():
        return built_in()[name]
    if name in added():
        status = (path := folder() / name / MANIFEST).stat()
        return _read(path, (status.st_ino, status.st_mtime_ns))
    if name in PRESETS:
        raise ShredderError(f"The scenario {name} is not set up yet. {setup_instructions(name)}")
    raise unknown_name("scenario", name, [*built_in(), *added()])


def scenarios() -> list[Scenario]:
    """Every scenario that can be run by name. A damaged one is left out."""
    found = []
    for name in [*built_in(), *added()]:
        try:
            found.append(find_scenario(name))
        except ShredderError:
            continue
    return found


def presets_to_add() -> list[Recipe]:
    present = added()
    return [Recipe(name=name, **preset) for name, preset in PRESETS.items() if name not in present]


def check_name_is_free(name: str, *, replace: bool) -> None:
    """Names that differ only in case are one folder on some systems, so they count as taken."""
    for taken in [*built_in(), *added()]:
        if taken.lower() == name.lower() and (taken in built_in() or taken != name or not replace):
            remedy = "Choose another name" + ("." if taken in built_in() or taken != name else ", or use --replace.")
            raise ShredderError(f"There is a scenario named {taken} already. {remedy}")


def install(name: str, finished: Path, *, replace: bool) -> None:
    """Move a finished folder onto the shelf in one step."""
    check_name_is_free(name, replace=replace)
    old = scratch_path(folder())
    if (folder() / name).exists():
        (folder() / name).rename(old)
    finished.rename(folder() / name)
    shutil.rmtree(old, ignore_errors=True)


def remove(name: str) -> None:
    if name in built_in():
        raise ShredderError(f"{name} is built in and cannot be removed.")
    if name not in added():
        raise unknown_name("added scenario", name, added())
    shutil.rmtree((folder() / name).rename(scratch_path(folder())))
