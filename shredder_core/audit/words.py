"""Inversion of text: recovering which words a text holds, in no order."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit.attacker_network import AttackerNetwork, validation_start
from shredder_core.audit.reconstruction import Inversion, Measures
from shredder_core.data import text
from shredder_core.data.splits import Split
from shredder_core.ml.batches import LazyRows, Rows, as_tensor, batch_slices
from shredder_core.ml.layers import FittedLayer, Standardise, dense_input_layers
from shredder_core.scenarios.prepared_cut import PreparedCut

MAX_TARGET_WORDS = 2000
"""The attacker is scored on this many of the vocabulary's commonest words."""
_MAX_SCORED_TEXTS = 2000
# How common each word is comes from this many of the attacker's texts.
_PRIOR_TEXTS = 2000
_DISPLAYED_WORDS = 12
_DISPLAYED_BYTES = 400


def share_recovered(scores: Tensor, present: Tensor) -> Tensor:
    """Return, for each text of k words, the share of them among the attacker's k likeliest. NaN where k is zero.

    Both arguments are [n, words]. `present` is 1 where the text holds the word.
    """
    hits = present.gather(1, scores.argsort(dim=1, descending=True, stable=True))
    word_counts = present.sum(1)
    in_top_k = torch.arange(hits.shape[1], device=hits.device) < word_counts[:, None]
    return (hits * in_top_k).sum(1) / word_counts


class _TemplateMatch(FittedLayer):
    """Turns [n, channels, positions] into [n, words]: each word's best cosine similarity with any position.

    A word's template is the mean activation at the positions where it stands in the attacker's texts.
    """

    traces: Tensor
    """[words, channels]: the templates, whitened and of unit length."""
    whitening: Tensor

    def __init__(self, channels: int, words: int, attack_tokens: np.ndarray) -> None:
        super().__init__()
        self._attack_tokens = attack_tokens
        self.register_buffer("traces", torch.zeros(words, channels))
        self.register_buffer("whitening", torch.eye(channels))

    def fit(self, rows: Rows) -> None:
        words = len(self.traces)
        _, channels, positions = rows.shape
        texts, text_length = self._attack_tokens.shape
        # The first row collects unknown words, and the last those that are too rare to be targets.
        sums = torch.zeros(words + 2, channels)
        covariance = torch.zeros(channels, channels)
        token_positions = torch.arange(text_length) * positions // text_length
        # Templates come from half of the training texts, so that the rest show the body how unseen texts match.
        template_texts = max(1, validation_start(texts) // 2)
        for batch in batch_slices(0, template_texts, channels * positions * 8):
            sent = as_tensor(rows[batch]).transpose(1, 2)  # [n, positions, channels]
            covariance += sent.flatten(0, 1).T @ sent.flatten(0, 1)
            tokens = as_tensor(self._attack_tokens[batch]).long().clamp(max=words + 1)
            sums.index_add_(0, tokens.flatten(), sent[:, token_positions].flatten(0, 1))
        eigenvalues, eigenvectors = torch.linalg.eigh(covariance)
        whitening = eigenvectors * (eigenvalues.clamp_min(0) + 1e-3 * eigenvalues.mean() + 1e-12).rsqrt()
        self.whitening.copy_(whitening)
        self.traces.copy_(F.normalize(sums[1 : words + 1] @ whitening, dim=1))

    def forward(self, sent: Tensor) -> Tensor:
        directions = F.normalize(sent.transpose(1, 2) @ self.whitening, dim=2)  # [n, positions, channels]
        return torch.stack([(row @ self.traces.T).amax(0) for row in directions])


class _MatchLogits(nn.Module):
    """Turns each word's similarity into a logit, given how common the word is."""

    def __init__(self, prior_logits: Tensor) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.tensor([1.0, 1.0]))
        self.prior = nn.Parameter(prior_logits / 2)

    def forward(self, similarities: Tensor) -> Tensor:
        linear = self.gains[0] * (similarities - 0.5)
        close_match_bonus = self.gains[1] * 2 * (similarities - 0.5).relu()
        return 8 * (linear + close_match_bonus) + 2 * self.prior


class WordInversion(Inversion):
    """Predicts a text's bag of words, and scores it by the share of the words that are recovered."""

    measures = ("words",)
    main_measure = "words"

    def __init__(self, prepared: PreparedCut) -> None:
        self._vocabulary = prepared.vocabulary
        self._target_words = min(MAX_TARGET_WORDS, len(self._vocabulary) - 1)
        super().__init__(prepared, scored_rows=min(len(prepared.splits.test), _MAX_SCORED_TEXTS))

    def targets(self, split: Split) -> Rows:
        return LazyRows(self._bag_of_words, split.inputs, "cpu")

    def architectures_for(self, sent_shape: tuple[int, ...]) -> list[str]:
        has_positions = len(sent_shape) == 2 and sent_shape[1] > 1
        return ["dense", "matching"] if has_positions else ["dense"]

    def build(self, architecture: str, sent_shape: tuple[int, ...]) -> AttackerNetwork:
        attack = self._prepared.splits.attack
        words = self._target_words
        prior_logits = as_tensor(self.targets(attack)[:_PRIOR_TEXTS]).mean(0).logit(1e-4)
        if architecture == "matching":
            matching = [Standardise(sent_shape), _TemplateMatch(sent_shape[0], words, attack.inputs)]
            return AttackerNetwork(matching, _MatchLogits(prior_logits), 50 * words, learning_rate=2e-2)
        front, features = dense_input_layers(sent_shape)
        output_layer = nn.Linear(128, words)
        output_layer.bias.data.copy_(prior_logits)
        body = nn.Sequential(nn.Dropout(0.1), nn.Linear(features, 128), nn.GELU(), output_layer)
        return AttackerNetwork(front, body, 2 * 128 * (features + words), learning_rate=2e-3)

    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        return 100 * F.binary_cross_entropy_with_logits(reconstructions, targets)

    def validation_score(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        return share_recovered(reconstructions, targets).nan_to_num()

    def score(self, reconstructions: Rows) -> Measures:
        targets = self.targets(self._prepared.splits.test)
        shares = [
            share_recovered(as_tensor(reconstructions[rows]), as_tensor(targets[rows]))
            for rows in batch_slices(0, self.scored_rows, 50 * MAX_TARGET_WORDS)
        ]
        return {"words": float(torch.cat(shares).nanmean().nan_to_num())}

    def display(self, reconstructions: Tensor, rows: np.ndarray) -> np.ndarray:
        tokens = as_tensor(self._prepared.splits.test.inputs[rows])
        return _as_byte_rows(self.likeliest_words(reconstructions, tokens))

    def display_inputs(self, rows: np.ndarray) -> np.ndarray:
        texts = self._prepared.splits.test.inputs[rows]
        return _as_byte_rows([text.excerpt(tokens, self._vocabulary) for tokens in texts])

    def likeliest_words(self, reconstructions: Tensor, tokens: Tensor) -> list[str]:
        """Return a line of each text's likeliest words, with a star before those that it really holds."""
        top_words = reconstructions.topk(min(_DISPLAYED_WORDS, self._target_words)).indices.tolist()
        return [
            " ".join(self._marked_word(word, present) for word in words)
            for words, present in zip(top_words, self._bag_of_words(tokens), strict=True)
        ]

    def _marked_word(self, word: int, present: Tensor) -> str:
        spelling = self._vocabulary[word + 1]
        return f"*{spelling}" if present[word] else spelling

    def _bag_of_words(self, tokens: Tensor) -> Tensor:
        """Return [n, words], with 1 where a text holds the word. Token 0, for unknown words, is left out."""
        present = torch.zeros(len(tokens), self._target_words + 2)
        return present.scatter_(1, tokens.long().clamp(max=self._target_words + 1), 1.0)[:, 1:-1]


def _as_byte_rows(lines: Sequence[str]) -> np.ndarray:
    """Return lines as rows of UTF-8 bytes, padded with spaces, because a run can store only arrays."""
    rows = [list(line.encode()[:_DISPLAYED_BYTES].ljust(_DISPLAYED_BYTES)) for line in lines]
    return np.array(rows, dtype=np.uint8)
