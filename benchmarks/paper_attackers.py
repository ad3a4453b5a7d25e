"""The attackers that the Scrunch and DISCO papers measure with. They share no code with the audit's.

Both papers use the architecture of the cloud half, and train it on the private label once the defence is finished.
"""

import copy
import math
from dataclasses import asdict, dataclass
from functools import cache
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.tables import saved_figure
from shredder_core.data.splits import Split
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import as_tensor, map_all, shuffled_batches
from shredder_core.ml.optimiser import AdamW, minimise
from shredder_core.ml.randomness import seeded, seeded_generator
from shredder_core.runs.restoring import restore_run
from shredder_core.runs.store import Store
from shredder_core.spec.report import Report
from shredder_core.system.digest import digest

_BATCH_SIZE = 32
_VALIDATION_SHARE = 0.1
_CHECKPOINTS = 10


@dataclass(frozen=True)
class LabelledTraffic:
    """What was sent for some inputs, with their private labels."""

    sent: Tensor
    labels: Tensor

    def __getitem__(self, rows: slice) -> "LabelledTraffic":
        return LabelledTraffic(self.sent[rows], self.labels[rows])

    def accuracy_of(self, classifier: nn.Module) -> float:
        return float((map_all(classifier.eval(), self.sent).argmax(1) == self.labels).double().mean())


@dataclass(frozen=True)
class CloudAttacker:
    """The cloud half with a new last layer, trained with Adam at a constant rate. Its best checkpoint is scored."""

    learning_rate: float
    steps: int
    from_scratch: bool
    """False to start from the undefended network's weights."""
    pairs: int | None = None
    """How many labelled queries it trains on. None means all of the attack split but the rows that validate."""
    standardises: bool = False
    """Whether it gives each value that it receives a mean of 0 and a variance of 1. Neither paper says that it does."""

    def score(self, cloud: nn.Module, attack: LabelledTraffic, test: LabelledTraffic) -> float:
        """Train a copy of `cloud` on `attack`, and return its accuracy on `test`."""
        validation_rows = round(_VALIDATION_SHARE * len(attack.labels))
        if self.standardises:
            mean, deviation = attack.sent.mean(0), attack.sent.std(0)
            scale = deviation + 1e-3 * deviation.mean()
            attack, test = (LabelledTraffic((rows.sent - mean) / scale, rows.labels) for rows in (attack, test))
        with seeded(0, "paper's attacker") as random:
            classifier = self._new_classifier(cloud, classes=int(attack.labels.max()) + 1)
            self._train(classifier, attack[validation_rows:][: self.pairs], attack[:validation_rows], random)
        return test.accuracy_of(classifier)

    def _new_classifier(self, cloud: nn.Module, classes: int) -> nn.Module:
        classifier = copy.deepcopy(cloud).requires_grad_(True)
        if self.from_scratch:
            for layer in classifier.modules():
                if isinstance(layer, nn.Conv2d | nn.BatchNorm2d | nn.Linear):
                    layer.reset_parameters()
        name, last = [(name, layer) for name, layer in classifier.named_modules() if isinstance(layer, nn.Linear)][-1]
        classifier.set_submodule(name, nn.Linear(last.in_features, classes))
        return classifier

    def _train(
        self, classifier: nn.Module, train: LabelledTraffic, validation: LabelledTraffic, random: torch.Generator
    ) -> None:
        optimiser = AdamW(classifier.parameters(), self.learning_rate)
        batches = shuffled_batches(len(train.labels), _BATCH_SIZE, random)
        best_accuracy, best_weights = -math.inf, classifier.state_dict()
        for _ in range(_CHECKPOINTS):
            classifier.train()
            for rows in islice(batches, self.steps // _CHECKPOINTS):
                minimise(F.cross_entropy(classifier(train.sent[rows]), train.labels[rows]), [optimiser], 1.0)
            accuracy = validation.accuracy_of(classifier)
            if accuracy > best_accuracy:
                best_accuracy, best_weights = accuracy, copy.deepcopy(classifier.state_dict())
        classifier.load_state_dict(best_weights)


def attack_run(report: Report, attackers: dict[str, CloudAttacker]) -> dict[str, float]:
    """Return each attacker's accuracy on a run's test split."""

    @cache
    def cloud_and_traffic() -> tuple[nn.Module, LabelledTraffic, LabelledTraffic]:
        with Store() as store:
            run = restore_run(store, report.id)
        splits = run.workload.splits
        return run.prepared.network.cloud, _intercept(run, splits.attack), _intercept(run, splits.test)

    def accuracy_of(attacker: CloudAttacker) -> float:
        key = f"{report.id}-{digest(asdict(attacker))[:10]}"
        return saved_figure(key, lambda: attacker.score(*cloud_and_traffic()))

    return {name: accuracy_of(attacker) for name, attacker in attackers.items()}


def _intercept(run: FinishedRun, split: Split) -> LabelledTraffic:
    assert split.private is not None
    random = seeded_generator(run.report.seed, "paper's attacker's traffic")
    sent = map_all(lambda clean: run.defence.mechanism(clean, random), run.prepared.edge_outputs(run.defence, split))
    return LabelledTraffic(sent, as_tensor(split.private).long())
