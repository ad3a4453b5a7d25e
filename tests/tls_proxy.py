"""A reverse proxy on loopback that ends TLS, as one in front of a shared dashboard would."""

import asyncio
import re
import shutil
import socket
import ssl
import subprocess
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial

import pytest

HOST = "class.localhost"
"""Chromium takes any name under localhost to be loopback. Streamlit does not, so to it this is a foreign name."""


def _context(folder):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH.")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={HOST}"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    return context


def _forwarded(head, port):
    """Rewrite a request's head as a proxy does. Each connection carries one request, unless it becomes a WebSocket."""
    head = re.sub(rb"(?im)^host: [^\r]*", f"Host: 127.0.0.1:{port}\r\nX-Forwarded-Proto: https".encode(), head)
    return re.sub(rb"(?im)^connection: keep-alive", b"Connection: close", head)


async def _copy(reader, writer):
    with suppress(OSError):
        while chunk := await reader.read(65536):
            writer.write(chunk)
            await writer.drain()
    writer.close()


@contextmanager
def tls_proxy(target_port, folder):
    """Yield the https address of a proxy for a port of loopback. Its certificate is made in `folder`."""

    async def serve(reader, writer):
        try:
            head = await reader.readuntil(b"\r\n\r\n")
            target_reader, target_writer = await asyncio.open_connection("127.0.0.1", target_port)
        except (OSError, asyncio.IncompleteReadError):
            writer.close()
            return
        target_writer.write(_forwarded(head, target_port))
        await asyncio.gather(_copy(reader, target_writer), _copy(target_reader, writer))

    async def run():
        stop = asyncio.Event()
        async with await asyncio.start_server(serve, sock=listener, ssl=context):
            stopper.set_result(partial(asyncio.get_running_loop().call_soon_threadsafe, stop.set))
            await stop.wait()

    context = _context(folder)
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"https://{HOST}:{listener.getsockname()[1]}"
    stopper = Future()
    # Playwright has this thread's event loop.
    threading.Thread(target=asyncio.run, args=[run()], daemon=True).start()
    try:
        yield url
    finally:
        stopper.result()()
