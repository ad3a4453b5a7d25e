"""The device's side: it runs the edge half, and sends only what the defence gives."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from numbers import Number
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import httpx
import numpy as np
import torch
from pydantic import BaseModel, TypeAdapter

from shredder_core.data.intake import InputReader
from shredder_core.deploy import messages
from shredder_core.deploy.halves import Network, load_half
from shredder_core.errors import ShredderError, quoted
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import SecureGenerator
from shredder_core.system.sockets import check_token, is_loopback

_INPUT_VALUES = 1 << 20


class Answer(BaseModel):
    input: str = ""
    label: int
    """The class's index."""
    name: str
    probability: float


_ANSWERS = TypeAdapter(list[Answer])


class Client:
    """Made by `shredder_core.connect`. It may be used on both sides of a fork."""

    def __init__(self, bundle: Path, cloud: str, token: str | None, network: Network, timeout: float) -> None:
        if not 0 < timeout < 1e6:
            raise ShredderError(f"The timeout must be a number of seconds above 0, not {quoted(timeout)}.")
        self._url, self._timeout = _checked_url(cloud), timeout
        self._headers = {"Content-Type": "application/octet-stream"}
        self._headers |= {"Authorization": f"Bearer {check_token(token)}"} if token else {}
        self._edge = load_half(bundle, "edge", network)
        self.manifest = self._edge.manifest
        self._headers[messages.BUNDLE_HEADER] = self.manifest.id
        self._intake = InputReader(self.manifest.input, self.manifest.vocabulary)
        self._connections: dict[int, httpx.Client] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        if connection := self._connections.pop(os.getpid(), None):
            connection.close()

    def infer(self, inputs: Any, progress: Callable[[int], None] = lambda done: None) -> list[Answer]:
        """The cloud's answer to each input: files, folders, PIL images, arrays or texts. One, or a list."""
        answers: list[Answer] = []
        for names, rows in self._batches(inputs):
            found = self._ask(self._message(rows), len(names))
            answers += [answer.model_copy(update={"input": name}) for name, answer in zip(names, found, strict=True)]
            progress(len(answers))
        return answers

    def message(self, item: Any) -> bytes:
        """The bytes that a query of one input would send. Each call draws new noise."""
        return self._message(self._intake.one(item)[None])

    def _batches(self, inputs: Any) -> Iterator[tuple[list[str], np.ndarray]]:
        single = isinstance(inputs, str | bytes | np.ndarray | torch.Tensor) or not isinstance(inputs, Iterable)
        single = single or (isinstance(inputs, list | tuple) and bool(inputs) and isinstance(inputs[0], Number))
        rows = (row for index, item in enumerate([inputs] if single else inputs) for row in self._intake(item, index))
        size = min(messages.most_rows(self.manifest), max(1, _INPUT_VALUES // int(np.prod(self.manifest.input.shape))))
        while batch := list(islice(rows, size)):
            yield [name for name, _ in batch], np.stack([row for _, row in batch])

    @torch.no_grad()
    def _message(self, rows: np.ndarray) -> bytes:
        sent = self._edge.mechanism(self._edge.module(as_tensor(rows)), SecureGenerator())
        return messages.encode(sent, self.manifest.precision)

    def _ask(self, body: bytes, count: int) -> list[Answer]:
        # A forked child must not write into its parent's socket.
        if os.getpid() not in self._connections:
            proxied = not is_loopback(self._url.host)
            self._connections[os.getpid()] = httpx.Client(base_url=self._url, timeout=self._timeout, trust_env=proxied)
        place = self._url.copy_with(userinfo=b"")
        try:
            response = self._connections[os.getpid()].post(messages.INFER, content=body, headers=self._headers)
        except httpx.TimeoutException as error:
            raise ShredderError(
                f"The cloud at {place} did not answer within {self._timeout:g} seconds. Check it, or raise --timeout."
            ) from error
        except httpx.HTTPError as error:
            raise ShredderError(
                f"Cannot reach the cloud at {place}: {error}. Check the address, and that `shredder serve` runs there."
            ) from error
        try:
            if response.is_success and len(answers := _ANSWERS.validate_json(response.content)) == count:
                return answers
            if response.is_client_error and response.status_code not in (404, 405):
                raise ShredderError(
                    f"The cloud refused the query ({response.status_code}). {response.json()['detail']}"
                )
        except (ValueError, KeyError, TypeError):
            pass
        raise ShredderError(
            f"{place} answered {response.status_code} {response.reason_phrase}, and not as `shredder serve` does. "
            "Check the address."
        )


def _checked_url(cloud: str) -> httpx.URL:
    try:
        url = httpx.URL(cloud if "://" in cloud else f"http://{cloud}")
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65536:
            return url
    except httpx.InvalidURL:
        pass
    raise ShredderError(f"The cloud must be a URL such as http://127.0.0.1:8600, not {quoted(cloud)}.")
