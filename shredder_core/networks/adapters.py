"""Models of the transformers library as networks that take one tensor and return scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.ml.padding import token_mask
from shredder_core.spec.scenario import PADDING

# Texts are run in groups of about this many, each of similar lengths, so that little work goes on padding.
_TEXTS_PER_GROUP = 16

HiddenState = Callable[[Tensor], Tensor]
"""Runs the model on inputs as far as a cut, and returns the hidden state there."""
Resume = Callable[[Tensor, Tensor], Tensor]
"""Runs the model from a cut, given dummy inputs and the hidden state."""


class Adapter(nn.Module, ABC):
    """A model and, if it is a bare encoder, a head. It also knows the form in which a hidden state crosses a cut."""

    masked = False

    def __init__(self, model: nn.Module, head: nn.Module | None = None) -> None:
        super().__init__()
        self.model = model
        self.head = head

    @abstractmethod
    def scores(self, inputs: Tensor) -> Tensor:
        """Call the model once, and return [n, outputs]."""

    @abstractmethod
    def send(self, inputs: Tensor, hidden_state: HiddenState) -> Tensor:
        """Return the activation that the edge gives."""

    @abstractmethod
    def receive(self, sent: Tensor, resume: Resume) -> Tensor:
        """Return the cloud's scores."""

    def costliest(self, example: Tensor) -> Tensor:
        """Return the input on which operations are counted."""
        return example[:1]

    def forward(self, inputs: Tensor) -> Tensor:
        return self.scores(inputs)


class PictureAdapter(Adapter):
    """Takes normalised pictures of `input_shape`. A head reads the mean of the last hidden state over positions."""

    def __init__(self, model: nn.Module, input_shape: tuple[int, ...], head: nn.Module | None = None) -> None:
        super().__init__(model, head)
        self.input_shape = input_shape

    def scores(self, inputs: Tensor) -> Tensor:
        output = self.model(pixel_values=inputs)
        if self.head is None:
            return _logits(output)
        hidden = output.last_hidden_state  # [n, channels, height, width] or [n, patches, width]
        return self.head(hidden.mean((2, 3)) if hidden.ndim == 4 else hidden.mean(1))

    def send(self, inputs: Tensor, hidden_state: HiddenState) -> Tensor:
        return hidden_state(inputs)

    def receive(self, sent: Tensor, resume: Resume) -> Tensor:
        return resume(sent.new_zeros(len(sent), *self.input_shape), sent)


class TextAdapter(Adapter):
    """Takes tokens with PADDING after each text. A head reads their mean hidden state, or the last one's alone."""

    masked = True

    def __init__(self, model: nn.Module, head: nn.Module | None = None, *, reads_last_token: bool = False) -> None:
        super().__init__(model, head)
        self.reads_last_token = reads_last_token
        # Some classifiers find a text's end by looking for their own padding token.
        self.padding_token = getattr(getattr(model, "config", None), "pad_token_id", None) or 0

    def scores(self, inputs: Tensor) -> Tensor:
        mask = inputs != PADDING
        output = self.model(input_ids=inputs.long().where(mask, self.padding_token), attention_mask=mask.long())
        if self.reads_last_token:
            per_token = _logits(output) if self.head is None else output.last_hidden_state
            last = per_token[torch.arange(len(per_token)), _lengths(mask) - 1]
            return last if self.head is None else self.head(last)
        if self.head is None:
            return _logits(output)
        hidden = output.last_hidden_state  # [n, tokens, width]
        return self.head((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))

    def forward(self, inputs: Tensor) -> Tensor:
        return _by_length(inputs != PADDING, lambda rows, length: self.scores(inputs[rows, :length]))

    def send(self, inputs: Tensor, hidden_state: HiddenState) -> Tensor:
        mask = inputs != PADDING
        if torch.compiler.is_exporting():  # A graph's shapes cannot depend on the texts' lengths.
            return (hidden_state(inputs) * mask[..., None]).transpose(1, 2)

        def send_group(rows: Tensor, length: int) -> Tensor:
            hidden = hidden_state(inputs[rows, :length]) * mask[rows, :length, None]
            return F.pad(hidden.transpose(1, 2), (0, inputs.shape[1] - length))

        return _by_length(mask, send_group)

    def receive(self, sent: Tensor, resume: Resume) -> Tensor:
        mask = token_mask(sent)[:, 0]
        mask[:, 0] = True  # A defence may have zeroed every token, and attention needs one.
        dummy_inputs = torch.where(mask, 0 if self.padding_token else 1, PADDING)
        return _by_length(
            mask, lambda rows, length: resume(dummy_inputs[rows, :length], sent[rows, :, :length].mT.contiguous())
        )

    def costliest(self, example: Tensor) -> Tensor:
        return example[:1].where(example[:1] != PADDING, example[0, 0])


def _logits(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        return output["logits"]
    return output if isinstance(output, Tensor) else output[0]


def _lengths(mask: Tensor) -> Tensor:
    """Return the position after each row's last token."""
    return (mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)).amax(1)


def _by_length(mask: Tensor, run: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Call `run` with the rows of each group and the length of its longest text, and put the results back in order."""
    lengths, order = _lengths(mask).sort(stable=True)
    groups = max(1, len(order) // _TEXTS_PER_GROUP)
    results = [
        run(rows, int(group_lengths[-1]))
        for rows, group_lengths in zip(order.tensor_split(groups), lengths.tensor_split(groups), strict=True)
    ]
    return torch.cat(results)[order.argsort()]
