"""What it costs to refuse data that is over a limit, and to read data that is just under one."""

import gzip
import json
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.processes import empty_store, measure_command, proportional_anonymous_bytes
from benchmarks.tables import Row, markdown_table
from shredder_core.system import limits

REFUSED_STATUS = 2
WIDE_ROWS = 120


class Case(NamedTuple):
    """A file to give `shredder add`, with the function that writes it."""

    title: str
    file_name: str
    write: Callable[[Path], None]
    is_refused: bool = True
    flags: tuple[str, ...] = ()


def write_classes(path: Path, count: int) -> None:
    """Write a CSV file with three rows of each class."""
    path.write_text("a,b,label\n" + "".join(f"{row % 7},{row % 11},c{row % count}\n" for row in range(3 * count)))


def write_class_folders(path: Path, count: int) -> None:
    """Write a zip with one picture in each folder. The pictures are empty, since none is read before the refusal."""
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(count):
            archive.writestr(f"c{index}/0.png", b"")


def write_private_classes(path: Path, count: int) -> None:
    """Write an .npz with as few rows of each person as the audit attacks."""
    rows = np.arange(20 * count)
    np.savez(path, x=np.ones((len(rows), 2), np.float32), y=rows % 2, person=rows % count)


def write_columns(path: Path, count: int) -> None:
    """Write a CSV file of digits, whose last column is the label."""
    random = np.random.default_rng(0)
    line = np.full(2 * (count - 1), ord(","), np.uint8)
    with path.open("wb") as file:
        file.write("".join(f"c{index}," for index in range(count - 1)).encode() + b"label\n")
        for row in range(WIDE_ROWS):
            line[::2] = ord("0") + random.integers(10, size=count - 1)
            file.write(line.tobytes() + b"%d\n" % (row % 2))


def write_keys(path: Path, count: int) -> None:
    """Write JSON Lines whose rows are all the same."""
    line = json.dumps({f"c{index}": index % 10 for index in range(count)}).encode() + b"\n"
    with path.open("wb") as file:
        file.writelines([line] * WIDE_ROWS)


def write_gzip(path: Path, size: int) -> None:
    """Write a table of `size` bytes, once unpacked. As in MNIST, a fifth of its pixels are not zero."""
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(2000, 785)) * (random.random((2000, 785)) < 0.2)
    block = "".join(",".join(map(str, row)) + "\n" for row in pixels.tolist()).encode()
    with path.open("wb") as file:
        file.writelines([gzip.compress(block, 6)] * -(-size // len(block)))


CASES = (
    Case("100,000 classes in 300,000 rows", "data.csv", partial(write_classes, count=100_000)),
    Case("100,000 class folders", "data.zip", partial(write_class_folders, count=100_000)),
    Case(
        "100,000 private classes in 2 million rows",
        "data.npz",
        partial(write_private_classes, count=100_000),
        flags=("--private", "person"),
    ),
    Case("A million columns", "data.csv", partial(write_columns, count=10**6)),
    Case("A million columns", "data.jsonl", partial(write_keys, count=10**6)),
    Case("5 GB, once unpacked", "data.csv.gz", partial(write_gzip, size=5 * 10**9)),
    Case(f"{limits.MAX_CLASSES:,} classes", "data.csv", partial(write_classes, count=limits.MAX_CLASSES), False),
    Case(f"{limits.MAX_COLUMNS:,} columns", "data.csv", partial(write_columns, count=limits.MAX_COLUMNS), False),
)


def refusals() -> str:
    """Measure `shredder add` on each file that it refuses, and its preview of each that it accepts."""
    return markdown_table([measure(case) for case in CASES])


def measure(case: Case) -> Row:
    with empty_store() as home:
        path = home / case.file_name
        case.write(path)
        megabytes = path.stat().st_size / 1e6
        flags = case.flags if case.is_refused else (*case.flags, "--preview")
        status = REFUSED_STATUS if case.is_refused else 0
        cost = measure_command(
            "add", "big", "--data", path, *flags, memory_of=proportional_anonymous_bytes, expected_status=status
        )
    if case.is_refused and "more than the limit" not in cost.errors:
        raise RuntimeError(f"{case.title} was refused for another reason: {cost.errors}")
    return {
        "Data": case.title,
        "File": f"`{case.file_name.removeprefix('data')}` of {megabytes:,.0f} MB",
        "Outcome": "refused" if case.is_refused else "previewed",
        "Seconds": f"{cost.seconds:.1f}",
        "CPU seconds": f"{cost.cpu_seconds:.1f}",
        "Peak memory": f"{cost.peak_bytes / 1e6:,.0f} MB",
    }
