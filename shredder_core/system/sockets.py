"""Addresses, listening sockets and tokens for the dashboard's server and the cloud's."""

import ipaddress
import socket

from shredder_core.errors import ShredderError, quoted

LOOPBACK = "127.0.0.1"


def is_loopback(address: str) -> bool:
    """Return whether an address, or the name localhost, can be reached from this machine only."""
    try:
        return address.lower() == "localhost" or ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def listen(address: str, port: int) -> socket.socket:
    """Return a listening socket. Port 0 takes any free port."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
        # Its connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except (OSError, TypeError) as error:
        place = f"{quoted(address)}, port {port}" if port else quoted(address)
        raise ShredderError(f"Cannot listen on {place}: {error}. Choose another --port or --address.") from error


def url(address: str, port: int) -> str:
    """Return the HTTP URL of a server. An IPv6 address goes in brackets."""
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def check_token(token: str) -> str:
    """Check that a token can go in an HTTP header, and return it without surrounding spaces or line endings."""
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ShredderError("The token must be made of printable ASCII characters.")
    return token
