"""`shredder app`."""

import re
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
from shredder_core.system import cache, cores, fork, sockets
from shredder_core.system.paths import APP_ROOT

_FIRST_PORT = 8501
_PORTS_TO_TRY = 100
_EVERY_ADDRESS = "0.0.0.0"
_ACCESS_CODE_GROUPS = 2


def app(
    port: Annotated[
        int | None,
        typer.Option(
            min=1, max=65535, help=f"The port to listen on. By default, the first free one from {_FIRST_PORT}."
        ),
    ] = None,
    address: Annotated[
        str | None, typer.Option(help="The address to listen on. By default loopback, or with --share every address.")
    ] = None,
    share: Annotated[bool, typer.Option("--share", help="Let other machines in, with an access code.")] = False,
    access_code: Annotated[
        str | None,
        typer.Option(
            envvar="SHREDDER_ACCESS_CODE", help="With --share, the code that visitors enter. By default, a random one."
        ),
    ] = None,
    public_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="With --share, the address that visitors open, if it is a proxy's."),
    ] = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    trusted_proxy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ADDRESS", help="With --share, a proxy whose X-Forwarded-For header is believed. Repeatable."
        ),
    ] = None,
) -> None:
    """Start the dashboard."""
    address = address or (_EVERY_ADDRESS if share else sockets.LOOPBACK)
    if not (share or sockets.is_loopback(address)):
        raise ShredderError(
            f"Listening on {quoted(address)} opens the dashboard to other machines. Add --share to do that: "
            "visitors will then need an access code."
        )
    if public_url:
        _check_public_url(public_url, share=share)
    if trusted_proxy and not share:
        raise ShredderError("--trusted-proxy is for a shared dashboard. Add --share.")
    if share:
        sharing.trust_proxies(trusted_proxy or [])
        if access_code is None:
            access_code = sharing.new_code(_ACCESS_CODE_GROUPS)
        sharing.current = sharing.Sharing(access_code)
    _check_store_and_settings()
    port = _free_port(address, port)
    from streamlit.web import cli as streamlit

    from shredder_core.dashboard import backend

    backend.start(scheduler, device)
    flags = {"server.address": address, "server.port": port}
    if sharing.current:
        urls = [public_url] if public_url else [sockets.url(host, port) for host in _reachable_addresses(address)]
        print(
            f"Visitors open: {' or '.join(urls)}\n"
            f"Access code: {sharing.current.access_code}\n"
            f"Host code: {sharing.current.host_code} (yours alone; it also adds models and deletes anyone's runs)",
            file=sys.stderr,
            flush=True,
        )
        # Streamlit's own welcome would ask a web service for this machine's public address.
        flags |= {"logger.hideWelcomeMessage": True, "client.showErrorDetails": "none"}
    if public_url:  # Behind a proxy that rewrites the Host header, Streamlit would refuse the pages' sockets.
        flags["server.corsAllowedOrigins"] = public_url.rstrip("/")
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    streamlit.main(["run", str(APP_ROOT / "app.py"), *arguments], prog_name="streamlit")


def _check_public_url(url: str, *, share: bool) -> None:
    if not share:
        raise ShredderError("--public-url is for a shared dashboard. Add --share.")
    if not re.fullmatch(r"https?://[^\s/?#@]+/?", url):
        raise ShredderError(
            f"--public-url must be a site's address with no path, such as https://class.example, not {quoted(url)}."
        )


def _check_store_and_settings() -> None:
    """Raise now for a store or an environment variable that would otherwise break every page."""
    with Store():
        cores.slot_count()
        fork.may_fork()
        cache.limit()


def _free_port(address: str, requested: int | None) -> int:
    """Return the requested port if it is free, or without one the first free port. Raise if there is none."""
    *candidates, last = [requested] if requested else range(_FIRST_PORT, _FIRST_PORT + _PORTS_TO_TRY)
    for port in candidates:
        with suppress(ShredderError), sockets.listen(address, port):
            return port
    sockets.listen(address, last).close()
    return last


def _reachable_addresses(address: str) -> list[str]:
    """Return the addresses at which visitors can reach a server that listens on `address`."""
    if address not in (_EVERY_ADDRESS, "::"):
        return [address]
    external = [
        entry.address
        for interface in psutil.net_if_addrs().values()
        for entry in interface
        if entry.family == socket.AF_INET and not sockets.is_loopback(entry.address)
    ]
    return external or [sockets.LOOPBACK]
