"""`shredder serve` and `shredder infer`. Neither touches the store."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from shredder_core.api.client import TIMEOUT, connect
from shredder_core.cli.options import Json
from shredder_core.cli.output import print_json, print_table
from shredder_core.errors import ShredderError, quoted
from shredder_core.system import sockets
from shredder_core.views.wording import percent

_DEFAULT_PORT = 8600
_MAX_CONNECTIONS = 256
# Once the server is told to stop, queries that have begun get this long to finish.
_SHUTDOWN_SECONDS = 3
# The table shows only the end of a long path or text.
_MAX_INPUT_CHARACTERS = 70

Bundle = Annotated[
    Path,
    typer.Argument(
        metavar="BUNDLE",
        help="A folder or .zip from `shredder export --bundle`, or only the part that this command needs.",
    ),
]
Token = Annotated[str | None, typer.Option(envvar="SHREDDER_TOKEN", help="The secret that queries must carry.")]
Network = Annotated[
    str | None,
    typer.Option(
        metavar="module:function", help="The function that builds the network, if its architecture is your own."
    ),
]


def serve(
    bundle: Bundle,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to listen on. 0 takes any free one.")
    ] = _DEFAULT_PORT,
    address: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
    ] = sockets.LOOPBACK,
    token: Token = None,
    network: Network = None,
) -> None:
    """Run a bundle's cloud half as an HTTP server."""
    token = sockets.check_token(token) if token else None
    if not (token or sockets.is_loopback(address)):
        raise ShredderError(f"Serving on {quoted(address)} needs a token. Give one with --token or SHREDDER_TOKEN.")
    import uvicorn

    from shredder_core.deploy.halves import load_half
    from shredder_core.deploy.server import make_app

    cloud = load_half(bundle, "cloud", network)
    with sockets.listen(address, port) as listener:
        url = sockets.url(address, listener.getsockname()[1])
        print(f"Serving bundle {cloud.manifest.id} ({cloud.manifest.method}) on {url}", file=sys.stderr, flush=True)
        config = uvicorn.Config(
            make_app(cloud, token),
            log_level="warning",
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            ws="none",
        )
        uvicorn.Server(config).run([listener])


def infer(
    bundle: Bundle,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Pictures, texts, rows of numbers, .npy files or folders.")
    ],
    cloud: Annotated[str, typer.Option(metavar="URL", help="Where `shredder serve` listens.")],
    token: Token = None,
    network: Network = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for the cloud.")] = TIMEOUT,
    as_json: Json = False,
) -> None:
    """Run a bundle's edge half here, and send only the defended activation to the cloud."""
    # This command's parser lets unknown options through as inputs, so a mistyped one has to be caught here.
    if option := next((word for word in inputs if word.startswith("--")), None):
        raise ShredderError(f"There is no option {quoted(option)}. See: shredder infer --help")
    with (
        connect(bundle, cloud, token=token, network=network, timeout=timeout) as client,
        Console(stderr=True).status("Asking the cloud") as status,
    ):
        answers = client.infer(inputs, lambda done: status.update(f"{done:,} answered"))
    if as_json:
        print_json(answers)
        return
    rows = [
        [answer.input[-_MAX_INPUT_CHARACTERS:], str(answer.label), answer.name, percent(answer.probability)]
        for answer in answers
    ]
    print_table(["Input", "Label", "Name", "Probability"], rows)
