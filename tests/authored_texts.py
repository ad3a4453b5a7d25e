"""Small made-up texts whose authors are easy to tell apart, for the tests of language models."""

import numpy as np

SENTENCES = {"ann": 150, "bob": 100, "cy": 60, "dee": 40}


def authored_rows(sentences=SENTENCES):
    """Yield rows of author and text. Half of a sentence's words are its author's own, and the rest are shared."""
    random = np.random.default_rng(0)
    shared = [f"word{letter}{other}" for letter in "abcdefgh" for other in "abcde"]
    for author, count in sentences.items():
        own = [f"{author}{letter}" for letter in "abcdefgh"] * 5
        for _ in range(count // 2):
            yield [author, " ".join(f"{' '.join(random.choice(shared + own, 7)).capitalize()}." for _ in range(2))]
