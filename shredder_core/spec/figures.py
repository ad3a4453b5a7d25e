"""The sections of a report on accuracy, information, fairness and cost. `report.py` explains the recurring words."""

from pydantic import BaseModel


class ClassAccuracy(BaseModel):
    """The accuracy on one class of the public label."""

    name: str
    """The class's name."""
    clean: float
    """Its accuracy with no defence."""
    defended: float
    """Its accuracy with the defence."""


class Accuracy(BaseModel):
    """How often the cloud gets the public label right."""

    metric: str | None = None
    """What the figures measure: "accuracy", "f1", "r2", "dice", "agreement" or "next-token agreement"."""
    clean: float | None = None
    """The accuracy with no defence."""
    defended: float | None = None
    """The accuracy with the defence, averaged over up to five draws of its noise."""
    ci95: float | None = None
    """The margin of error of `defended`."""
    loss: float | None = None
    """`clean` minus `defended`. Pages multiply it by 100 and call it the points lost."""
    loss_ci95: float | None = None
    """The margin of error of `loss`. It is paired, since both accuracies come from the same inputs."""
    balanced_clean: float | None = None
    """`balanced` with no defence."""
    balanced: float | None = None
    """The mean of the classes' accuracies with the defence. It falls if a rare class is no longer answered."""
    agreement: float | None = None
    """How often the defended answer is the same as the clean one."""
    device_only: float | None = None
    """The accuracy of the best network found that costs the device no more than this run does, and sends nothing."""
    device_only_ci95: float | None = None
    """The margin of error of `defended` minus `device_only`. It is paired."""
    device_only_operations: int | None = None
    """That network's operations for each input."""
    device_only_network: str | None = None
    """What that network is, in a few words."""
    device_only_classes: int | None = None
    """How many classes it tells apart, if the training split has fewer than the scenario's network knows."""
    edge_only: float | None = None
    """The accuracy of a head on the device that costs as much as the defence does, and sends nothing."""
    worst_classes: list[ClassAccuracy] = []
    """The classes that lose the most accuracy, the worst first."""


class Bound(BaseModel):
    """An upper bound on the information about the input in one query, in bits."""

    bits: float
    """The bound to quote: the upper end of the estimate's interval, or the guarantee if that is lower."""
    estimate: float
    """The bound's average over this data."""
    ci95: float
    """The margin of error of `estimate`."""
    guarantee: float
    """A bound that holds for any data."""


class Information(BaseModel):
    """The Shredder papers' estimate of the mutual information (MI) between the input and what is sent, in nats.

    It changes with the number of rows and with mere rescaling, so it is an index and not an amount of information.
    """

    clean: float | None = None
    """The estimate with no defence."""
    defended: float | None = None
    """The estimate with the defence."""
    independent: float | None = None
    """The control: the estimate for clean activations that are paired with the wrong inputs."""
    loss: float | None = None
    """1 minus `defended` over `clean`. This is the papers' headline figure, and it can exceed 1."""
    upper_bound_bits: float | None = None
    """The same as `bound.bits`."""
    bound: Bound | None = None
    """A true upper bound, for a defence that has one."""
    clean_spread: float | None = None
    """How much `clean` varies when the rows are reshuffled."""
    defended_spread: float | None = None
    """How much `defended` varies when the rows are reshuffled."""
    independent_spread: float | None = None
    """How much `independent` varies when the rows are reshuffled."""
    loss_spread: float | None = None
    """How much `loss` varies when the rows are reshuffled."""
    rescaled_loss: float | None = None
    """The loss once what is sent is scaled to the clean activation's RMS."""
    withheld: str | None = None
    """Why there is no `loss`, if the estimate cannot be trusted here."""
    rows: int | None = None
    """How many test inputs the estimate used."""


class Normalised(BaseModel):
    """Figures relative to the undefended network's, which is how the papers' tables give them."""

    accuracy: float | None = None
    """The defended accuracy over the clean one."""
    frozen_misclassification: float | None = None
    """1 minus the frozen attacker's accuracy over the undefended attacker's."""
    best_misclassification: float | None = None
    """1 minus the best attacker's accuracy over the undefended attacker's."""
    ssim_p95_drop: float | None = None
    """1 minus the 95th percentile of SSIM over its undefended value."""


class Fairness(BaseModel):
    """How differently the cloud's answers treat the private label's groups."""

    clean_parity_gap: float | None = None
    """`parity_gap` with no defence."""
    parity_gap: float | None = None
    """Demographic parity: the widest gap between two groups in how often an answer is given."""
    clean_opportunity_gap: float | None = None
    """`opportunity_gap` with no defence."""
    opportunity_gap: float | None = None
    """Equal opportunity: the same gap, among the inputs for which that answer is true."""


class Geometry(BaseModel):
    """How what is sent is laid out in space. These are the measures that Scrunch and NoPeek set out to lower."""

    clean_intra_class_distance: float | None = None
    """`intra_class_distance` with no defence."""
    intra_class_distance: float | None = None
    """The mean distance from what is sent to the centre of its public class."""
    clean_intra_class_share: float | None = None
    """`intra_class_share` with no defence."""
    intra_class_share: float | None = None
    """The share of all variance that lies within public classes. Merely shrinking the activation does not lower it."""
    clean_distance_correlation: float | None = None
    """`distance_correlation` with no defence."""
    distance_correlation: float | None = None
    """Székely's distance correlation between the input and what is sent, from 0 to 1."""


class Cost(BaseModel):
    """What the defence costs to train and to use."""

    trainable_parameters: int | None = None
    """How many numbers the defence trained."""
    edge_operations: int | None = None
    """The operations that it adds to the edge for each input. Negative if it moves work to the cloud."""
    clean_edge_operations: int | None = None
    """The edge's operations for each input with no defence."""
    sent_values: int | None = None
    """How many numbers one query sends."""
    mask_bytes: int | None = None
    """The size of the mask that is sent with them, if one is. It gives away the length of the text."""
    queries: int | None = None
    """How many inputs the network was asked to answer, if the defence learned from nothing but those answers."""

    @property
    def device_operations(self) -> int:
        """All of the device's operations for each input: the edge's and the defence's."""
        return max(0, int((self.clean_edge_operations or 0) + (self.edge_operations or 0)))


class MaskPoint(BaseModel):
    """The network's score when it sees only those pixels that one way of masking ranks highest."""

    visible: float
    """The share of each picture's pixels that are left visible."""
    utility: float
    """The score, by the task's metric."""
    ci95: float
    """Its margin of error."""
