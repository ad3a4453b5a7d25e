"""Shredder with private labels (ASPLOS 2020, equation 5).

sent = a + n        loss = CE(public) − γ · CE(private) − α · mean |n|
"""

import math

from torch import Tensor
from torch.nn import functional as F

from shredder_core.defences.shared.proxy import private_proxy
from shredder_core.defences.shredder import additive
from shredder_core.defences.shredder.collection import blank_collection
from shredder_core.defences.shredder.learning import Step
from shredder_core.defences.shredder.settings import PrivateSettings
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.spec.scenario import UNLABELLED


def fit(problem: Problem, settings: PrivateSettings) -> FitResult:
    proxy, labels = private_proxy(problem)
    # Past chance there is nothing more to hide, and an uncapped term grows without limit.
    cap = math.inf if settings.recipe == "literal" else math.log(int(labels.max()) + 1)

    def confusion(step: Step) -> Tensor:
        private = F.cross_entropy(
            proxy(step.sent), as_tensor(labels[step.rows], problem.device), ignore_index=UNLABELLED, reduction="none"
        )
        return -settings.gamma * private.clamp(max=cap).mean()

    return additive.fit(problem, settings, confusion)


def build(site: Site, settings: PrivateSettings) -> Defence:
    return site.defended_by(blank_collection(site.cut.size, multiply=False))
