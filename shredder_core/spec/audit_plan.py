"""How much training the audit's attackers get at each effort. The time estimates use this too, so it has no torch.

An audit has two passes. The first trains small networks on stored traffic, and gives figures within seconds. The
second trains one residual network for each target, on traffic that the attacker makes itself.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from shredder_core.spec.effort import Effort
from shredder_core.spec.scenario import Cut, Scenario

FIRST_PASS_WORK: dict[Effort, float] = {"quick": 0.4, "standard": 1, "thorough": 1}
"""What the first pass's steps are multiplied by."""
FEW_PICTURES = 1000
"""A decoder whose attacker has fewer pictures than this trains on public photographs too."""
TRAINING_COST_FACTOR = 3
"""A forward and a backward pass cost about this many forward passes."""
MAX_CLASSIFIER_POSITIONS = 256
"""A residual classifier's first layer brings a larger grid down to this many positions."""
MASK_COMPARISON_OPERATIONS = 1.5e12
"""What comparing a defence's mask with its rivals may cost at the standard effort."""

# A scenario within both limits is of the size of LeNet on MNIST, where the first pass gets nearly all there is.
_SMALL_NETWORK_OPERATIONS = 2e6
_SMALL_INPUT_VALUES = 1024
# A residual network's forward pass costs about this much for each position, times the square of its width.
_CLASSIFIER_OPERATIONS = 120
_DECODER_OPERATIONS = 180
_MIN_POSITIONS = 16
# Drawing noise for a value and whitening it, and augmenting and comparing a value of the input, take about as long as
# this many of a convolution's operations.
_OPERATIONS_PER_SENT_VALUE = 4000
_OPERATIONS_PER_INPUT_VALUE = 2000
_MAX_REUSE = 4
# A batch holds about this many values of the input.
_CLASSIFIER_BATCH_VALUES = 4e6
_DECODER_BATCH_VALUES = 1e5
_MIN_STEPS = 200
_LARGE_INPUT_VALUES = 3 * 96 * 96
_MADE_UP_TEXT_OPERATIONS = 6e11
_MAX_MADE_UP_POSITIONS = 16_000
_SEARCH_PASSES: dict[Effort, int] = {"quick": 60, "standard": 60, "thorough": 600}


class _Allowance(NamedTuple):
    """What one residual network may spend."""

    operations: float
    epochs: int
    steps: int
    classifier_width: int
    decoder_width: int
    large_input_factor: float = 1
    """What `operations` is multiplied by for a large input, such as a photograph, of which it buys few examples."""


_ALLOWANCES: dict[Effort, _Allowance] = {
    "standard": _Allowance(operations=6e12, epochs=60, steps=2000, classifier_width=48, decoder_width=64),
    "thorough": _Allowance(
        operations=2.5e13, epochs=200, steps=6000, classifier_width=80, decoder_width=80, large_input_factor=2
    ),
}


@dataclass(frozen=True)
class ResidualPlan:
    """The size and the training of one residual attacker. It is the same with the defence and without it."""

    width: int
    batch_size: int
    steps: int
    """The most that it may take. It stops sooner if its validation score flattens."""
    reuse: int
    """How many times each output of the edge is sent, each time with fresh noise. A costly edge is run less often."""
    operations: float
    """Roughly what all of the steps cost."""


def is_small(scenario: Scenario) -> bool:
    """Say whether both the network and its input are tiny."""
    operations = scenario.cuts[0].edge_operations + scenario.cuts[0].cloud_operations
    return operations < _SMALL_NETWORK_OPERATIONS and math.prod(scenario.input_shape) <= _SMALL_INPUT_VALUES


def why_no_second_pass(scenario: Scenario, effort: Effort) -> str | None:
    """Say why an audit stops after its first pass, or return None if it goes on."""
    if effort == "quick":
        return "A quick audit trains only small attackers. Attack the run harder to train these too."
    if effort == "standard" and is_small(scenario):
        return "On a network and inputs as small as these, only a thorough audit trains them."
    return None


def plan_classifier(scenario: Scenario, cut: Cut, effort: Effort) -> ResidualPlan:
    """Plan the residual network that predicts a private label, or a text's words."""
    width = _ALLOWANCES[effort].classifier_width
    positions = _clamp(math.prod(cut.shape[1:]), _MIN_POSITIONS, MAX_CLASSIFIER_POSITIONS)
    operations = _CLASSIFIER_OPERATIONS * width**2 * positions + 2 * width * cut.size
    batch_size = _clamp(_CLASSIFIER_BATCH_VALUES / math.prod(scenario.input_shape), 16, 64)
    return _plan(scenario, cut, effort, width, batch_size, operations)


def plan_decoder(scenario: Scenario, cut: Cut, effort: Effort) -> ResidualPlan:
    """Plan the residual network that reconstructs the input."""
    if scenario.kind != "picture":
        return plan_classifier(scenario, cut, effort)
    width = _ALLOWANCES[effort].decoder_width
    pixels = math.prod(scenario.input_shape[1:])
    # It works on a grid of a quarter of the picture's sides at most. On a far coarser one, it is made wider.
    positions = _clamp(math.prod(cut.shape[1:]), max(_MIN_POSITIONS, pixels // 64), max(_MIN_POSITIONS, pixels // 16))
    batch_size = _clamp(_DECODER_BATCH_VALUES / math.prod(scenario.input_shape), 4, 32)
    return _plan(scenario, cut, effort, width, batch_size, _DECODER_OPERATIONS * width**2 * positions)


class TokenPlan(NamedTuple):
    """What the attacks that read a text back may do."""

    made_up_texts: int
    """How many texts the probe's attacker makes up and sends through the edge."""
    passes: int
    """How often the search may send one text through the edge."""


def plan_token_attacks(cut: Cut, effort: Effort, mean_length: int) -> TokenPlan:
    """Plan the attacks on a transformer's texts, which have `mean_length` tokens on average."""
    affordable_texts = _MADE_UP_TEXT_OPERATIONS * FIRST_PASS_WORK[effort] / (cut.edge_operations + 1)
    most_texts = int(_MAX_MADE_UP_POSITIONS * FIRST_PASS_WORK[effort]) // mean_length + 1
    return TokenPlan(_clamp(affordable_texts, 1, most_texts), _SEARCH_PASSES[effort])


def _plan(scenario: Scenario, cut: Cut, effort: Effort, width: int, batch_size: int, forward: float) -> ResidualPlan:
    """Take as many steps as the effort allows, for a network whose forward pass costs `forward` operations."""
    allowance = _ALLOWANCES[effort]
    training = TRAINING_COST_FACTOR * forward
    reuse = _clamp(math.ceil(_MAX_REUSE * cut.edge_operations / training), 1, _MAX_REUSE)
    making_input = cut.edge_operations + _OPERATIONS_PER_INPUT_VALUE * math.prod(scenario.input_shape)
    per_example = training + making_input / reuse + _OPERATIONS_PER_SENT_VALUE * cut.size
    operations = allowance.operations
    if math.prod(scenario.input_shape) >= _LARGE_INPUT_VALUES:
        operations *= allowance.large_input_factor
    examples = min(operations / per_example, allowance.epochs * scenario.sizes["attack"])
    steps = _clamp(examples / batch_size, _MIN_STEPS, allowance.steps)
    return ResidualPlan(width, batch_size, steps, reuse, operations=steps * batch_size * per_example)


def _clamp(value: float, low: int, high: int) -> int:
    return int(max(low, min(high, value)))
