"""Checking what a user says about a new scenario, and making a recipe of it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from shredder_core.data.class_lists import parse_class_list
from shredder_core.data.decoding import SHORT_TEXT_ENCODINGS, canonical_encoding, decode_text
from shredder_core.data.file_tree import read_file
from shredder_core.errors import ShredderError, quoted
from shredder_core.scenarios.presets import NETWORKS_FOR_WEIGHTS, PRESETS
from shredder_core.spec.architectures import HUB_PREFIX, find_architecture, is_code, is_hub_model
from shredder_core.spec.effort import check_effort
from shredder_core.spec.recipe import PRETRAINED, RANDOM, SOURCES, Recipe

Options = dict[str, Any]


@dataclass(frozen=True)
class TextFile:
    """A class list or a vocabulary, as the bytes of a file."""

    name: str
    content: bytes


def make_recipe(name: str, *, use_preset: bool = True, **given: Any) -> Recipe:
    """Check a user's options, and return them as a recipe with absolute paths.

    Args:
        name: The scenario's name.
        use_preset: Whether a preset of that name fills in the options that were not given.
        **given: Fields of `Recipe`, in any form that `add_scenario` takes. `classes` and `vocabulary` may also be
            a `TextFile`, and `private` a list of names. Empty values count as not given.

    Raises:
        ShredderError: If an option is invalid, or names a file that does not exist.
    """
    _check_name(name)
    options = {key: value for key, value in given.items() if not _is_blank(value)}
    options = _separate_private_labels(options)
    if isinstance(options.get("public"), list | tuple):
        options["public"] = ",".join(map(str, options["public"]))
    if options.get("unlabelled"):
        _check_unlabelled(options)
    if use_preset:
        if "weights" in options and name in NETWORKS_FOR_WEIGHTS:
            options.setdefault("network", NETWORKS_FOR_WEIGHTS[name])
        options = _preset_defaults(name, options) | options
    if "encoding" in options:
        options["encoding"] = canonical_encoding(str(options["encoding"]))
    options["effort"] = check_effort(given.get("effort"))
    options |= _read_lists(options)
    options |= _resolve_data(name, options)
    options |= _resolve_network(options)
    options |= _parse_preprocessing(options)
    try:
        return Recipe(name=name, **options)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        raise ShredderError(f"{key} cannot be {quoted(given.get(key))}: {problem['msg'].lower()}.") from None


def parse_groups(assignments: list[str]) -> dict[str, list[str]]:
    """Turn ["living=cat,dog"] into {"living": ["cat", "dog"]}."""
    groups: dict[str, list[str]] = {}
    for assignment in filter(str.strip, assignments):
        name, _, members = (part.strip() for part in assignment.partition("="))
        if not (name and members):
            raise ShredderError(f"A group is NAME=CLASS,CLASS, such as living=cat,dog, not {quoted(assignment)}.")
        groups.setdefault(name, []).extend(member.strip() for member in members.split(",") if member.strip())
    return groups


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str | dict) and not value)


def _separate_private_labels(options: Options) -> Options:
    """Turn a list of private labels into `private`, which is the first, and `other_private`."""
    given = options.get("private")
    if not isinstance(given, list | tuple):
        return options
    names = [name for name in given if not _is_blank(name)]
    if not all(isinstance(name, str) for name in names):
        raise ShredderError(f"private cannot be {quoted(given)}: give a column's name, or a list of names.")
    others = {key: value for key, value in options.items() if key != "private"}
    return others | {"private": names[0], "other_private": names[1:]} if names else others


def _check_unlabelled(options: Options) -> None:
    """Refuse the options that need a public label."""
    for key, flag in (("public", "--public"), ("groups", "--group"), ("epochs", "--epochs"), ("task", "--task")):
        if key in options:
            raise ShredderError(f"{flag} needs labels, so it cannot go with --unlabelled. Leave one of them out.")


def _check_name(name: str) -> None:
    """Refuse a name that could not be a folder's on every system."""
    is_reserved_on_windows = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.IGNORECASE)
    if is_reserved_on_windows or not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,58}[A-Za-z0-9])?", name):
        raise ShredderError(
            f"{quoted(name)} cannot be a scenario's name. Use up to 60 letters, digits, dots, hyphens and "
            "underscores, with a letter or digit at each end."
        )


def _preset_defaults(name: str, options: Options) -> Options:
    """Return the options of the preset called `name`, without those that the user's own would make untrue."""
    defaults = dict(PRESETS.get(name, {}))
    if options.keys() & {"network", "public", "groups"}:
        defaults.pop("title", None)
    if "public" in options:
        defaults.pop("private", None)
    if options.get("unlabelled"):
        defaults = {key: value for key, value in defaults.items() if key not in ("title", "public", "groups")}
    return defaults


def _read_lists(options: Options) -> Options:
    """Return the class list and the vocabulary as lists, and the encodings of any files that they came from."""
    encoding = options.get("encoding")
    list_encodings = {}

    classes = options.get("classes")
    if isinstance(classes, str | os.PathLike) and os.path.isfile(classes):  # noqa: PTH113 (Path raises for long names)
        classes = _open_text_file(classes, "class list")
    if isinstance(classes, TextFile):
        decoded = decode_text(classes.content, classes.name, encoding, SHORT_TEXT_ENCODINGS)
        list_encodings[classes.name] = decoded.encoding
        classes = parse_class_list(decoded.text)
    elif classes is not None:
        classes = _parse_given_classes(classes)

    vocabulary = options.get("vocabulary")
    if isinstance(vocabulary, str | os.PathLike):
        vocabulary = _open_text_file(vocabulary, "vocabulary")
    if isinstance(vocabulary, TextFile):
        decoded = decode_text(vocabulary.content, vocabulary.name, encoding)
        list_encodings[vocabulary.name] = decoded.encoding
        vocabulary = decoded.text.splitlines()
    return {"classes": classes, "vocabulary": vocabulary, "list_encodings": list_encodings}


def _open_text_file(path: str | os.PathLike[str], description: str) -> TextFile:
    try:
        return TextFile(Path(path).name, read_file(Path(path)))
    except OSError as error:
        raise ShredderError(f"Cannot read the {description} {path}: {error}.") from error


def _parse_given_classes(classes: str | os.PathLike[str] | Sequence[Any]) -> list[list[str]]:
    """Return the names of each output, from a list of names or from a string that names no file."""
    if not isinstance(classes, str | os.PathLike):
        return [[str(name)] for name in classes]
    text = str(classes)
    if "," not in text and "\n" not in text:
        raise ShredderError(f"The classes must be a file, or names with commas between them, not {quoted(text)}.")
    return parse_class_list(text)


def _resolve_data(name: str, options: Options) -> Options:
    """Return `data` as an absolute path, or as a `source` if it is the name of a public data set."""
    data = options.get("data")
    if data in SOURCES and not Path(data).exists():
        return {"source": data, "data": None}
    if data is not None:
        return {"data": _absolute_path(data, "data")}
    if "source" not in options:
        downloadable = [preset for preset, defaults in PRESETS.items() if "source" in defaults]
        raise ShredderError(
            f"Say where the data of {name} is, with --data PATH. "
            f"These need no path, and are downloaded: {', '.join(downloadable)}."
        )
    return {}


def _resolve_network(options: Options) -> Options:
    """Return the weights file's absolute path, and the architecture's own name or the folder of the user's code."""
    resolved = {}
    weights = str(options.get("weights", RANDOM))
    if weights not in (PRETRAINED, RANDOM) and not weights.startswith(HUB_PREFIX):
        resolved["weights"] = _absolute_path(weights, "weights file")
    network = options.get("network")
    if isinstance(network, str | os.PathLike) and (hub_model := _hub_model(str(network))):
        for key in ("weights", "vocabulary", "epochs"):
            if options.get(key):
                raise ShredderError(f"A hub model is used as its own files describe it. Leave --{key} out.")
        return {"network": hub_model}
    if not network:
        if "weights" in options:
            raise ShredderError("Weights need their architecture. Name it with --network.")
    elif not isinstance(network, str):
        raise ShredderError("A stored scenario needs its network as a name or as 'module:function', not live.")
    elif is_code(network):
        resolved["code_folder"] = str(Path.cwd())
    else:
        resolved["network"] = find_architecture(network).name
    return resolved


def _hub_model(network: str) -> str | None:
    """Return `hf:REPOSITORY`, or `hf:` and the absolute path of a model's folder. None if `network` is neither."""
    folder = os.path.expanduser(network.removeprefix(HUB_PREFIX))  # noqa: PTH111 (Path raises for an unknown user)
    is_path = os.sep in network and not is_hub_model(network) and not is_code(network)
    if os.path.isfile(os.path.join(folder, "config.json")):  # noqa: PTH113, PTH118 (Path raises for long names)
        return HUB_PREFIX + _absolute_path(folder, "model")
    if is_path and os.path.isdir(folder):  # noqa: PTH112
        raise ShredderError(f"The folder {quoted(network, 200)} has no config.json, so it holds no hub model.")
    return network if is_hub_model(network) else None


def _parse_preprocessing(options: Options) -> Options:
    """Split a size such as "32x48", and a mean or std such as "0.5, 0.4, 0.3", into values for `Recipe` to check."""
    parsed = {}
    if isinstance(options.get("size"), int | str):
        sides = re.split(r"\s*[x×,]\s*", str(options["size"]).strip().lower())
        parsed["size"] = sides * 2 if len(sides) == 1 else sides
    for key in ("mean", "std"):
        if isinstance(options.get(key), int | float | str):
            parsed[key] = re.split(r"[,;\s]+", str(options[key]).strip(" []()"))
    return parsed


def _absolute_path(path: str | Path, description: str) -> str:
    try:
        return str(Path(path).expanduser().resolve(strict=True))
    except (OSError, ValueError, RuntimeError):
        raise ShredderError(f"There is no {description} at {quoted(str(path), 200)}. Check the path.") from None
