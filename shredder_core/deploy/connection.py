"""The edge's HTTP connection to the cloud. Whatever goes wrong with it becomes a ShredderError."""

import os
import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.request import getproxies

import httpx

from shredder_core.deploy.messages import BUNDLE_HEADER, INFER
from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.system.sockets import check_token, is_loopback

_MAX_TIMEOUT_SECONDS = 1e6
_MAX_PORT = 65535
_PROXY_ADVICE = "Check the proxy that HTTP_PROXY, HTTPS_PROXY or ALL_PROXY names, or unset the variable."


class CloudConnection:
    """Posts queries to one `shredder serve`. It connects at the first query."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        if not 0 < timeout < _MAX_TIMEOUT_SECONDS:
            raise ShredderError(f"The timeout must be a number of seconds above 0, not {quoted(timeout)}.")
        self._url = _parse_url(url)
        self._url_without_password = self._url.copy_with(userinfo=b"")
        self._timeout = timeout
        self._headers = {"Content-Type": "application/octet-stream"}
        if token:
            self._headers["Authorization"] = f"Bearer {check_token(token)}"
        self._use_proxies = not is_loopback(self._url.host)
        # Each process has its own, because a forked child must not write into its parent's socket.
        self._http_by_pid: dict[int, httpx.Client] = {}

    def post_query(self, body: bytes, bundle_id: str) -> httpx.Response:
        """Send a query, and return the response if it is a success."""
        response = self._post(body, self._headers | {BUNDLE_HEADER: bundle_id})
        if response.is_success:
            return response
        wrong_route = response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
        if response.is_client_error and not wrong_route:
            with suppress(ValueError, KeyError, TypeError):  # Another kind of server gives no JSON `detail`.
                reason = response.json()["detail"]
                raise ShredderError(f"The cloud refused the query ({response.status_code}). {reason}")
        raise self.unexpected_response(response)

    def unexpected_response(self, response: httpx.Response) -> ShredderError:
        """Return the error for a response that `shredder serve` would never give."""
        return ShredderError(
            f"{self._url_without_password} answered {response.status_code} {response.reason_phrase}, "
            "and not as `shredder serve` does. Check the address."
        )

    def close(self) -> None:
        if http := self._http_by_pid.pop(os.getpid(), None):
            http.close()

    def _post(self, body: bytes, headers: dict[str, str]) -> httpx.Response:
        http = self._http()
        cloud = f"cloud at {self._url_without_password}"
        handshake = _SocksHandshakeTimer(self._timeout)
        try:
            return http.post(INFER, content=body, headers=headers, extensions={"trace": handshake.on_event})
        except httpx.TimeoutException as error:
            raise ShredderError(
                f"The {cloud} did not answer within {counted(self._timeout, 'second')}. Check it, or raise --timeout."
            ) from error
        except Exception as error:
            if handshake.expired:
                raise ShredderError(
                    f"The SOCKS proxy did not answer within {counted(self._timeout, 'second')}. {_PROXY_ADVICE}"
                ) from error
            # httpx lets some failures of a proxy through as they are, such as a reply that is not SOCKS.
            proxied = self._use_proxies and _proxy_is_set()
            if not (proxied or isinstance(error, httpx.HTTPError)):
                raise
            message = (
                f"Cannot reach the {cloud}: {str(error).rstrip('.')}. "
                "Check the address, and that `shredder serve` runs there."
            )
            raise ShredderError(f"{message} {_PROXY_ADVICE}" if proxied else message) from error

    def _http(self) -> httpx.Client:
        """Return this process's HTTP client. httpx reads the environment's proxies when it makes one."""
        pid = os.getpid()
        if pid not in self._http_by_pid:
            try:
                http = httpx.Client(base_url=self._url, timeout=self._timeout, trust_env=self._use_proxies)
            except ImportError as error:
                raise ShredderError(
                    "The environment names a SOCKS proxy, which needs a package that is missing. Install it with: "
                    "pip install 'httpx[socks]'"
                ) from error
            except (ValueError, httpx.InvalidURL) as error:
                # The error's own text can quote the proxy's URL, which may hold a password.
                raise ShredderError(
                    "The environment's proxy settings cannot be used. A proxy must be an http, https or socks5 URL, "
                    f"and NO_PROXY a list of hosts. {_PROXY_ADVICE}"
                ) from error
            self._http_by_pid[pid] = http
        return self._http_by_pid[pid]


class _SocksHandshakeTimer:
    """Hangs up on a SOCKS proxy that does not finish its handshake in time. httpx would wait for it for ever."""

    def __init__(self, seconds: float) -> None:
        self.expired = False
        self._seconds = seconds
        self._timer: threading.Timer | None = None

    def on_event(self, name: str, details: dict[str, Any]) -> None:
        """Take an event of httpx's `trace` extension. The one after the handshake's start is its end."""
        if name.endswith("setup_socks5_connection.started"):
            self._timer = threading.Timer(self._seconds, self._hang_up, [details["stream"].get_extra_info("socket")])
            self._timer.daemon = True
            self._timer.start()
        elif self._timer is not None:
            self._timer.cancel()

    def _hang_up(self, proxy: socket.socket) -> None:
        self.expired = True
        with suppress(OSError):
            proxy.shutdown(socket.SHUT_RDWR)


def _proxy_is_set() -> bool:
    return any(scheme in getproxies() for scheme in ("http", "https", "all"))


def _parse_url(cloud: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(cloud if "://" in cloud else f"http://{cloud}")
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) <= _MAX_PORT:
            return url
    raise ShredderError(f"The cloud must be a URL such as http://127.0.0.1:8600, not {quoted(cloud)}.")
