"""Inversion of text: recovering which words a text holds, in no order."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit import residual
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.inversion import Recovery, TrainedInversion
from shredder_core.audit.training import validation_start
from shredder_core.data.splits import Split
from shredder_core.ml.batches import LazyRows, Rows, as_tensor, batch_slices
from shredder_core.ml.layers import FittedLayer, Standardise, dense_input_layers
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import sample_rows
from shredder_core.spec.query_trace import Display, as_byte_rows
from shredder_core.system.arrays import Arrays

MAX_TARGET_WORDS = 2000
"""The attacker is scored on this many words: the commonest in its own texts."""
_MAX_SCORED_TEXTS = 2000
# How common each word is comes from this many of the attacker's texts.
_PRIOR_TEXTS = 2000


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

    def __init__(self, channels: int, words: int, attack_ranks: Rows) -> None:
        super().__init__()
        self._attack_ranks = attack_ranks
        self.register_buffer("traces", torch.zeros(words, channels))
        self.register_buffer("whitening", torch.eye(channels))

    def fit(self, rows: Rows) -> None:
        words = len(self.traces)
        _, channels, positions = rows.shape
        texts, text_length = self._attack_ranks.shape
        # The last row collects the words that are no targets.
        sums = torch.zeros(words + 1, channels)
        covariance = torch.zeros(channels, channels)
        token_positions = torch.arange(text_length) * positions // text_length
        # Templates come from half of the training texts, so that the rest show the body how unseen texts match.
        template_texts = max(1, validation_start(texts) // 2)
        for batch in batch_slices(0, template_texts, channels * positions * 8):
            sent = as_tensor(rows[batch]).transpose(1, 2)  # [n, positions, channels]
            covariance += sent.flatten(0, 1).T @ sent.flatten(0, 1)
            ranks = as_tensor(self._attack_ranks[batch])
            sums.index_add_(0, ranks.flatten(), sent[:, token_positions].flatten(0, 1))
        eigenvalues, eigenvectors = torch.linalg.eigh(covariance)
        whitening = eigenvectors * (eigenvalues.clamp_min(0) + 1e-3 * eigenvalues.mean() + 1e-12).rsqrt()
        self.whitening.copy_(whitening)
        self.traces.copy_(F.normalize(sums[:words] @ whitening, dim=1))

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


class WordInversion(TrainedInversion):
    """Predicts a text's bag of words, and scores it by the share of the words that are recovered.

    The decoders that release 1 stored predict the vocabulary's first words, whether or not those are the commonest.
    `in_vocabulary_order` is for loading them.
    """

    main_measure = "words"
    display_version = (2,)

    def __init__(self, prepared: PreparedCut, *, in_vocabulary_order: bool = False) -> None:
        self._vocabulary = prepared.vocabulary
        self._target_words = min(MAX_TARGET_WORDS, len(self._vocabulary) - 1)
        # Token 0 stands for unknown words, and is never a target.
        tokens = torch.arange(1, len(self._vocabulary))
        if not in_vocabulary_order:
            texts = prepared.splits.attack.inputs[:_PRIOR_TEXTS]
            counts = np.bincount(texts.ravel(), minlength=len(self._vocabulary))
            tokens = tokens[np.argsort(-counts[1 : len(self._vocabulary)], kind="stable")]
        self._target_tokens = tokens[: self._target_words]
        # Each token's place among the targets. All other tokens share the place after the last.
        self._ranks = torch.full((len(self._vocabulary),), self._target_words)
        self._ranks[self._target_tokens] = torch.arange(self._target_words)
        super().__init__(prepared, scored_rows=min(len(prepared.splits.test), _MAX_SCORED_TEXTS))

    def target_of(self, inputs: Tensor) -> Tensor:
        """Return [n, words], with 1 where a text holds the word."""
        present = torch.zeros(len(inputs), self._target_words + 1, device=inputs.device)
        return present.scatter_(1, self._ranks_of(inputs), 1.0)[:, :-1]

    def comparable_inputs(self, split: Split) -> Rows:
        return self.targets(split)

    def architectures_for(self, sent_shape: tuple[int, ...]) -> list[str]:
        has_positions = len(sent_shape) == 2 and sent_shape[1] > 1
        return ["dense", "matching"] if has_positions else ["dense"]

    def build(self, architecture: str, sent_shape: tuple[int, ...]) -> AttackerNetwork:
        attack = self._prepared.splits.attack
        words = self._target_words
        prior_logits = self._prior_logits()
        if architecture == "matching":
            attack_ranks = LazyRows(self._ranks_of, attack.inputs, "cpu")
            matching = [Standardise(sent_shape), _TemplateMatch(sent_shape[0], words, attack_ranks)]
            return AttackerNetwork(matching, _MatchLogits(prior_logits), 50 * words, learning_rate=2e-2)
        front, features = dense_input_layers(sent_shape)
        output_layer = nn.Linear(128, words)
        output_layer.bias.data.copy_(prior_logits)
        body = nn.Sequential(nn.Dropout(0.1), nn.Linear(features, 128), nn.GELU(), output_layer)
        return AttackerNetwork(front, body, 2 * 128 * (features + words), learning_rate=2e-3)

    def build_residual(self, sent_shape: tuple[int, ...], width: int) -> AttackerNetwork:
        return residual.classifier(sent_shape, self._target_words, width, bias=self._prior_logits())

    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        return 100 * F.binary_cross_entropy_with_logits(reconstructions, targets)

    def validation_score(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        return share_recovered(reconstructions, targets).nan_to_num()

    def score_rows(self, reconstructions: Rows) -> Arrays:
        targets = self.targets(self._prepared.splits.test)
        shares = [
            share_recovered(as_tensor(reconstructions[rows]), as_tensor(targets[rows]))
            for rows in batch_slices(0, self.scored_rows, 50 * MAX_TARGET_WORDS)
        ]
        # A text that holds none of the words is left out. If all are such, nothing has been recovered.
        scores = torch.cat(shares).double().numpy()
        return {"words": np.zeros(1) if np.isnan(scores).all() else scores[~np.isnan(scores)]}

    def recoveries(self, reconstructions: Tensor, inputs: Tensor) -> list[Recovery]:
        return [Recovery(Display(text=line)) for line in self.likeliest_words(reconstructions, inputs)]

    def display(self, reconstructions: Tensor, rows: np.ndarray) -> np.ndarray:
        tokens = as_tensor(self._prepared.splits.test.inputs[rows])
        return as_byte_rows(self.likeliest_words(reconstructions, tokens))

    def display_inputs(self, rows: np.ndarray) -> np.ndarray:
        # Tokens have lost the commonest words and the punctuation. The manifest has the samples as they were written.
        sample_at = dict(zip(sample_rows(self._prepared.splits.test), self._prepared.scenario.samples, strict=True))
        return as_byte_rows([sample_at[row].text or "" for row in rows])

    def likeliest_words(self, reconstructions: Tensor, tokens: Tensor) -> list[str]:
        """Return a line of the guesses that `share_recovered` scores for each text, with a star before right ones."""
        ranked_words = reconstructions.argsort(dim=1, descending=True, stable=True)
        return [
            " ".join(self._marked_word(word, present) for word in words[: int(present.sum())].tolist())
            for words, present in zip(ranked_words, self.target_of(tokens), strict=True)
        ]

    def _marked_word(self, word: int, present: Tensor) -> str:
        spelling = self._vocabulary[int(self._target_tokens[word])]
        return f"*{spelling}" if present[word] else spelling

    def _ranks_of(self, tokens: Tensor) -> Tensor:
        return self._ranks.to(tokens.device)[tokens.long()]

    def _prior_logits(self) -> Tensor:
        return as_tensor(self.targets(self._prepared.splits.attack)[:_PRIOR_TEXTS]).mean(0).logit(1e-4)
