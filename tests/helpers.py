"""Real processes for tests: the command, and the dashboard's server."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.classroom import Tab, open_socket

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "shredder_core"]
ENDLESS = ["--set", "epochs=1000"]


def shredder(*arguments, expect=0, command=COMMAND, **options):
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def shredder_json(*arguments, **options):
    return json.loads(shredder(*arguments, "--json", **options).stdout)


@contextmanager
def started(*arguments, command=COMMAND, **options):
    """A running command, which is gone afterwards with all that it started."""
    # A test run in the background ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*command, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            for member in family(process) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def family(process):
    try:
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def workers(process):
    """The pool's workers: children of the fork server, which is the command's child."""
    members = family(process)
    return [member for member in members[1:] if member.ppid() != process.pid]


def gone(processes):
    def ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2):
            return True
    except OSError:
        return False


@contextmanager
def cloud(bundle, *arguments, **options):
    with started("serve", bundle, "--port", 0, *arguments, stderr=subprocess.PIPE, **options) as server:
        server.url = (line := server.stderr.readline()).split()[-1]
        assert line.startswith("Serving"), line
        yield server


@contextmanager
def dashboard(*arguments, port_flag="--port", **options):
    port = free_port()
    with started(*(arguments or ["app"]), port_flag, port, **options) as server:
        server.url = f"http://127.0.0.1:{port}"
        until(lambda: server.poll() is not None or answers(f"{server.url}/_stcore/health"))
        assert server.poll() is None
        yield server


def press_run(url, query):
    async def press():
        async with open_socket(int(url.rpartition(":")[2])) as socket:
            await (tab := Tab(socket, query)).rerun()
            await tab.rerun(press="Run")

    asyncio.run(press())
