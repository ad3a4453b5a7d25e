"""Checking what a user says about a new scenario, and making a recipe of it."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from shredder_core.data.labels import class_list
from shredder_core.data.tables import decode
from shredder_core.data.tree import read_file
from shredder_core.errors import ShredderError, quoted
from shredder_core.scenarios.presets import PRESETS
from shredder_core.spec.architectures import find_architecture, is_code
from shredder_core.spec.recipe import PRETRAINED, RANDOM, SOURCES, Recipe

if TYPE_CHECKING:
    pass


def check_name(name: str) -> str:
    reserved = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.IGNORECASE)
    if reserved or not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,58}[A-Za-z0-9])?", name):
        raise ShredderError(
            f"{quoted(name)} cannot be a scenario's name. Use up to 60 letters, digits, dots, hyphens and "
            "underscores, with a letter or digit at each end."
        )
    return name


def make_recipe(name: str, *, use_preset: bool = True, **given: Any) -> Recipe:
    """Check what was given, with a preset of the same name filling the gaps. Paths become absolute."""
    chosen = {key: value for key, value in given.items() if value not in (None, "", {})}
    check_name(name)
    preset = dict(PRESETS.get(name, {})) if use_preset else {}
    if chosen.keys() & {"network", "public", "groups"}:
        preset.pop("title", None)
    if "public" in chosen:
        preset.pop("private", None)
    values = preset | chosen
    if (data := values.get("data")) in SOURCES and not Path(data).exists():
        values |= {"source": data, "data": None}
    elif data is not None:
        values["data"] = _existing(data, "data")
    elif "source" not in values:
        raise ShredderError(
            f"Say where the data of {name} is, with --data PATH. These need no path, and are downloaded: "
            f"{', '.join(key for key, entry in PRESETS.items() if 'source' in entry)}."
        )
    if (weights := str(values.get("weights", RANDOM))) not in (PRETRAINED, RANDOM) and not weights.startswith("hf:"):
        values["weights"] = _existing(weights, "weights file")
    if network := values.get("network"):
        if not isinstance(network, str):
            raise ShredderError("A stored scenario needs its network as a name or as 'module:function', not live.")
        values |= {"code_folder": str(Path.cwd())} if is_code(network) else {"network": find_architecture(network).name}
    elif "weights" in values:
        raise ShredderError("Weights need their architecture. Name it with --network.")
    if isinstance(size := values.get("size"), int | str):
        sides = re.split(r"\s*[x×,]\s*", str(size).strip().lower())
        values["size"] = sides * 2 if len(sides) == 1 else sides
    for key in ("mean", "std"):
        if isinstance(values.get(key), int | float | str):
            values[key] = re.split(r"[,;\s]+", str(values[key]).strip(" []()"))
    try:
        return Recipe(name=name, **values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        raise ShredderError(f"{key} cannot be {quoted(given.get(key))}: {problem['msg'].lower()}.") from None


def parse_groups(assignments: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for assignment in filter(str.strip, assignments):
        name, _, members = (part.strip() for part in assignment.partition("="))
        if not (name and members):
            raise ShredderError(f"A group is NAME=CLASS,CLASS, such as living=cat,dog, not {quoted(assignment)}.")
        groups.setdefault(name, []).extend(member.strip() for member in members.split(",") if member.strip())
    return groups


def _existing(path: str | Path, what: str) -> str:
    try:
        return str(Path(path).expanduser().resolve(strict=True))
    except (OSError, ValueError, RuntimeError):
        raise ShredderError(f"There is no {what} at {quoted(str(path), 200)}. Check the path.") from None


def recipe_from(name: str, *, classes: Any, vocabulary: Any, **given: Any) -> Recipe:
    """A recipe whose lists of classes and of words may be given as files."""
    if isinstance(vocabulary, str | os.PathLike):
        try:
            vocabulary = decode(read_file(Path(vocabulary))).splitlines()
        except OSError as error:
            raise ShredderError(f"Cannot read the vocabulary {vocabulary}: {error}.") from error
    return make_recipe(name, classes=None if classes is None else class_list(classes), vocabulary=vocabulary, **given)
