"""Audits of made-up data, through an edge that sends its input as it is."""

import numpy as np
import torch
from torch import nn

from shredder_core.data.splits import Split, Splits
from shredder_core.experiment import pipeline
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec import audit_plan
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import Label, Preprocessing


class Transparent(nn.Module):
    def __init__(self, shape):
        super().__init__()
        if len(shape) == 1:
            self.edge = nn.Linear(shape[0], shape[0], bias=False)
        else:
            self.edge = (nn.Conv1d if len(shape) == 2 else nn.Conv2d)(shape[0], shape[0], 1, bias=False)
        self.edge.weight.data = torch.eye(shape[0]).view_as(self.edge.weight)
        self.cloud = nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), 2))

    def forward(self, inputs):
        return self.cloud(self.edge(inputs))


def transparent_workload(inputs, private, *, kind="values", test_rows=400, network_class=Transparent):
    """The last rows are the test split, and all but a few of the others the attack split."""
    rows = np.arange(len(inputs))
    everything = Split(inputs, rows % 2, private)
    splits = Splits(*(everything.take(part) for part in np.split(rows, [40, 80, len(rows) - test_rows])))
    with seeded(0, "transparent"):
        network = trace_network(network_class(inputs.shape[1:]), inputs)
    return build_workload(
        network,
        splits,
        [],
        name="transparent",
        title="transparent",
        architecture="",
        kind=kind,
        preprocessing=Preprocessing(),
        public=Label(name="parity", classes=("even", "odd")),
        private=Label(name="secret", classes=tuple(map(str, range(private.max() + 1)))),
    )


def audit(workload, on_progress=lambda report: None, **choices):
    request = make_request(workload.scenario, cut=workload.scenario.cuts[0].name, **{"method": "none"} | choices)
    return pipeline.run(request, workload, on_progress, device="cpu")


def allow_steps(patch, home, steps):
    """Shrink a thorough audit's second pass. Its results must not reach the cache that other tests share."""
    patch.setenv("SHREDDER_HOME", str(home))
    patch.setattr(audit_plan, "_MIN_STEPS", steps)
    patch.setitem(audit_plan._ALLOWANCES, "thorough", audit_plan._Allowance(1e13, 1000, steps, 8, 16))
    patch.setitem(audit_plan.FIRST_PASS_WORK, "thorough", 0.05)
