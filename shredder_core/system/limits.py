"""The limits on the size of what is read. Each is checked before the memory or the disk is spent."""

from shredder_core.errors import ShredderError, counted

MAX_TOTAL_BYTES = 32 * 10**9
"""The most bytes in a folder, in an archive once unpacked, and in the prepared inputs."""
MAX_FILE_BYTES = 4 * 10**9
"""The most bytes in one file that is read whole: an .npz, a table or weights."""
MAX_PIXELS = 64 * 10**6
"""The most pixels in one picture."""
MAX_CELLS = 250 * 10**6
"""The most cells in one Parquet or JSON table. A small file can stand for very many."""
MAX_COLUMNS = 300_000
"""The most columns in a table, arrays in an .npz, and numbers in a row for a network that Shredder builds."""
MAX_CLASSES = 65_536
"""The most classes in a label or in a list of classes."""
MAX_FILES = 500_000
"""The most files in a folder or an archive."""


def check(amount: float, limit: int, subject: str, unit: str) -> None:
    """Raise an error about `subject`, such as "The folder photos", if `amount` is over the limit."""
    if amount > limit:
        raise exceeded(limit, subject, unit)


def check_classes(count: int, subject: str) -> None:
    """Raise an error about `subject`, such as "The public label (breed)", if it has too many classes."""
    if count > MAX_CLASSES:
        raise ShredderError(
            f"{subject} has {counted(count, 'class', 'classes')}, which is more than the limit of {MAX_CLASSES:,}. "
            "Keep the commonest, or merge them into fewer."
        )


def exceeded(limit: int, subject: str, unit: str) -> ShredderError:
    """Return the error for something that is over a limit."""
    return ShredderError(f"{subject} has more than the limit of {limit:,} {unit}. Use a smaller part of it.")
