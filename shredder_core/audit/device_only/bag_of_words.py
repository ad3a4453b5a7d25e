"""Linear models on which words a text holds. They only look words up and add, which the cuts count as no operations."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.audit.device_only.candidate import Candidate, DeviceProblem

# Fitting takes about as long as this many operations for each token and class.
_FITTING_OPERATIONS = 400
_MIN_ROWS = 2000
_MAX_ITERATIONS = 100
# The weights are a dense matrix of tokens by classes, which a language model's vocabulary would make enormous.
_MAX_CLASSES = 5000


class _BagOfWords(nn.Module):
    """A linear layer on the TF-IDF of a text's distinct tokens. One that training never saw counts for nothing."""

    tokens: Tensor
    idf: Tensor
    weights: Tensor
    """[tokens, classes]"""
    bias: Tensor

    def __init__(self, tokens: np.ndarray, idf: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("tokens", torch.tensor(tokens, dtype=torch.long))
        for name, values in (("idf", idf), ("weights", weights), ("bias", bias)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).contiguous())

    def forward(self, texts: Tensor) -> Tensor:
        ordered = texts.flatten(1).long().sort(1).values
        is_first = ordered.diff(dim=1, prepend=ordered[:, :1] - 1) != 0
        indices = torch.searchsorted(self.tokens, ordered).clamp_max(len(self.tokens) - 1)
        tfidf = nn.functional.normalize(self.idf[indices] * (is_first & (self.tokens[indices] == ordered)), dim=1)
        return nn.functional.embedding_bag(indices, self.weights, per_sample_weights=tfidf, mode="sum") + self.bias


def bags_of_words(problem: DeviceProblem) -> Iterator[Candidate]:
    """Yield a support vector machine and naive Bayes, if tokens are to be classified. Either may be the better."""
    if problem.example.is_floating_point() or problem.labels.ndim > 1 or len(problem.classes) > _MAX_CLASSES:
        return
    from scipy import sparse
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.naive_bayes import ComplementNB
    from sklearn.svm import LinearSVC

    inputs = problem.workload.splits.train.inputs
    class_count = len(problem.classes)
    rows = max(_MIN_ROWS, int(problem.plan.operations / (_FITTING_OPERATIONS * inputs[0].size * class_count)))
    texts = inputs[:rows].reshape(-1, inputs[0].size)
    labels = problem.labels[:rows]
    seen = np.unique(labels)
    if len(seen) < 2:
        return
    tokens, columns = np.unique(texts.ravel(), return_inverse=True)
    present = sparse.csr_matrix((np.ones(texts.size), (np.arange(texts.size) // texts.shape[1], columns))).sign()
    tfidf = TfidfTransformer().fit(present)
    features = tfidf.transform(present)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        machine = LinearSVC(C=0.5, dual=True, max_iter=_MAX_ITERATIONS, random_state=0).fit(features, labels)
    bayes = ComplementNB(alpha=0.3).fit(features, labels)
    # For two classes, the machine scores only the second.
    scored = seen[-len(machine.coef_) :]
    for name, classes, coefficients, intercepts in (
        ("a linear classifier", scored, machine.coef_, machine.intercept_),
        ("naive Bayes", seen, bayes.feature_log_prob_, 0),
    ):
        weights = np.zeros((len(tokens), class_count))
        weights[:, classes] = coefficients.T
        bias = np.where(np.isin(np.arange(class_count), seen), 0, -np.inf)
        bias[classes] = intercepts
        model = _BagOfWords(tokens, tfidf.idf_, weights, bias).to(problem.device)
        yield Candidate(f"{name} on the words that a text holds", model, 0)
