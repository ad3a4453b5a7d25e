"""Where servers listen, and the secrets that guard them elsewhere than on loopback."""

import ipaddress
import socket

from shredder_core.errors import ShredderError, quoted

LOOPBACK = "127.0.0.1"


def is_loopback(address: str) -> bool:
    try:
        return address.lower() == "localhost" or ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        # Its connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except (OSError, TypeError) as error:
        place = f"{quoted(address)}, port {port}" if port else quoted(address)
        raise ShredderError(f"Cannot listen on {place}: {error}. Choose another --port or --address.") from error


def url(address: str, port: int) -> str:
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def check_token(token: str) -> str:
    """A token travels in a header. The line ending of a file that it was read from is no part of it."""
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ShredderError("The token must be made of printable ASCII characters.")
    return token
