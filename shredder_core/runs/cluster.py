"""Sending runs to a Dask cluster. Its workers share no disk with us: all that they need and find goes by Dask."""

import logging
import threading
import uuid
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from shredder_core.errors import ShredderError, quoted
from shredder_core.runs.pool import Handle
from shredder_core.runs.queue import ProgressUpdate, Task
from shredder_core.runs.worker import JobResult, error_message
from shredder_core.scenarios import registry
from shredder_core.spec.request import ENGINE
from shredder_core.system import cores

try:
    import distributed
    from distributed.comm import resolve_address

    from shredder_core.runs import cluster_worker
except ImportError as missing:
    raise ShredderError("A scheduler needs Dask. Install it with: pip install 'shredder-core[dask]'") from missing

_CONNECTING_SECONDS, _COUNTING_INTERVAL = 10, 2
_TRIES, _PIECE = 3, 8 << 20
_SAME_EVERYWHERE = "Install the same version of Shredder on the scheduler and on every worker."


class Cluster:
    def __init__(self, address: str, device: str = "auto") -> None:
        self.address, self.device, self.topic = address, device, f"shredder-{uuid.uuid4().hex}"
        self.handles: dict[str, _RemoteHandle] = {}
        self._closing, self._threads = threading.Event(), 0
        # Dask would print a traceback for each of the failures that a run's error explains.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self.client = self._connect()
        threading.Thread(target=self._keep_count, daemon=True).start()

    def slots(self) -> int:
        """With no workers, one job still goes to the scheduler, to wait there and say so."""
        return max(1, self._threads)

    def start(self, task: Task) -> Handle:
        return _RemoteHandle(self, task)

    def close(self) -> None:
        self._closing.set()
        with suppress(Exception):
            self.client.close(timeout=5)

    def _connect(self) -> distributed.Client:
        try:
            resolve_address(self.address)  # a client that is given a malformed one hangs as it closes
            client = distributed.Client(self.address, timeout=_CONNECTING_SECONDS, set_as_default=False)
        except Exception as error:
            raise ShredderError(
                f"Cannot reach a Dask scheduler at {quoted(self.address)}: {str(error).rstrip('.')}. "
                "Start one with `dask scheduler`, and give the address that it prints."
            ) from error
        try:
            client.run_on_scheduler(cluster_worker.engine)
            client.subscribe_topic(self.topic, self._hear)
            self._threads = sum(client.nthreads().values())
        except Exception as error:
            client.close()
            raise ShredderError(f"The scheduler cannot run Shredder ({error}). {_SAME_EVERYWHERE}") from error
        return client

    def _keep_count(self) -> None:
        while not self._closing.wait(_COUNTING_INTERVAL):
            with suppress(Exception):  # the scheduler is away, and may come back
                if self.client.status == "closed":
                    self.client = self._connect()
                self._threads = sum(self.client.nthreads().values())

    def _hear(self, event: tuple[float, dict[str, Any]]) -> None:
        if handle := self.handles.get(event[1]["key"]):
            handle.hear(event[1])


class _RemoteHandle:
    """A thread of its own talks to the cluster, so that the dispatcher never waits for the network."""

    def __init__(self, cluster: Cluster, task: Task) -> None:
        self._cluster, self._task = cluster, task
        self._latest: ProgressUpdate | None = ProgressUpdate("Waiting for a worker of the cluster", 0)
        self._ending: JobResult | None = None
        threading.Thread(target=self._follow, daemon=True).start()

    def news(self) -> ProgressUpdate | JobResult | None:
        latest, self._latest = self._latest, None
        return self._ending or latest

    def stop(self) -> None:
        self._ending = JobResult("cancelled")

    def hear(self, news: dict[str, Any]) -> None:
        if "update" in news:
            self._latest = ProgressUpdate(**news["update"])
        else:
            self._latest = ProgressUpdate("Sending the scenario to the worker", 0)
            threading.Thread(target=self._send_scenario, args=[news["worker"], news["inbox"]], daemon=True).start()

    def _follow(self) -> None:
        """Dask itself reruns the job of a worker that dies. We do if only the job's own process was killed."""
        try:
            for _ in range(_TRIES):
                ending = self._attempt()
                if ending.status != "interrupted":
                    break
        except distributed.KilledWorker:
            ending = JobResult(
                "interrupted", error="Each worker that was given this run died, perhaps for lack of memory."
            )
        except (CancelledError, OSError, distributed.client.ClosedClientError):
            ending = JobResult(
                "interrupted", error=f"The connection to the scheduler {self._cluster.address} was lost."
            )
        except Exception as error:
            ending = JobResult("failed", error=f"The cluster failed: {quoted(error, 200)}. {_SAME_EVERYWHERE}")
        self._ending = self._ending or ending

    def _attempt(self) -> JobResult:
        cluster, task = self._cluster, self._task
        # A key of its own, or Dask would take a retry for the attempt that was cancelled.
        key = f"shredder-{task.id}-{uuid.uuid4().hex}"
        cluster.handles[key] = self
        arguments = task, key, cluster.topic, cluster.device, cores.thread_count(task.width), ENGINE
        # Bound beforehand, because Dask would search plain arguments for the names of tasks.
        future = cluster.client.submit(partial(cluster_worker.work, *arguments), key=key, pure=False)
        try:
            while self._ending is None:
                with suppress(TimeoutError):
                    return future.result(timeout=0.2)
            return self._ending
        finally:
            del cluster.handles[key]
            future.release()

    def _send_scenario(self, worker: str, inbox: str) -> None:
        def send(piece: cluster_worker.Piece) -> bool:
            try:
                return bool(self._cluster.client.run(cluster_worker.receive, inbox, piece, workers=[worker]))
            except Exception:  # the worker has gone, and the one that takes its place will ask again
                return False

        name = self._task.payload["scenario"]
        try:
            if registry.find_scenario(name).fingerprint != self._task.payload["fingerprint"]:
                raise ShredderError(f"The network or the data of {name} has changed since this run was asked for.")
            for path in (registry.folder() / name).iterdir():
                with path.open("rb") as file:
                    while content := file.read(_PIECE):
                        if self._ending or not send((path.name, content)):
                            return
        except (ShredderError, OSError) as error:
            self._ending = JobResult("failed", error=error_message(error))
        finally:
            send(None)
