"""The stated limits on what is read. Each is checked before the memory or the disk is spent."""

from shredder_core.errors import ShredderError

BYTES = 32 * 10**9
"""Of a folder or an archive once unpacked, and of the prepared inputs."""
IN_MEMORY = 4 * 10**9
"""Of one file that is read whole: an .npz, a table or weights."""
PIXELS = 64 * 10**6
FILES = 500_000


def check(amount: float, limit: int, what: str, unit: str) -> None:
    if amount > limit:
        raise ShredderError(f"{what} has more than the limit of {limit:,} {unit}. Use a smaller part of it.")
