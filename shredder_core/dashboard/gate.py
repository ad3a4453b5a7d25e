"""Stands before every request to the dashboard: pages, their sockets, uploads and downloads."""

import ipaddress
import secrets
import time
from collections import deque
from contextlib import suppress
from html import escape
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.formparsers import MultiPartParser
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from shredder_core.dashboard import sharing
from shredder_core.dashboard.sharing import IDENTITY, PASS, Sharing
from shredder_core.system.sockets import is_loopback

GUEST_MEGABYTES = 25
WRONG_CODES_A_MINUTE = 30
_FORM = Path(__file__).with_suffix(".html").read_text("utf-8")
_YEAR = 365 * 24 * 3600
_NOT_SHARED = "This dashboard serves its own machine only. To open it to others, start it with: shredder app --share"


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # Starlette would put an upload of over 1 MB, which is most photographs, in a temporary file.
        MultiPartParser.spool_max_size = 2 * GUEST_MEGABYTES * 10**6
        self._wrong: deque[tuple[float, str]] = deque(maxlen=100_000)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or (scope["type"] == "http" and scope["path"] == "/_stcore/health"):
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        identity = connection.cookies.get(IDENTITY) or secrets.token_urlsafe(24)
        if sharing.current is None:
            refusal: ASGIApp | None = None if _is_own_machine(connection) else PlainTextResponse(_NOT_SHARED, 403)
        else:
            refusal = await self._check(sharing.current, connection, receive, identity)
        if scope["type"] == "websocket":
            return await (WebSocketClose(1008) if refusal else self._app)(scope, receive, send)

        async def send_with_identity(message: Message) -> None:
            if message["type"] == "http.response.start" and IDENTITY not in connection.cookies:
                cookie = f"{IDENTITY}={identity}; Max-Age={_YEAR}; Path=/; HttpOnly; SameSite=Lax"
                MutableHeaders(scope=message).append("Set-Cookie", cookie)
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_identity)

    async def _check(
        self, shared: Sharing, connection: HTTPConnection, receive: Receive, identity: str
    ) -> Response | None:
        role, method = shared.role(connection.cookies), connection.scope.get("method", "GET")
        if role is None or connection.scope["path"] == "/enter":
            return (
                await self._enter(shared, Request(connection.scope, receive), identity) if method == "POST" else _form()
            )
        if (
            role == "guest"
            and method not in ("GET", "HEAD", "DELETE")
            and not _within(connection, GUEST_MEGABYTES * 10**6)
        ):
            return PlainTextResponse(f"A visitor may upload at most {GUEST_MEGABYTES} MB.", 413)
        return None

    async def _enter(self, shared: Sharing, request: Request, identity: str) -> Response:
        code, sender = "", request.client.host if request.client else ""
        with suppress(ClientDisconnect):
            if _within(request, 4096):
                code = parse_qs((await request.body()).decode(errors="replace")).get("code", [""])[0]
        while self._wrong and self._wrong[0][0] < time.monotonic() - 60:
            self._wrong.popleft()
        # The host's code is too long to guess, and nobody behind the same address should be able to lock them out.
        if sum(other == sender for _, other in self._wrong) >= WRONG_CODES_A_MINUTE and not shared.is_hosts(code):
            return _form("Too many wrong codes. Wait a minute.", 429)
        if (earned := shared.admit(code, identity)) is None:
            self._wrong.append((time.monotonic(), sender))
            return _form("That is not the code.")
        # Back to the page that was asked for, which must not be taken for another site.
        page, query = quote(request.scope["path"].removesuffix("/enter").lstrip("/")), request.url.query
        response = RedirectResponse(f"/{page}" + f"?{query}" * bool(query), 303)
        response.set_cookie(PASS, earned, httponly=True)
        return response


def _form(complaint: str = "", status: int = 401) -> Response:
    return HTMLResponse(_FORM.replace("{complaint}", escape(complaint)), status, {"Cache-Control": "no-store"})


def _within(connection: HTTPConnection, limit: int) -> bool:
    length = connection.headers.get("Content-Length", "")
    return "Transfer-Encoding" not in connection.headers and length.isdecimal() and int(length) <= limit


def _is_own_machine(connection: HTTPConnection) -> bool:
    """The name matters too: a web page can point a name of its own at loopback."""
    if connection.client and not is_loopback(connection.client.host):
        return False
    with suppress(ValueError):
        name = urlsplit("//" + connection.headers.get("Host", "")).hostname or ""
        return name.rpartition(".")[2] == "localhost" or bool(ipaddress.ip_address(name))
    return False
