"""Real commands as subprocesses, in a store of their own."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from shredder_core.system import sockets

COMMAND = [sys.executable, "-m", "shredder_core"]


@contextmanager
def fresh_home() -> Iterator[Path]:
    """An empty store and cache, with the default slots."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, SHREDDER_HOME=folder, SHREDDER_SLOTS=""):
        yield Path(folder)


def shredder(*arguments: object) -> tuple[str, float]:
    """What the command prints, and its seconds."""
    started = time.perf_counter()
    done = subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True, text=True)
    return done.stdout, time.perf_counter() - started


def anonymous_bytes(pid: int, *, apportioned: bool = False) -> int:
    """Memory that no file backs, with pages that forks share counted whole or `apportioned`. Linux only."""
    file, field = ("smaps_rollup", "Pss_Anon:") if apportioned else ("status", "RssAnon:")
    with suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{pid}/{file}").read_text().split(field)[1].split()[0])
    return 0


def _family(pid: int) -> list[int]:
    with suppress(psutil.NoSuchProcess):
        return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    return []


def measured(*arguments: object, apportioned: bool = False) -> tuple[str, float, int]:
    """What the command prints, its seconds, and the most that its processes held together."""
    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=output, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, sum(anonymous_bytes(pid, apportioned=apportioned) for pid in _family(process.pid)))
                time.sleep(0.05)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        return output.read(), time.perf_counter() - started, peak


@contextmanager
def server(*arguments: object) -> Iterator[tuple[int, int]]:
    """The process id and the port of a command that listens on loopback."""
    with sockets.listen(sockets.LOOPBACK, 0) as free:
        port = free.getsockname()[1]
    command = [*COMMAND, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection((sockets.LOOPBACK, port)):
                    break
                time.sleep(0.2)
            yield process.pid, port
        finally:
            process.terminate()
