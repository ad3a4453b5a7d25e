"""The executor that sends runs to a Dask cluster. cluster_worker.py is the workers' side.

The workers need share no disk with this machine: scenarios, progress and results all travel through Dask.
"""

import logging
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from shredder_core.errors import ShredderError, quoted
from shredder_core.runs.executor import JobHandle
from shredder_core.runs.queue import ProgressUpdate, Task
from shredder_core.runs.worker import JobResult, error_message
from shredder_core.scenarios import registry
from shredder_core.spec.request import ENGINE
from shredder_core.system import cores
from shredder_core.system.extras import install_command

try:
    import distributed
    from distributed.comm import resolve_address

    from shredder_core.runs import cluster_worker
except ImportError as missing:
    raise ShredderError(f"A scheduler needs Dask. Install it with: {install_command('dask')}") from missing

_CONNECT_TIMEOUT_SECONDS = 10
_CLOSE_TIMEOUT_SECONDS = 5
_MONITOR_INTERVAL_SECONDS = 2
_POLL_SECONDS = 0.2
_MAX_ATTEMPTS = 3
_CHUNK_BYTES = 8 * 2**20
_VERSION_ADVICE = "Install the same version of Shredder on the scheduler and on every worker."


class Cluster:
    """A connection to a Dask scheduler, which is made again if it is lost."""

    def __init__(self, address: str, device: str = "auto") -> None:
        self.address = address
        self.device = device
        # Workers publish their messages to us as Dask events under this topic, each with its Dask task's key.
        self.topic = f"shredder-{uuid.uuid4().hex}"
        self.jobs_by_key: dict[str, _RemoteJob] = {}
        self._closing = threading.Event()
        self._worker_threads = 0
        # Dask would print a traceback for each of the failures that a run's error explains.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self.client = self._connect()
        threading.Thread(target=self._monitor, daemon=True).start()

    def slots(self) -> int:
        """Return how many jobs to run at once. With no workers it is one, so that a job can say what it waits for."""
        return max(1, self._worker_threads)

    def start(self, task: Task) -> JobHandle:
        return _RemoteJob(self, task)

    def close(self) -> None:
        self._closing.set()
        with suppress(Exception):
            self.client.close(timeout=_CLOSE_TIMEOUT_SECONDS)

    def _connect(self) -> distributed.Client:
        try:
            resolve_address(self.address)  # A client that is given a malformed address hangs as it closes.
            client = distributed.Client(self.address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except Exception as error:
            raise ShredderError(
                f"Cannot reach a Dask scheduler at {quoted(self.address)}: {str(error).rstrip('.')}. "
                "Start one with `dask scheduler`, and give the address that it prints."
            ) from error
        try:
            client.run_on_scheduler(cluster_worker.engine_version)  # This fails if Shredder is not installed there.
            client.subscribe_topic(self.topic, self._on_event)
            self._worker_threads = sum(client.nthreads().values())
        except Exception as error:
            client.close()
            raise ShredderError(f"The scheduler cannot run Shredder ({error}). {_VERSION_ADVICE}") from error
        return client

    def _monitor(self) -> None:
        """Until closed, keep the count of the workers' threads up to date, and reconnect when necessary."""
        while not self._closing.wait(_MONITOR_INTERVAL_SECONDS):
            with suppress(Exception):  # The scheduler is down, and may come back.
                if self.client.status == "closed":
                    self.client = self._connect()
                self._worker_threads = sum(self.client.nthreads().values())

    def _on_event(self, event: tuple[float, dict[str, Any]]) -> None:
        _timestamp, message = event
        if job := self.jobs_by_key.get(message["key"]):
            job.on_message(message)


class _RemoteJob:
    """The handle of a job on the cluster. It has its own thread, so that the dispatcher never waits for the network."""

    def __init__(self, cluster: Cluster, task: Task) -> None:
        self._cluster = cluster
        self._task = task
        self._latest_update: ProgressUpdate | None = ProgressUpdate("Waiting for a worker of the cluster", 0)
        self._result: JobResult | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def poll(self) -> ProgressUpdate | JobResult | None:
        update = self._latest_update
        self._latest_update = None
        return self._result or update

    def stop(self) -> None:
        self._result = JobResult("cancelled")

    def on_message(self, message: dict[str, Any]) -> None:
        """Take a worker's message: either a progress update, or a request for the scenario's files."""
        if "update" in message:
            self._latest_update = ProgressUpdate(**message["update"])
        else:
            self._latest_update = ProgressUpdate("Sending the scenario to the worker", 0)
            destination = [message["worker"], message["upload_folder"]]
            threading.Thread(target=self._upload_scenario, args=destination, daemon=True).start()

    def _run(self) -> None:
        """Get the job's result. Dask reruns the job if its worker dies, and we do if only the job's process does."""
        try:
            for _ in range(_MAX_ATTEMPTS):
                result = self._attempt()
                if result.status != "interrupted":
                    break
        except distributed.KilledWorker:
            message = "Each worker that was given this run died, perhaps for lack of memory."
            result = JobResult("interrupted", error=message)
        except (CancelledError, OSError, distributed.client.ClosedClientError):
            message = f"The connection to the scheduler {self._cluster.address} was lost."
            result = JobResult("interrupted", error=message)
        except Exception as error:
            result = JobResult("failed", error=f"The cluster failed: {quoted(error, 200)}. {_VERSION_ADVICE}")
        self._result = self._result or result

    def _attempt(self) -> JobResult:
        """Submit the job to Dask, and wait until it ends or is stopped."""
        cluster = self._cluster
        # Each attempt has its own key, or Dask would take a retry for the attempt that was cancelled.
        key = f"shredder-{self._task.id}-{uuid.uuid4().hex}"
        cluster.jobs_by_key[key] = self
        # The arguments are bound beforehand, because Dask would search plain ones for the keys of other tasks.
        work = partial(
            cluster_worker.work,
            self._task,
            key=key,
            topic=cluster.topic,
            device=cluster.device,
            threads=cores.thread_count(self._task.width),
            submitter_engine=ENGINE,
        )
        future = cluster.client.submit(work, key=key, pure=False)
        try:
            while self._result is None:
                with suppress(TimeoutError):
                    return future.result(timeout=_POLL_SECONDS)
            return self._result
        finally:
            del cluster.jobs_by_key[key]
            future.release()

    def _upload_scenario(self, worker: str, upload_folder: str) -> None:
        """Write the scenario's files into a folder on a worker's disk, a chunk at a time.

        This uses `client.run`, with which 400 MB raised no process's peak memory by more than 60 MB. With
        `client.scatter` the worker held all 400 MB in memory, every run sent them again, and the run was lost if
        the worker died.
        """
        name = self._task.payload["scenario"]
        try:
            if registry.find_scenario(name).fingerprint != self._task.payload["fingerprint"]:
                raise ShredderError(f"The network or the data of {name} has changed since this run was asked for.")
            for path in (registry.added_folder() / name).iterdir():
                for chunk in _read_chunks(path):
                    if self._result or not self._send_chunk(worker, upload_folder, path.name, chunk):
                        return
        except (ShredderError, OSError) as error:
            self._result = JobResult("failed", error=error_message(error))
        finally:
            with suppress(ShredderError):
                self._send_chunk(worker, upload_folder, cluster_worker.END_OF_UPLOAD, b"")

    def _send_chunk(self, worker: str, upload_folder: str, file_name: str, chunk: bytes) -> bool:
        """Append a chunk to a file on a worker. Returns whether the worker still wants the upload."""
        try:
            replies = self._cluster.client.run(
                cluster_worker.append_chunk, upload_folder, file_name, chunk, workers=[worker]
            )
        except ShredderError as error:
            raise ShredderError(f"On the worker {worker}: {error}") from error
        except Exception:  # The worker has gone, and the one that takes its place will ask again.
            return False
        return bool(replies.get(worker))


def _read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
