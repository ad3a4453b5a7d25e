"""Access codes, and who a browser is. A dashboard that is not shared treats everyone on its machine as the host."""

import hmac
import ipaddress
import os
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from shredder_core.errors import ShredderError, quoted
from shredder_core.runs.queue import Visitor
from shredder_core.system.digest import digest

Role = Literal["host", "guest"]
IDENTITY_COOKIE = "shredder_visitor"
"""Holds a random name that the gate gives each browser."""
TOKEN_COOKIE = "shredder_pass"
"""The cookie that holds the token which a browser gets for a right code."""
MIN_CODE_LENGTH = 6
_ROLES: tuple[Role, ...] = ("host", "guest")
_CODE_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"  # It has nothing that could be misread from a projector.
_SEPARATORS = re.compile(r"[\s\-\u2010-\u2015\u2212]")  # A phone's keyboard may turn a hyphen into a dash.
_CODE_GROUP_LENGTH = 4
_HOST_CODE_GROUPS = 4
_VISITOR_NAME_LENGTH = 24


def new_code(groups: int) -> str:
    """Return a random code of so many groups of characters, such as `x7kq-m2hd`."""
    return "-".join("".join(secrets.choice(_CODE_ALPHABET) for _ in range(_CODE_GROUP_LENGTH)) for _ in range(groups))


@dataclass(frozen=True)
class Sharing:
    """The codes of a shared dashboard: one for guests, and a longer one for the host."""

    access_code: str
    host_code: str = field(default_factory=lambda: new_code(_HOST_CODE_GROUPS))
    _signing_key: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)

    def __post_init__(self) -> None:
        if len(self.access_code.strip()) < MIN_CODE_LENGTH:
            raise ShredderError(
                f"The access code needs at least {MIN_CODE_LENGTH} characters. Or leave it out to get one."
            )

    def token_for(self, code: str, identity: str) -> str | None:
        """Return the token for a right code, or None. It is valid for one identity, until the server stops."""
        if self.is_host_code(code):
            return self._sign("host", identity)
        if _codes_match(code, self.access_code):
            return self._sign("guest", identity)
        return None

    def is_host_code(self, code: str) -> bool:
        """Return whether a typed code is the host's."""
        return _codes_match(code, self.host_code)

    def role(self, cookies: Mapping[str, str]) -> Role | None:
        """Return the role that a browser's token proves, or None if it has no valid token."""
        token = cookies.get(TOKEN_COOKIE, "").encode(errors="replace")
        identity = cookies.get(IDENTITY_COOKIE, "")
        for role in _ROLES:
            if hmac.compare_digest(token, self._sign(role, identity).encode()):
                return role
        return None

    def _sign(self, role: Role, identity: str) -> str:
        return hmac.new(self._signing_key, f"{role} {identity}".encode(errors="replace"), "sha256").hexdigest()


current: Sharing | None = None
"""Set by `shredder app --share`, before the server starts."""


def trust_proxies(proxies: Iterable[str]) -> None:
    """Take a visitor's address from `X-Forwarded-For` only if one of these addresses or networks sent the request.

    Wrong codes are counted by address, so anyone else who is believed could try codes without end. Call this before the
    server starts. uvicorn does the work, and would otherwise believe all of loopback.
    """
    os.environ["FORWARDED_ALLOW_IPS"] = ",".join(network for proxy in proxies for network in _networks_of(proxy))


def _networks_of(proxy: str) -> list[str]:
    """Return a proxy's network, and for IPv4 also its form on a socket that listens for IPv6 too."""
    try:
        network = ipaddress.ip_network(proxy, strict=False)
    except ValueError:
        raise ShredderError(
            f"A trusted proxy is an IP address or a network, such as 127.0.0.1 or 10.0.0.0/24, not {quoted(proxy)}."
        ) from None
    if network.prefixlen == 0:
        raise ShredderError(f"Trusting {proxy} would let anyone try codes without limit. Give the proxy's own address.")
    if network.version == 6:
        return [str(network)]
    return [str(network), f"::ffff:{network.network_address}/{96 + network.prefixlen}"]


def visitor(cookies: Mapping[str, str]) -> Visitor:
    """Return the visitor to whom a browser's cookies belong."""
    # The store holds only a digest of the identity, so that reading the store lets nobody pose as another visitor.
    name = digest(str(cookies.get(IDENTITY_COOKIE, "")))[:_VISITOR_NAME_LENGTH]
    return Visitor(name, guest=current is not None and current.role(cookies) != "host")


def _codes_match(typed: str, expected: str) -> bool:
    """Compare in constant time, ignoring case, spaces and dashes."""
    return hmac.compare_digest(_normalised(typed), _normalised(expected))


def _normalised(code: str) -> bytes:
    folded = code.strip().casefold()
    bare = _SEPARATORS.sub("", folded)
    # A chosen code that is mostly dashes keeps them, since it would be too easy to guess without.
    return (bare if len(bare) >= MIN_CODE_LENGTH else folded).encode(errors="replace")
