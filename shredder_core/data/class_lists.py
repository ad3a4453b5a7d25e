"""Parsing the names of a network's outputs, as people type them and as training scripts save them."""

import json
from typing import Any

from shredder_core.errors import ShredderError
from shredder_core.system import limits


def parse_class_list(text: str) -> list[list[str]]:
    """Return the names of each output, from names on lines, names between commas, or JSON."""
    outputs = _parse_outputs(text)
    limits.check_classes(len(outputs), "The list")
    return outputs


def _parse_outputs(text: str) -> list[list[str]]:
    if text.lstrip().startswith(("[", "{")):
        try:
            return _parse_json(json.loads(text))
        except (ValueError, KeyError) as error:
            raise ShredderError(
                "JSON classes must be a list of names, or pair each name with an output from 0 up: "
                '{"cat": 0, "dog": 1}.'
            ) from error
    lines = text.strip().splitlines()
    names = lines if len(lines) > 1 else text.split(",")
    return [[name.strip()] for name in names if name.strip()]


def _parse_json(content: list[Any] | dict[str, Any]) -> list[list[str]]:
    """Accept ["cat"], {"cat": 0}, {"0": "cat"}, {"0": ["n01", "cat"]} and {"n01": [0, "cat"]}."""
    entries = content.items() if isinstance(content, dict) else enumerate(content)
    names_by_index = {}
    for key, value in entries:
        fields = [key, *value] if isinstance(value, list) else [key, value]
        integers = [field for field in fields if isinstance(field, int)]
        index = integers[0] if integers else int(key)
        names_by_index[index] = [str(field) for field in fields if str(field) != str(index)] or [str(index)]
    return [names_by_index[index] for index in range(len(names_by_index))]
