"""Middleware that checks every request to the dashboard: pages, their sockets, uploads and downloads."""

import ipaddress
import secrets
import time
from collections import deque
from contextlib import suppress
from html import escape
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.formparsers import MultiPartParser
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from shredder_core.dashboard import sharing
from shredder_core.dashboard.sharing import IDENTITY_COOKIE, TOKEN_COOKIE, Sharing
from shredder_core.system.sockets import is_loopback

MAX_GUEST_UPLOAD_MB = 25
MAX_WRONG_CODES_PER_MINUTE = 30
"""The most that one address may try."""
_MAX_GUEST_UPLOAD_BYTES = MAX_GUEST_UPLOAD_MB * 10**6
_MAX_FORM_BYTES = 4096
_MAX_REMEMBERED_WRONG_CODES = 100_000
_IDENTITY_LIFETIME_SECONDS = 365 * 24 * 3600
_FORM_HTML = Path(__file__).with_suffix(".html").read_text("utf-8")
_NOT_SHARED = "This dashboard serves its own machine only. To open it to others, start it with: shredder app --share"
_RESTARTED = "The dashboard has been restarted, so enter the code again. It may be a new one. Your runs are kept."
_LOCKED_OUT = "This dashboard needs its access code again, as it does after a restart. Reload the page to enter it."


class _WrongCode(NamedTuple):
    time: float
    address: str


class Gate:
    """Admits only this machine or, if the dashboard is shared, only browsers that have entered a code.

    It also gives each browser an identity cookie, by which the queue tells visitors apart.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._wrong_codes: deque[_WrongCode] = deque(maxlen=_MAX_REMEMBERED_WRONG_CODES)
        # Try it promises not to store an upload, and Starlette would put one of over 1 MB in a temporary file.
        MultiPartParser.spool_max_size = 2 * _MAX_GUEST_UPLOAD_BYTES

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_health_check = scope["type"] == "http" and scope["path"] == "/_stcore/health"
        if scope["type"] == "lifespan" or is_health_check:
            await self._app(scope, receive, send)
            return

        connection = HTTPConnection(scope)
        identity = connection.cookies.get(IDENTITY_COOKIE) or secrets.token_urlsafe(24)
        response = await self._intercept(connection, receive, identity)
        if scope["type"] == "websocket":
            handler = WebSocketClose(WS_1008_POLICY_VIOLATION) if response else self._app
            await handler(scope, receive, send)
            return

        async def send_with_identity(message: Message) -> None:
            if message["type"] == "http.response.start" and IDENTITY_COOKIE not in connection.cookies:
                attributes = f"Max-Age={_IDENTITY_LIFETIME_SECONDS}; Path=/; HttpOnly; SameSite=Lax"
                attributes += "; Secure" if _is_encrypted(connection) else ""
                MutableHeaders(scope=message).append("Set-Cookie", f"{IDENTITY_COOKIE}={identity}; {attributes}")
            await send(message)

        await (response or self._app)(scope, receive, send_with_identity)

    async def _intercept(self, connection: HTTPConnection, receive: Receive, identity: str) -> Response | None:
        """Return the gate's own response to a request, or None to let the request through."""
        shared = sharing.current
        if shared is None:
            return None if _is_from_this_machine(connection) else PlainTextResponse(_NOT_SHARED, HTTPStatus.FORBIDDEN)

        role = shared.role(connection.cookies)
        method = connection.scope.get("method", "GET")
        if role is None or connection.scope["path"] == "/enter":
            if method == "POST":
                return await self._check_code(shared, Request(connection.scope, receive), identity)
            if connection.scope["path"].startswith("/_stcore/"):
                # An open tab asks for these, and shows the answer as text.
                return PlainTextResponse(_LOCKED_OUT, HTTPStatus.UNAUTHORIZED, {"Cache-Control": "no-store"})
            return _code_form(_RESTARTED if role is None and TOKEN_COOKIE in connection.cookies else "")

        is_guest_upload = role == "guest" and method not in ("GET", "HEAD", "DELETE")
        if is_guest_upload and not _body_fits(connection, _MAX_GUEST_UPLOAD_BYTES):
            message = f"A visitor may upload at most {MAX_GUEST_UPLOAD_MB} MB."
            return PlainTextResponse(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        return None

    async def _check_code(self, shared: Sharing, request: Request, identity: str) -> Response:
        """Answer a submitted form. A right code gets a token, and leads on to the page that was asked for."""
        code = await _submitted_code(request)
        # Behind a proxy that `sharing.trust_proxies` names, the server has put the visitor's address here.
        address = request.client.host if request.client else ""
        # The host's code is too long to guess, and nobody behind the same address should be able to lock them out.
        if self._wrong_codes_in_last_minute(address) >= MAX_WRONG_CODES_PER_MINUTE and not shared.is_host_code(code):
            return _code_form("Too many wrong codes. Wait a minute.", HTTPStatus.TOO_MANY_REQUESTS)

        token = shared.token_for(code, identity)
        if token is None:
            self._wrong_codes.append(_WrongCode(time.monotonic(), address))
            return _code_form("That is not the code.")
        response = RedirectResponse(_requested_page(request), HTTPStatus.SEE_OTHER)
        response.set_cookie(TOKEN_COOKIE, token, httponly=True, secure=_is_encrypted(request))
        return response

    def _wrong_codes_in_last_minute(self, address: str) -> int:
        while self._wrong_codes and self._wrong_codes[0].time < time.monotonic() - 60:
            self._wrong_codes.popleft()
        return sum(attempt.address == address for attempt in self._wrong_codes)


def _code_form(error: str = "", status: HTTPStatus = HTTPStatus.UNAUTHORIZED) -> Response:
    return HTMLResponse(_FORM_HTML.replace("{error}", escape(error)), status, {"Cache-Control": "no-store"})


async def _submitted_code(request: Request) -> str:
    """Return the form's code. It is empty if the form is too long or was cut short."""
    with suppress(ClientDisconnect):
        if _body_fits(request, _MAX_FORM_BYTES):
            form = parse_qs((await request.body()).decode(errors="replace"))
            return form.get("code", [""])[0]
    return ""


def _requested_page(request: Request) -> str:
    """Return the request's path and query. It starts with one slash, since two would name another site."""
    path = "/" + quote(request.scope["path"].removesuffix("/enter").lstrip("/"))
    return f"{path}?{request.url.query}" if request.url.query else path


def _is_encrypted(connection: HTTPConnection) -> bool:
    """Return whether the browser's connection has TLS, perhaps as far as a proxy.

    The headers need no trust: a false one only makes the sender's own cookies stricter.
    """
    forwarded = connection.headers.get("X-Forwarded-Proto", "").partition(",")[0].strip()
    origin = connection.headers.get("Origin", "").partition(":")[0]
    return "https" in (connection.scope["scheme"], forwarded, origin)


def _body_fits(connection: HTTPConnection, max_bytes: int) -> bool:
    """Return whether a request declares its body's length, and that is within the limit."""
    length = connection.headers.get("Content-Length", "")
    return "Transfer-Encoding" not in connection.headers and length.isdecimal() and int(length) <= max_bytes


def _is_from_this_machine(connection: HTTPConnection) -> bool:
    """Return whether a request comes from loopback, and names the server as localhost or by an IP address.

    The name is checked because a web page can point a name of its own at loopback (DNS rebinding).
    """
    if connection.client and not is_loopback(connection.client.host):
        return False
    with suppress(ValueError):
        name = urlsplit("//" + connection.headers.get("Host", "")).hostname or ""
        return name.rpartition(".")[2] == "localhost" or bool(ipaddress.ip_address(name))
    return False
