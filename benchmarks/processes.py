"""Running real `shredder` commands as subprocesses, and measuring their time and memory."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil

from shredder_core.system import sockets

MEMORY_POLL_SECONDS = 0.05
PORT_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class MeasuredCommand:
    """What a finished command printed, and what it cost."""

    output: str
    seconds: float
    peak_bytes: int
    """The most memory that its processes held together."""
    errors: str
    cpu_seconds: float
    """The processor time of all its processes, up to the last look at each."""


@dataclass(frozen=True)
class Server:
    """A running command that listens on loopback."""

    pid: int
    port: int


def seconds_taken(work: Callable[[], object]) -> float:
    """Call `work`, and return how long it took."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@contextmanager
def empty_store() -> Iterator[Path]:
    """Use a temporary store with an empty cache and the default slots. Yields its folder."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, SHREDDER_HOME=folder, SHREDDER_SLOTS=""):
        yield Path(folder)


def run_command(*arguments: object) -> str:
    """Run `shredder` with these arguments, and return its standard output."""
    return subprocess.run(_command_line(*arguments), check=True, capture_output=True, text=True).stdout


def anonymous_bytes(pid: int) -> int:
    """Return a process's memory that no file backs. Pages that it shares with other processes count in full."""
    return _memory_field(pid, "status", "RssAnon:")


def proportional_anonymous_bytes(pid: int) -> int:
    """Return a process's memory that no file backs. Each shared page is divided among the processes that share it."""
    return _memory_field(pid, "smaps_rollup", "Pss_Anon:")


def measure_command(
    *arguments: object, memory_of: Callable[[int], int] = anonymous_bytes, expected_status: int = 0
) -> MeasuredCommand:
    """Run `shredder` with these arguments, while adding up `memory_of` over it and its child processes."""
    peak_bytes = 0
    cpu_seconds: dict[int, float] = {}
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(_command_line(*arguments), stdout=output, stderr=errors) as process:
            while process.poll() is None:
                pids = _process_tree(process.pid)
                peak_bytes = max(peak_bytes, sum(map(memory_of, pids)))
                for pid in pids:
                    with suppress(psutil.NoSuchProcess):
                        times = psutil.Process(pid).cpu_times()
                        cpu_seconds[pid] = times.user + times.system
                time.sleep(MEMORY_POLL_SECONDS)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode != expected_status:
            raise subprocess.CalledProcessError(process.returncode, process.args, stderr=errors.read())
        return MeasuredCommand(output.read(), seconds, peak_bytes, errors.read(), sum(cpu_seconds.values()))


@contextmanager
def running_server(*arguments: object) -> Iterator[Server]:
    """Start `shredder` with these arguments on a free port, wait until it listens, and stop it afterwards."""
    with sockets.listen(sockets.LOOPBACK, 0) as listener:
        port = listener.getsockname()[1]
    command = _command_line(*arguments, "--port", port)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection((sockets.LOOPBACK, port)):
                    break
                time.sleep(PORT_POLL_SECONDS)
            yield Server(process.pid, port)
        finally:
            process.terminate()


def _command_line(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "shredder_core", *map(str, arguments)]


def _memory_field(pid: int, file_name: str, field: str) -> int:
    """Read a size from Linux's /proc, in bytes. It is zero if the process has exited."""
    with suppress(OSError, IndexError):
        kilobytes = Path(f"/proc/{pid}/{file_name}").read_text().split(field)[1].split()[0]
        return 1024 * int(kilobytes)
    return 0


def _process_tree(pid: int) -> list[int]:
    """Return the ids of a process and of all its descendants."""
    with suppress(psutil.NoSuchProcess):
        return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    return []
