"""Runs that are learned briefly and never audited, and their ONNX files."""

import json
from functools import partial

import numpy as np
import torch

from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import add_prefix, select_prefix
from shredder_core.system.extras import require_onnx

require_onnx()
BRIEF_LEARNING = {"epochs": 0.1, "batch_size": 8, "members": 2, "queries": 20}


def unaudited_run(workload, cut, name, precision="float32"):
    prepared = PreparedCut(workload, cut, torch.device("cpu"))
    method = METHODS[name]
    settings = {key: value for key, value in BRIEF_LEARNING.items() if key in method.fields}
    fit = method.implementation().fit(prepared.problem(), method.settings.model_validate(settings))
    request = make_request(workload.scenario, cut=cut.name, method=name, settings=settings, precision=precision)
    report = Report.pending(request)
    report.settings |= fit.resolved
    stored = add_prefix("defence", fit.defence.arrays(prepared.network))
    return FinishedRun(report, workload, partial(select_prefix, arrays=stored))


class OnnxEdge:
    """An ONNX file's content, loaded as a device would load it."""

    def __init__(self, content):
        import onnxruntime

        self.session = onnxruntime.InferenceSession(content)
        self.count = self.session.get_inputs()[1].shape[1]
        self.metadata = {
            key: json.loads(text) for key, text in self.session.get_modelmeta().custom_metadata_map.items()
        }

    def numbers(self, rows, seed=0):
        return np.random.default_rng(seed).random((rows, self.count), np.float32)

    def __call__(self, inputs, random):
        outputs = self.session.run(None, {"input": np.asarray(inputs), "random": random})
        return {output.name: array for output, array in zip(self.session.get_outputs(), outputs, strict=True)}
