"""Who a browser is. Unshared, the dashboard serves this machine alone, and everyone on it is the host."""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Visitor
from shredder_core.system.digest import digest

IDENTITY, PASS = "shredder_visitor", "shredder_pass"
SHORTEST_CODE = 6
# Nothing that could be misread from a projector.
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"


def new_code(groups: int) -> str:
    return "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(groups))


def _typed(code: str) -> bytes:
    return code.strip().casefold().encode(errors="replace")


@dataclass(frozen=True)
class Sharing:
    access_code: str
    host_code: str = field(default_factory=lambda: new_code(4))
    _secret: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)

    def __post_init__(self) -> None:
        if len(self.access_code.strip()) < SHORTEST_CODE:
            raise ShredderError(
                f"The access code needs at least {SHORTEST_CODE} characters. Or leave it out to get one."
            )

    def admit(self, code: str, identity: str) -> str | None:
        """The pass that a code earns. It is good for one identity, until the server stops."""
        for role, right in (("host", self.host_code), ("guest", self.access_code)):
            if hmac.compare_digest(_typed(code), _typed(right)):
                return self._pass(role, identity)
        return None

    def is_hosts(self, code: str) -> bool:
        return hmac.compare_digest(_typed(code), _typed(self.host_code))

    def role(self, cookies: Mapping[str, str]) -> str | None:
        shown, identity = cookies.get(PASS, "").encode(errors="replace"), cookies.get(IDENTITY, "")
        return next(
            (r for r in ("host", "guest") if hmac.compare_digest(shown, self._pass(r, identity).encode())), None
        )

    def _pass(self, role: str, identity: str) -> str:
        return hmac.new(self._secret, f"{role} {identity}".encode(errors="replace"), "sha256").hexdigest()


current: Sharing | None = None
"""Set by `shredder app --share`, before the server starts."""


def visitor(cookies: Mapping[str, str]) -> Visitor:
    # The store holds a digest, so that reading it lets nobody pose as another.
    name = digest(str(cookies.get(IDENTITY, "")))[:24]
    return Visitor(name, guest=current is not None and current.role(cookies) != "host")
