"""`shredder app`."""

import socket
import sys
from contextlib import suppress
from typing import Annotated

import psutil
import typer

from shredder_core.cli.options import Device, Scheduler
from shredder_core.dashboard import sharing
from shredder_core.errors import ShredderError, quoted
from shredder_core.runs.store import Store
from shredder_core.system import cache, cores, sockets
from shredder_core.system.paths import APP_ROOT

_FIRST_PORT = 8501
_EVERY_ADDRESS = "0.0.0.0"


def app(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help=f"By default, the first free one from {_FIRST_PORT}.")
    ] = None,
    address: Annotated[str | None, typer.Option(help="By default loopback, or with --share every address.")] = None,
    share: Annotated[bool, typer.Option("--share", help="Let other machines in, with an access code.")] = False,
    access_code: Annotated[
        str | None, typer.Option(envvar="SHREDDER_ACCESS_CODE", help="For --share. By default, a new one.")
    ] = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
) -> None:
    """Start the dashboard."""
    address = address or (_EVERY_ADDRESS if share else sockets.LOOPBACK)
    if not (share or sockets.is_loopback(address)):
        raise ShredderError(
            f"Listening on {quoted(address)} opens the dashboard to other machines. Add --share to do that: "
            "visitors will then need an access code."
        )
    if share:
        sharing.current = sharing.Sharing(sharing.new_code(2) if access_code is None else access_code)
    # What would stop every page is better said here, once.
    with Store():
        cores.slot_count(), cache.limit()
    port = _free_port(address, port)
    from streamlit.web import cli as streamlit

    from shredder_core.dashboard import backend

    backend.start(scheduler, device)
    flags = {"server.address": address, "server.port": port}
    if sharing.current:
        print(
            f"Visitors open: {' or '.join(sockets.url(own, port) for own in _reachable(address))}\n"
            f"Access code: {sharing.current.access_code}\n"
            f"Host code: {sharing.current.host_code} (yours alone; it also adds models and deletes anyone's runs)",
            file=sys.stderr,
            flush=True,
        )
        # Streamlit's own welcome would ask a web service for this machine's public address.
        flags |= {"logger.hideWelcomeMessage": True, "client.showErrorDetails": "none"}
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    streamlit.main(["run", str(APP_ROOT / "app.py"), *arguments], prog_name="streamlit")


def _free_port(address: str, chosen: int | None) -> int:
    *others, last = [chosen] if chosen else range(_FIRST_PORT, _FIRST_PORT + 100)
    for port in others:
        with suppress(ShredderError), sockets.listen(address, port):
            return port
    sockets.listen(address, last).close()
    return last


def _reachable(address: str) -> list[str]:
    if address not in (_EVERY_ADDRESS, "::"):
        return [address]
    own = (entry.address for card in psutil.net_if_addrs().values() for entry in card if entry.family == socket.AF_INET)
    return [found for found in own if not sockets.is_loopback(found)] or [sockets.LOOPBACK]
