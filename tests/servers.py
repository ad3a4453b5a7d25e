"""Loopback servers for tests of downloading: a file server that can misbehave, and a SOCKS proxy."""

import os
import select
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer

LOGIN_PAGE = b"<!DOCTYPE html><html>Please log in</html>"


@dataclass(frozen=True)
class Answer:
    content: bytes = b""
    status: int = 200
    announced_length: int | None = None


class FileHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        answer = self.server.files.get(self.path.rpartition("/")[2], LOGIN_PAGE)
        if isinstance(answer, list):
            answer = answer.pop(0)
        if isinstance(answer, bytes):
            answer = Answer(answer)
        self.send_response(answer.status)
        self.send_header("Content-Length", answer.announced_length or len(answer.content))
        for name, value in self.server.extra_headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(answer.content)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class SocksHandler(StreamRequestHandler):
    """Speaks SOCKS 5, and joins every client to the one port of the file server, whatever it asks for."""

    rbufsize = 0

    def handle(self):
        self.server.connections += 1
        self.request.recv(256)  # the greeting
        self.request.sendall(b"\x05\x00")  # no authentication
        self.request.recv(256)  # the address
        self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))  # connected
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            peers = {self.request: target, target: self.request}
            while readable := select.select(list(peers), [], [], 30)[0]:
                chunk = readable[0].recv(65536)
                if not chunk:
                    return
                peers[readable[0]].sendall(chunk)


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def file_server(monkeypatch, home):
    """Stand in for every host of data sets and weights, with no proxy in the way.

    Fill the server's `files` by name, with bytes, an `Answer`, or a list of those to give in turn. Any other name gets
    a login page.
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), FileHandler)
    server.files = {}
    server.extra_headers = {}
    server.requests = []
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name in ("SHREDDER_MIRROR", "HF_ENDPOINT"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(home / "hub"))
    with serving(server):
        yield server


@contextmanager
def socks_proxy(monkeypatch, target_port):
    """Name a SOCKS proxy in the environment. Its `connections` counts the clients that used it."""
    proxy = ThreadingTCPServer(("127.0.0.1", 0), SocksHandler)
    proxy.daemon_threads = True
    proxy.target_port = target_port
    proxy.connections = 0
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
    with serving(proxy):
        yield proxy
