"""`shredder app`."""

import socket
import sys
from typing import Annotated

import typer

from shredder_core.errors import ShredderError, quoted
from shredder_core.files import APP_ROOT
from shredder_core.runs import slots
from shredder_core.runs.store import Store


def app(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default, the first free one from 8501.")
    ] = None,
    address: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Start the dashboard."""
    # What would stop every page is better said here, once.
    with Store():
        slots.slots()
    _check_free(address, port or 0)
    from streamlit.web import cli as streamlit

    from shredder_core.views.backend import is_loopback

    if not is_loopback(address):
        print(f"Warning: there is no login. All who reach {address} can start and delete runs.", file=sys.stderr)

    flags = ["--server.address", address, *(["--server.port", str(port)] if port else [])]
    streamlit.main(["run", str(APP_ROOT / "app.py"), *flags], prog_name="streamlit")


def _check_free(address: str, port: int) -> None:
    try:
        socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET).close()
    except (OSError, TypeError) as error:
        place = f"{quoted(address)}, port {port}" if port else quoted(address)
        raise ShredderError(f"Cannot listen on {place}: {error}. Choose another --port or --address.") from error
