"""Running the command, the cloud's server and the dashboard from tests, and watching their processes."""

import asyncio
import io
import json
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import psutil
import pytest

from benchmarks.classroom import Tab, open_socket
from shredder_core.cli import main

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "shredder_core"]
ENDLESS = ["--set", "epochs=1000"]
"""Flags that make a run of `lenet-mnist` last until a test stops it."""


def shredder(*arguments, expect=0, command=COMMAND, **options):
    """Run the command to its end. It must exit with `expect`, and print no traceback."""
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def shredder_in_process(*arguments, expect=0):
    """Like `shredder`, but in this process, which saves its imports. It is for commands that start no worker."""
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    argv = ["shredder", *map(str, arguments)]
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(stdout), redirect_stderr(stderr):
        patch.setattr(sys, "argv", argv)
        with pytest.raises(SystemExit) as exit_info:
            main()
    output, errors = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
    assert exit_info.value.code == expect, errors
    assert "Traceback" not in errors
    return subprocess.CompletedProcess(argv, expect, output, errors)


def shredder_json(*arguments, **options):
    """Run the command with --json, and return what it printed, parsed."""
    return json.loads(shredder(*arguments, "--json", **options).stdout)


@contextmanager
def started(*arguments, command=COMMAND, **options):
    """Start the command and yield its process. Afterwards, kill it and all that it started."""
    # A test run in the background ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*command, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for member in family(process):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def family(process):
    """Return a process, followed by all of its descendants."""
    try:
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def workers(process):
    """Return a command's pool workers: the children of the fork server, which is the command's child."""
    members = family(process)
    return [member for member in members[1:] if member.ppid() != process.pid]


def gone(processes):
    """Return whether all of the processes have ended."""

    def ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


def until(condition, seconds=240):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition did not hold within {seconds} seconds."
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    """Return whether a GET of the URL succeeds, without any proxy."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2):
            return True
    except OSError:
        return False


@contextmanager
def cloud(bundle, *arguments, **options):
    """Start `shredder serve`, and yield its process with its address as `url`."""
    with started("serve", bundle, "--port", 0, *arguments, stderr=subprocess.PIPE, **options) as server:
        line = server.stderr.readline()
        assert line.startswith("Serving"), line
        server.url = line.split()[-1]
        yield server


@contextmanager
def dashboard(*arguments, port_flag="--port", **options):
    """Start the dashboard, by default with `shredder app`, and yield its process with its address as `url`."""
    port = free_port()
    with started(*(arguments or ["app"]), port_flag, port, **options) as server:
        server.url = f"http://127.0.0.1:{port}"
        until(lambda: server.poll() is not None or answers(f"{server.url}/_stcore/health"))
        assert server.poll() is None
        yield server


def press_run(url, query):
    """Open Explore with a query string, as a browser would, and press Run."""

    async def press():
        async with open_socket(int(url.rpartition(":")[2])) as socket:
            tab = Tab(socket, query)
            await tab.rerun()
            await tab.rerun(press="Run")

    asyncio.run(press())


def flip_bit(path, position):
    """Damage a file by changing one bit of the byte at `position`."""
    content = bytearray(path.read_bytes())
    content[position] ^= 4
    path.write_bytes(content)
