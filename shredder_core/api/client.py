"""Querying a deployed run's cloud from its edge."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

    from shredder_core.deploy.client import Client

TIMEOUT = 30.0
"""The seconds for which a client waits for the cloud's answer."""


def connect(
    bundle: str | os.PathLike[str],
    cloud: str,
    *,
    token: str | None = None,
    network: nn.Module | str | None = None,
    timeout: float = TIMEOUT,
) -> Client:
    """Load a bundle's edge, to query the `shredder serve` at the URL `cloud`.

    Args:
        bundle: The bundle's folder or .zip file.
        cloud: The server's URL.
        token: The server's token, if it asks for one. By default, the environment's SHREDDER_TOKEN.
        network: For a bundle of your own network, that network or the `module:function` that builds it.
        timeout: The seconds to wait for each answer.

    Returns:
        A client, whose `infer` runs the edge here and sends only its defended output. Use it in a `with` block.

    Raises:
        ShredderError: If the bundle is missing or damaged, or needs a network or a plug-in that it was not given.

    Example:
        with shredder_core.connect("bundle", "http://127.0.0.1:8600") as client:
            print(client.infer("digit.png")[0].name)
    """
    from shredder_core.deploy.client import Client

    return Client(Path(bundle), cloud, token or os.environ.get("SHREDDER_TOKEN"), network, timeout)
