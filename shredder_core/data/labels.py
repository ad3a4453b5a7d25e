"""Choosing the public and private labels among the data's columns, and numbering their classes."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shredder_core.data.raw import CLASS, RawData
from shredder_core.data.tables import decode
from shredder_core.data.tree import read_file
from shredder_core.errors import ShredderError, quoted, short_list, unknown_name
from shredder_core.spec.scenario import UNLABELLED, Label

MIN_PER_PRIVATE_CLASS = 20
NO_LABEL = "none"
_USUAL = ("public", CLASS, "label", "labels", "category", "target", "y", "group", "topic")
_BLANK = {"", "nan", "n/a", "null", "-", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}
Outputs = Sequence[Sequence[str]]
"""For each of a network's outputs, the names that it goes by. The last is the one to show."""


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    order: list[str]

    def numbered(self, numbers: Mapping[str, int]) -> np.ndarray:
        return np.array([numbers.get(cell, UNLABELLED) for cell in self.cells], dtype=np.int64)

    @property
    def present(self) -> list[str]:
        found = set(self.cells)
        return [name for name in self.order if name in found]


def _key(name: str) -> str:
    """Equal for two spellings of one class. Single letters keep their case, as in a set of handwriting."""
    text = " ".join(unicodedata.normalize("NFKC", name).split())
    text = text.removesuffix(".") or text
    if re.fullmatch(r"\d(\.\d+)?[eE]\+?0?\d", text) and ("+" in text or "." in text):  # as numpy.savetxt writes them
        text = str(float(text))
    if number := re.fullmatch(r"[+']?0*(\d+)(\.0*|,00?)?", text):
        return number[1]
    return text if len(text) == 1 else text.casefold()


def column(raw: RawData, name: str) -> Column:
    titles = {_key(title).casefold(): title for title in raw.columns}
    title = titles.get(_key(name).casefold()) or (titles.get(CLASS) if name.lower() in _USUAL[1:6] else None)
    if title is None:
        raise unknown_name("column", name, raw.columns)
    counts, listed = Counter(raw.columns[title]), raw.orders.get(title)
    spellings: dict[str, str] = {}
    for name in [*(cell for cell, _ in counts.most_common()), *(listed or ())]:
        spellings.setdefault(_key(name), _key(name) if _key(name).isdecimal() and not listed else name)
    # Folders are classes whatever their names. In a table, a dash is a gap unless it has a plus beside it.
    blank = {""} if listed else _BLANK - ({"-"} if "+" in counts else set())
    usual = {cell: "" if cell.lower() in blank else spellings[_key(cell)] for cell in counts}
    cells = [usual[cell] for cell in raw.columns[title]]
    order = (
        list(dict.fromkeys(spellings[_key(name)] for name in listed)) if listed else sorted(set(usual.values()) - {""})
    )
    if all(re.fullmatch(r"-?\d{1,18}", name) for name in order):
        order = sorted(order, key=int)
    return Column(title, cells, order)


def choose(
    raw: RawData, public: str | None, private: str | None, groups: Mapping[str, list[str]]
) -> tuple[Column, Column | None]:
    folded = {title.casefold(): title for title in raw.columns}
    others = [title for key, title in folded.items() if key not in ((private or "private").casefold(), "id", "index")]
    public = public or next(
        (folded[name] for name in _USUAL if name in folded), others[0] if len(others) == 1 else None
    )
    if public is None:
        choices = (
            f"Choose it with --public, from: {', '.join(raw.columns)}." if raw.columns else "The data has no labels."
        )
        raise ShredderError(f"It is not clear which column is the public label. {choices}")
    answer = column(raw, public)
    private = private or folded.get("private") or (answer.name if groups else NO_LABEL)
    secret = None if private.lower() == NO_LABEL and NO_LABEL not in folded else column(raw, private)
    if secret and secret.name == answer.name and not groups:
        raise ShredderError(
            f"{answer.name} cannot be both the public and the private label. Choose another, or group it."
        )
    return _grouped(answer, groups) if groups else answer, secret


def _grouped(fine: Column, groups: Mapping[str, list[str]]) -> Column:
    """Classes that are in no group form one of their own, which comes first."""
    classes = {_key(name): name for name in fine.order}
    homes: dict[str, str] = {}
    for group, members in groups.items():
        for member in members:
            if _key(member) not in classes:
                raise unknown_name("class", member, fine.order[:50], where=f"in the group {group}")
            if homes.setdefault(classes[_key(member)], group) != group:
                raise ShredderError(f"The class {quoted(member)} is in two groups. Keep it in one.")
    rest = f"not {next(iter(groups))}" if len(groups) == 1 else "other"
    order = list(dict.fromkeys([*([rest] if set(fine.present) - set(homes) else []), *groups]))
    name = (
        " or ".join(order)
        if len(order) == 2 and rest not in order
        else next(iter(groups))
        if len(groups) == 1
        else "group"
    )
    return Column(name, [cell and homes.get(cell, rest) for cell in fine.cells], order)


def match(public: Column, outputs: Outputs) -> dict[str, int] | None:
    """Each class's output, by name or else by number. None unless every class has one."""
    exact = {_key(name): index for index, names in reversed(list(enumerate(outputs))) for name in names}
    known = {key.replace("_", " "): index for key, index in exact.items()} | exact
    for table in (known, {str(index): index for index in range(len(outputs))}):
        numbers = {name: table.get(_key(name), table.get(_key(name).replace("_", " "))) for name in public.present}
        if None not in numbers.values():
            return {name: index for name, index in numbers.items() if index is not None}
    return None


def public_label(public: Column, named: Outputs | None, count: int | None) -> tuple[Label, np.ndarray]:
    """Number the classes as the network's outputs: those `named`, or `count` of them, or as many as there are."""
    present = public.present
    if len(present) < 2:
        raise ShredderError(
            f"The public label ({public.name}) has only one class: {short_list(present) or 'none'}. Give two or more."
        )
    if named and count not in (None, len(named)):
        raise ShredderError(f"{len(named):,} classes are listed, but the network has {count:,} outputs. List them all.")
    if named is None:
        if count is None and len(present) > max(20, len(public.cells) / 2):
            raise ShredderError(
                f"Nearly every row has its own {public.name}, so it is no class. Choose another --public."
            )
        fitting = next((order for order in (present, public.order) if count in (None, len(order))), None)
        named = [[name] for name in fitting or map(str, range(count or 0))]
    numbers = match(public, named)
    if numbers is None:
        listed = {_key(name) for names in named for name in names}
        strangers = [name for name in present if _key(name) not in listed]
        raise ShredderError(
            f"The network has {len(named):,} outputs and the data has {len(present):,} classes, and it is not "
            "known which "
            f"output means {short_list(strangers)}. Check the weights, or list the outputs' names in order with --classes."
        )
    return Label(name=public.name, classes=tuple(names[-1] for names in named)), public.numbered(numbers)


def private_label(private: Column, kept: np.ndarray) -> tuple[Label, np.ndarray, list[str]]:
    """The label of the `kept` rows, and a notice of the classes too rare to attack, whose rows go unlabelled."""
    counts = Counter(private.cells[row] for row in kept)
    common = [name for name in private.order if counts[name] >= MIN_PER_PRIVATE_CLASS]
    rare = [name for name in private.order if 0 < counts[name] < MIN_PER_PRIVATE_CLASS]
    if len(common) < 2:
        raise ShredderError(
            f"The private label ({private.name}) needs two classes of {MIN_PER_PRIVATE_CLASS} rows or more, and has "
            f"{len(common)}: too few rows to audit. Choose another --private, or none."
        )
    notice = (
        f"{len(rare):,} classes of {private.name} have under {MIN_PER_PRIVATE_CLASS} rows, too rare to "
        "attack, and are "
        f"set aside: {short_list(rare)}. Their {sum(counts[name] for name in rare):,} rows still serve the public label."
    )
    numbers = private.numbered({name: index for index, name in enumerate(common)})[kept]
    return Label(name=private.name, classes=tuple(common)), numbers, [notice] if rare else []


def class_list(given: str | Path | Sequence[str]) -> list[list[str]]:
    """Outputs' names from a list, from text with commas or lines, or from a file of that or of JSON."""
    if not isinstance(given, str | Path):
        return [[str(name)] for name in given]
    is_file = len(str(given)) < 250 and Path(given).is_file()
    if not is_file and not re.search("[,\n]", str(given)):
        raise ShredderError(f"The classes must be a file, or names with commas between them, not {quoted(str(given))}.")
    return parse_classes(decode(read_file(Path(given))) if is_file else str(given))


def parse_classes(text: str) -> list[list[str]]:
    if not text.lstrip().startswith(("[", "{")):
        lines = text.strip().splitlines()
        return [[name.strip()] for name in (lines if len(lines) > 1 else text.split(",")) if name.strip()]
    try:
        content = json.loads(text)
        entries = {}
        for key, value in content.items() if isinstance(content, dict) else enumerate(content):
            parts = [key, *(value if isinstance(value, list) else [value])]
            index = next(part for part in [*parts, int(key) if str(key).isdecimal() else None] if isinstance(part, int))
            entries[index] = [str(part) for part in parts if str(part) != str(index)] or [str(index)]
        return [entries[index] for index in range(len(entries))]
    except (ValueError, KeyError, StopIteration) as error:
        raise ShredderError(
            'JSON classes must be a list of names, or pair each name with an output from 0 up: {"cat": 0, "dog": 1}.'
        ) from error
