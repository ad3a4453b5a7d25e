"""Keys that are made from content."""

import hashlib
import json


def digest(*parts: object) -> str:
    """A key made from content: bytes, buffers such as arrays, or anything that JSON can hold."""
    total = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes | memoryview) else json.dumps(part, sort_keys=True).encode()
        total.update(hashlib.sha256(content).digest())
    return total.hexdigest()
