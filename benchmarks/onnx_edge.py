"""The ONNX file's example client beside `shredder infer`: accuracy, time to the first answer, and memory."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import shredder_core
from benchmarks.processes import empty_store, running_server
from benchmarks.tables import Row, markdown_table
from shredder_core.ml.batches import map_all
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.views.wording import percent, points

CLIENT = Path(__file__).resolve().parent.parent / "examples" / "edge" / "client.py"
SCENARIO = "lenet-mnist"
METHODS = ("shredder-self-supervised", "bottleneck")
STARTS = 5
# Linux counts a parent's memory in its child's peak, so each client is started by this small program.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Start(NamedTuple):
    """What it costs to start a client, have one picture answered, and exit."""

    seconds: float
    peak_bytes: float


def beside_infer() -> str:
    """Serve a default run of each method, and query it from both clients."""
    workload = load_workload(find_scenario(SCENARIO))
    test = workload.splits.test
    with empty_store() as folder:
        Image.fromarray(test.inputs[0, 0]).save(folder / "digit.png")
        np.save(folder / "raw.npy", test.inputs)
        np.save(folder / "prepared.npy", map_all(workload.network.normalise, test.inputs).numpy())
        return markdown_table([row for method in METHODS for row in _rows(method, folder, test.public)])


def _rows(method: str, folder: Path, labels: np.ndarray) -> list[Row]:
    report = shredder_core.run(SCENARIO, method=method)
    bundle, edge = folder / method, folder / f"{method}.onnx"
    shredder_core.export_bundle(report, bundle)
    shredder_core.export_onnx(report, edge)

    def row(client: str, command: list[object], answers: list[dict]) -> Row:
        starts = [_start([*command, folder / "digit.png"]) for _ in range(STARTS)]
        return {
            "Method": f"`{method}`",
            "Client": client,
            "The run's accuracy": f"{percent(report.accuracy.defended, 2)} ± {points(report.accuracy.ci95)}",
            "Served": percent(float(np.mean([answer["label"] for answer in answers] == labels)), 2),
            "First answer": f"{statistics.median(start.seconds for start in starts):.2f} s",
            "Peak memory": f"{max(start.peak_bytes for start in starts) / 1e6:,.0f} MB",
        }

    with running_server("serve", bundle) as server:
        url = f"http://127.0.0.1:{server.port}"
        example: list[object] = [CLIENT, edge, url]
        infer: list[object] = ["-m", "shredder_core", "infer", bundle / "edge", "--cloud", url, "--json"]
        example_answers = [json.loads(line) for line in _python(*example, folder / "prepared.npy").splitlines()]
        return [
            row(f"`client.py`, with a file of {edge.stat().st_size / 1e3:,.0f} kB", example, example_answers),
            row("`shredder infer`", infer, json.loads(_python(*infer, folder / "raw.npy"))),
        ]


def _start(arguments: list[object]) -> Start:
    return Start(*map(float, _python("-c", _LAUNCHER, sys.executable, *arguments).split()))


def _python(*arguments: object) -> str:
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout
