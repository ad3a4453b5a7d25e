"""Digests of content, which serve as ids and as cache keys."""

import hashlib
import json
from functools import cache
from pathlib import Path


def digest(*parts: object) -> str:
    """Return a SHA-256 of the parts, in hex. Each is bytes, a memoryview or anything that JSON can hold."""
    hasher = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes | memoryview) else json.dumps(part, sort_keys=True).encode()
        hasher.update(hashlib.sha256(content).digest())
    return hasher.hexdigest()


@cache
def file_digest(path: Path) -> str:
    """Return the digest of a file that does not change, such as an asset. It is read once in each process."""
    return digest(path.read_bytes())
