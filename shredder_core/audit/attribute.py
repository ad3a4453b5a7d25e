"""Attribute inference: training the attackers of a private label, and scoring what they get."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.audit import classifiers, ensemble, residual
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.augmentation import augmentation_for
from shredder_core.audit.ensemble import Evidence, Member
from shredder_core.audit.first_pass import Objective, TrainingLimits
from shredder_core.audit.fitted_models import Model, fit_forest, fit_linear
from shredder_core.audit.private_label import LabelledRows, PrivateLabel
from shredder_core.audit.second_pass import ResidualSetup
from shredder_core.audit.target import Candidate, Outcome, Trained, TrainedTarget, with_strongest
from shredder_core.audit.traffic import TrafficView
from shredder_core.audit.training import recent_gain
from shredder_core.data.splits import take_rows
from shredder_core.ml.batches import map_all
from shredder_core.ml.padding import TokenMean
from shredder_core.ml.statistics import wilson_margin
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.audit_plan import plan_classifier
from shredder_core.spec.effort import Effort
from shredder_core.spec.leaks import Attacker, Curve, Private

_LABEL_SMOOTHING = 0.02
_RESIDUAL_LABEL_SMOOTHING = 0.1
_RESIDUAL_MUON_RATE = 0.01
_RESIDUAL_WEIGHT_DECAY = 0.3


def evidence_of(outcome: Outcome) -> Evidence:
    """Return the evidence that an outcome of a `LabelTarget` holds."""
    return Evidence(torch.as_tensor(outcome.grades["validation"]), torch.as_tensor(outcome.grades["test"]))


def _is_balanced(attacker: Trained) -> bool:
    return attacker.objective is not None and attacker.objective.sampling_weights is not None


class LabelTarget(TrainedTarget):
    """Trains the attackers of one private label at one cut. An outcome's grades are their combined evidence."""

    first_round_limits = TrainingLimits(batch_size=256, steps=800, min_steps=300, operations=3e11)
    second_round_limits = TrainingLimits(batch_size=256, steps=300, min_steps=120, operations=1e11)

    def __init__(self, prepared: PreparedCut, effort: Effort, index: int = 0) -> None:
        super().__init__(prepared, effort)
        self.key = f"private label {index}"
        self.label = PrivateLabel(prepared, index)
        self.residual_title = f"residual attacker of private label {index + 1}" if index else "residual attacker"
        # A transformer's cloud half costs far more than all else in an audit, and keeps less than its tokens' mean.
        self.frozen_architecture = classifiers.TOKEN_MEAN if prepared.cut.masked else classifiers.CLOUD_SHAPED
        """The network of the papers' attacker, which is trained on clean activations alone."""

    def candidates(self, view: TrafficView) -> dict[str, Candidate]:
        architectures = classifiers.architectures_for(view.shape)
        if self._prepared.cut.masked:
            architectures = [classifiers.TOKEN_MEAN if view.defence.masked else classifiers.DENSE]
        candidates = {name: Candidate(name, self._objective(balanced=False)) for name in architectures}
        # A network that seldom meets a rare class may never learn it, so each is trained on balanced batches too.
        if self.label.is_unbalanced:
            candidates |= {
                f"{name}, balanced": Candidate(name, self._objective(balanced=True)) for name in architectures
            }
        return candidates

    def build(self, architecture: str, view: TrafficView) -> AttackerNetwork:
        if architecture in classifiers.BUILDERS:
            return classifiers.BUILDERS[architecture](view.shape, self.label.classes)
        cloud = view.defence.cloud
        operations = self._prepared.cut.cloud_operations
        # A defence that works on the input moves the network's edge half to the cloud.
        if any(child is self._prepared.network.edge for child in cloud.children()):
            operations += self._prepared.cut.edge_operations
        return classifiers.cloud_shaped(cloud, operations, view.cloud_inputs, self.label.classes)

    def build_residual(self, sent_shape: tuple[int, ...], width: int) -> AttackerNetwork:
        build = residual.picture_classifier if self._prepared.scenario.kind == "picture" else residual.classifier
        return build(sent_shape, self.label.classes, width)

    def residual_training(self, seed: int) -> tuple[Objective, ResidualSetup]:
        plan = plan_classifier(self._prepared.scenario, self._prepared.cut, self._effort)
        objective = self._objective(balanced=self.label.is_unbalanced, label_smoothing=_RESIDUAL_LABEL_SMOOTHING)
        return objective, ResidualSetup(
            plan, _RESIDUAL_MUON_RATE, _RESIDUAL_WEIGHT_DECAY, augmentation_for(self._prepared, zoom=True)
        )

    def grade(self, trained: list[Trained], view: TrafficView, seed: int, earlier: Outcome | None) -> Outcome:
        outcome = with_strongest(trained, earlier)
        members = [self.member(attacker.network, view, balanced=_is_balanced(attacker)) for attacker in trained]
        if earlier:
            members.append(Member(evidence_of(earlier).validation, lambda: evidence_of(earlier).test))
        else:
            validation = self.label.validation
            for name, model in self._fitted_models(view, seed).items():
                members.append(self.member(model, view, balanced=True))
                score = validation.balanced_mean(validation.are_right(members[-1].validation))
                outcome.curves.append(Curve(network=name, traffic=view.name, steps=[1], scores=[score], flattened=True))
        evidence = ensemble.combine(self.label, members)
        return replace(outcome, grades={"validation": evidence.validation.numpy(), "test": evidence.test.numpy()})

    def member(self, model: Model, view: TrafficView, *, balanced: bool) -> Member:
        """Return a classifier's evidence on a view. `balanced` says that it treats all classes as equally common."""

        def scores(sent: np.ndarray, labelled: LabelledRows) -> Tensor:
            rows = sent if len(labelled) == len(sent) else take_rows(sent, labelled.rows)
            return map_all(model, rows, self._prepared.device)

        validation_scores = scores(view.traffic.attack, self.label.validation)
        return ensemble.calibrated(
            self.label, validation_scores, lambda: scores(view.traffic.test, self.label.test), balanced=balanced
        )

    def best_of(self, attackers: dict[Attacker, Outcome]) -> Attacker:
        validation = self.label.validation
        return min(attackers, key=lambda name: validation.balanced_loss(evidence_of(attackers[name]).validation))

    def figures(
        self, attackers: dict[Attacker, Outcome], best_name: Attacker, clean: Outcome, *, keeps_edge: bool
    ) -> Private:
        """Return the report's section, given each attacker that applies to the defence.

        `keeps_edge` says that what is sent is computed from the clean activation. The undefended attacker could then
        apply the defence itself, so a defended attacker that clearly beats it takes its place.
        """
        label = self.label
        test = label.test
        best = attackers[best_name]
        evidence = evidence_of(best)
        clean_evidence = evidence_of(clean)
        right = test.are_right(evidence.test)
        clean_right = test.are_right(clean_evidence.test)
        outdone_clean = None
        if keeps_edge and test.balanced_mean(right - clean_right) > test.balanced_margin(right - clean_right):
            outdone_clean = test.balanced_mean(clean_right)
            clean_evidence, clean_right = evidence, right

        accuracies = {name: test.accuracy(evidence_of(each).test + label.log_prior) for name, each in attackers.items()}
        defended_curves = [curve for each in attackers.values() if each is not clean for curve in each.curves]
        return Private(
            floor=label.floor(),
            clean=test.accuracy(clean_evidence.test + label.log_prior),
            frozen=accuracies.get("frozen"),
            retrained=accuracies["retrained"],
            informed=accuracies.get("informed"),
            best=accuracies[best_name],
            best_attacker=best_name,
            validation=label.validation.accuracy(evidence.validation + label.log_prior),
            best_network=best.network,
            ci95=wilson_margin(accuracies[best_name], len(test)),
            clean_bits=label.extracted_bits(*clean_evidence),
            bits=label.extracted_bits(*evidence),
            balanced=test.balanced_mean(right),
            balanced_clean=test.balanced_mean(clean_right),
            balanced_floor=test.balanced_mean(label.floor_hits),
            balanced_ci95=test.balanced_margin(right),
            auc=test.auc(evidence.test),
            clean_auc=test.auc(clean_evidence.test),
            outdone_clean=outdone_clean,
            unseen_share=label.unseen_share,
            tested_classes=len(np.unique(test.private[test.balancing_weights > 0])),
            rows=len(test),
            gain_ci95=test.balanced_margin(right - label.floor_hits),
            clean_gain_ci95=test.balanced_margin(clean_right - label.floor_hits),
            recent_gain=recent_gain(defended_curves or clean.curves),
            attack_rows=len(label.attack),
            effective_rows=label.attack.effective_rows,
            curves=[*clean.curves, *defended_curves],
        )

    def _fitted_models(self, view: TrafficView, seed: int) -> dict[str, Model]:
        if view.defence.masked:
            mean = TokenMean(view.shape)
            means = replace(view, defence=replace(view.defence, masked=False), traffic=view.traffic.through(mean))
            models_of_means = self._fitted_models(means, seed).items()
            return {name: lambda sent, model=model: model(mean(sent)) for name, model in models_of_means}  # type: ignore[misc]
        models = {
            "linear": fit_linear(self.label, view, self._effort),
            "forest": fit_forest(self.label, view, self._effort, seed),
        }
        return {name: model for name, model in models.items() if model}

    def _objective(self, *, balanced: bool, label_smoothing: float = _LABEL_SMOOTHING) -> Objective:
        label = self.label
        log_prior = (torch.zeros(label.classes) if balanced else label.log_prior).to(self._prepared.device)
        # Smoothing gives every class some probability, which must not pass for evidence of a rare one.
        log_prior = log_prior.logaddexp(torch.full_like(log_prior, label_smoothing / label.classes).log())
        return Objective(
            label.attack_labels,
            label.training.rows,
            label.validation.rows,
            loss=lambda scores, classes: F.cross_entropy(scores, classes, label_smoothing=label_smoothing),
            row_scores=lambda scores, classes: (scores - log_prior).argmax(1) == classes,
            validation_weights=torch.as_tensor(label.validation.balancing_weights),
            sampling_weights=torch.as_tensor(label.training.balancing_weights) if balanced else None,
        )
