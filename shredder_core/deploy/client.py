"""The device's side of a deployment: it runs the edge half, and sends the cloud only the defended activation."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from numbers import Number
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel, TypeAdapter, ValidationError

from shredder_core.data.input_reader import InputReader, NamedInput
from shredder_core.deploy import messages
from shredder_core.deploy.connection import CloudConnection
from shredder_core.deploy.halves import Network, load_half
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import SecureGenerator

# A batch holds at most so many input values, which bounds the edge's memory when inputs are large.
_MAX_BATCH_VALUES = 2**20


class Answer(BaseModel):
    """The cloud's prediction of the public label for one input.

    Attributes:
        input: Which input this answers: a file's path, a text itself, or the input's position in the list that was
            given. A row of a batch has its index added, as in `digits.npy[7]`.
        label: The index of the predicted class. For several labels or a regression, that of the highest output.
        name: The name of the predicted class, the names of the labels that apply, or a regression's numbers.
        probability: The probability of that answer, from 0 to 1. None for a regression.
        values: For several labels, the probability of each. For a regression, its numbers. Otherwise None.
        mask: For segmentation, the class of each pixel, row by row. `label` is then the largest class found.

    Example:
        (answer,) = client.infer("digit.png")
        print(f"{answer.input}: {answer.name} ({answer.probability:.0%})")
    """

    input: str = ""
    label: int
    name: str
    probability: float | None
    values: list[float] | None = None
    mask: list[list[int]] | None = None


_ANSWER_LIST = TypeAdapter(list[Answer])


class Client:
    """A bundle's edge half, and a connection to the `shredder serve` that runs its cloud half.

    Make one with `shredder_core.connect`. Inputs stay on this machine: the client runs the edge and the defence's
    mechanism on them, and sends only the result. The noise is cryptographic and is drawn afresh for each query,
    whatever has been seeded. A client can be used on both sides of a fork.

    It connects at the first query. Unless the cloud is on loopback, it uses the proxy that HTTP_PROXY, HTTPS_PROXY
    or ALL_PROXY names, and honours NO_PROXY.

    Args:
        bundle: A bundle's folder or zip file, or only its `edge` folder.
        cloud: The server's URL. Without a scheme, http is assumed.
        token: The server's token, if it has one.
        network: For a bundle of your own architecture, that architecture: a module, or `module:function`.
        timeout: How many seconds to wait for the cloud.

    Attributes:
        manifest: What the bundle says about itself, such as its `run`, `classes`, `cut`, `method` and `accuracy`.

    Raises:
        ShredderError: If an argument is not valid, the bundle is missing or damaged, or `network` is not the
            architecture that the bundle was made from.

    Example:
        with shredder_core.connect("bundle", "http://127.0.0.1:8600") as client:
            for answer in client.infer("pictures/"):
                print(answer.input, answer.name)
    """

    def __init__(self, bundle: Path, cloud: str, token: str | None, network: Network, timeout: float) -> None:
        self._cloud = CloudConnection(cloud, token, timeout)
        self._edge = load_half(bundle, "edge", network)
        self.manifest = self._edge.manifest
        self._reader = InputReader(self.manifest.input, self.manifest.read_vocabulary())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        """Close this process's connection to the cloud. A later query opens another."""
        self._cloud.close()

    def infer(self, inputs: Any, progress: Callable[[int], None] = lambda done: None) -> list[Answer]:
        """Classify inputs, sending the cloud only their defended activations, in batches.

        Args:
            inputs: One input or an iterable of them. An input is the path of a file or a folder, a picture file's
                bytes, a PIL image, a text, a list of numbers, or an array or tensor of one input or of a batch.
            progress: Is called after each batch with the number of inputs answered so far.

        Returns:
            An answer for each input, in order. It is a list even for a single input.

        Raises:
            ShredderError: If an input cannot be read or does not suit the network, if the cloud cannot be reached
                or does not answer in time, or if it refuses the query, as it does for a wrong token or bundle.

        Example:
            names = [answer.name for answer in client.infer(["one.png", "two.png"])]
        """
        answers: list[Answer] = []
        for batch in self._batches(inputs):
            names, rows = zip(*batch, strict=True)
            for name, answer in zip(names, self._query(np.stack(rows)), strict=True):
                answers.append(answer.model_copy(update={"input": name}))
            progress(len(answers))
        return answers

    def message(self, item: Any) -> bytes:
        """Return the body that a query would send, without sending it. Each call draws fresh noise.

        Args:
            item: Exactly one input, in any form that `infer` takes.

        Returns:
            A safetensors file that holds the defended activation as `sent`, and at 8-bit precision also `range`.
            A transformer's has `mask` too.

        Raises:
            ShredderError: If `item` is not exactly one input that suits the network.

        Example:
            sent = safetensors.numpy.load(client.message("digit.png"))["sent"]
        """
        return self._encode(self._reader.one(item)[None])

    def _batches(self, inputs: Any) -> Iterator[list[NamedInput]]:
        """Read the inputs lazily, and yield them with their names in batches that the server accepts."""
        items = [inputs] if _is_single_item(inputs) else inputs
        named_rows = (row for index, item in enumerate(items) for row in self._reader(item, index))
        rows_in_memory = max(1, _MAX_BATCH_VALUES // math.prod(self.manifest.input.shape))
        batch_size = min(messages.max_rows(self.manifest), rows_in_memory)
        while batch := list(islice(named_rows, batch_size)):
            yield batch

    @torch.no_grad()
    def _encode(self, rows: np.ndarray) -> bytes:
        """Run the edge and the mechanism on a batch, and return the query's body."""
        activation = self._edge.module(as_tensor(rows))
        sent = self._edge.mechanism(activation, SecureGenerator())
        return messages.encode(sent, self.manifest.precision, masked=self.manifest.masked)

    def _query(self, rows: np.ndarray) -> list[Answer]:
        """Send one batch, and return an answer for each row."""
        response = self._cloud.post_query(self._encode(rows), self.manifest.id)
        try:
            answers = _ANSWER_LIST.validate_json(response.content)
        except ValidationError:
            raise self._cloud.unexpected_response(response) from None
        if len(answers) != len(rows):
            raise self._cloud.unexpected_response(response)
        return answers


def _is_single_item(inputs: Any) -> bool:
    """Tell one input, such as a text, an array or a list of numbers, from a collection of inputs."""
    if isinstance(inputs, str | bytes | np.ndarray | torch.Tensor) or not isinstance(inputs, Iterable):
        return True
    return isinstance(inputs, list | tuple) and bool(inputs) and isinstance(inputs[0], Number)
