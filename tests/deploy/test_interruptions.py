"""Exports that are killed, and a server that is told to stop while a client dawdles."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from helpers import ROOT, cloud, shredder_in_process

from shredder_core import ShredderError
from shredder_core.api import exports
from shredder_core.deploy.files import write_bundle
from shredder_core.system.files import atomic_output, scratch_path

FILES = {"edge/SHA256SUMS": b"edge", "cloud/SHA256SUMS": b"cloud"}
KILLED_WHILE_WRITING = """
import os, signal, sys
from contextlib import ExitStack
from pathlib import Path
from shredder_core.system.files import atomic_output

with ExitStack() as pending:
    for name in sys.argv[1:]:
        pending.enter_context(atomic_output(Path(name))).write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def kill_while_writing(*paths):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, *paths]).returncode == -signal.SIGKILL


def test_a_killed_export_of_a_bundle_is_cleaned_up_by_the_next(tmp_path):
    kill_while_writing(*(tmp_path / name for name in FILES))
    assert len(list(tmp_path.rglob(".*.partial"))) == 2
    write_bundle(FILES, tmp_path)
    assert files_in(tmp_path) == set(FILES)


def test_a_folder_named_edge_that_holds_a_users_file_is_still_refused(tmp_path):
    (tmp_path / "edge").mkdir()
    (tmp_path / "edge" / "notes.txt").touch()
    with pytest.raises(ShredderError, match="something other than a bundle"):
        write_bundle(FILES, tmp_path)


def test_only_what_a_dead_export_left_is_removed(tmp_path):
    kill_while_writing(tmp_path / "traffic.npz")
    (orphan,) = tmp_path.iterdir()
    kept = [scratch_path(tmp_path), tmp_path / f".{orphan.name.split('.')[1]}.download.partial"]
    for path in kept:
        path.touch()
    with atomic_output(tmp_path / "report.html") as scratch:
        scratch.write_text("whole")
    assert files_in(tmp_path) == {"report.html", *(path.name for path in kept)}


def test_a_terminated_export_leaves_nothing(tmp_path, monkeypatch):
    def terminated_while_writing(run, path):
        with atomic_output(Path(path)) as scratch:
            scratch.write_text("half")
            assert callable(signal.getsignal(signal.SIGTERM))
            os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr("shredder_core.runs.store.Store.finished", lambda store, run: SimpleNamespace(id=run))
    monkeypatch.setattr(exports, "export_traffic", terminated_while_writing)
    shredder_in_process("export", "a-run", "--traffic", tmp_path / "traffic.npz", expect=128 + signal.SIGTERM)
    assert files_in(tmp_path) == set()


def test_the_server_stops_on_sigterm_although_a_client_never_finishes_its_query():
    bundle = ROOT / "tests" / "fixtures" / "v1" / "bundle"
    with cloud(bundle) as server:
        bundle_id = httpx.get(f"{server.url}/v1/bundle", trust_env=False).json()["id"]
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as slow:
            headers = f"Host: here\r\nX-Shredder-Bundle: {bundle_id}\r\nContent-Length: 100\r\nExpect: 100-continue"
            slow.sendall(f"POST /v1/infer HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            assert b"100 Continue" in slow.recv(1024)  # The server is now waiting for the body.
            server.terminate()
            # Without a limit on stopping, it would wait two minutes for the body.
            server.wait(60)
            answer = slow.makefile("rb").read()
        assert json.loads(answer.partition(b"\r\n\r\n")[2]) == {"detail": "The server is stopping."}
        assert "Traceback" not in server.stderr.read()
