"""The HTTP server that runs a bundle's cloud half."""

import asyncio
import secrets
from http import HTTPStatus
from typing import Any

import torch
from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from shredder_core.deploy import messages
from shredder_core.deploy.halves import Half
from shredder_core.deploy.manifest import Manifest
from shredder_core.deploy.messages import ABOUT, BUNDLE_HEADER, INFER, RefusedQuery
from shredder_core.errors import quoted
from shredder_core.ml.task import scoring_for

_BODY_TIMEOUT_SECONDS = 120


def make_app(cloud: Half, token: str | None = None) -> FastAPI:
    """Return the application that serves a cloud half. If there is a `token`, every request must carry it."""
    manifest = cloud.manifest
    max_body_bytes = messages.max_body_bytes(manifest)
    one_batch_at_a_time = asyncio.Lock()  # A single batch uses all the cores already.

    async def authorise(request: Request) -> None:
        offered = request.headers.get("Authorization", "").encode("latin-1")
        if token and not secrets.compare_digest(offered, f"Bearer {token}".encode()):
            reason = "The token is missing or wrong. Give the server's with --token or SHREDDER_TOKEN."
            raise RefusedQuery(HTTPStatus.UNAUTHORIZED, reason)

    # The interactive docs are off, because they would load scripts from the internet.
    app = FastAPI(openapi_url=None, dependencies=[Depends(authorise)])

    @app.exception_handler(RefusedQuery)
    async def refuse(request: Request, refusal: RefusedQuery) -> JSONResponse:
        headers = {"WWW-Authenticate": "Bearer"} if refusal.status == HTTPStatus.UNAUTHORIZED else None
        return JSONResponse({"detail": str(refusal)}, refusal.status.value, headers)

    @app.get(ABOUT)
    async def about() -> dict[str, Any]:
        description = manifest.model_dump(
            include={"format", "id", "classes", "task", "precision", "sent_shape", "masked"}
        )
        return description | {"most_rows": messages.max_rows(manifest), "most_bytes": max_body_bytes}

    @app.post(INFER)
    async def infer(request: Request) -> JSONResponse:
        _check_bundle_id(request, manifest)
        try:
            body = await _read_body(request, max_body_bytes)
            async with one_batch_at_a_time:
                return JSONResponse(await asyncio.to_thread(_predict, cloud, body))
        except asyncio.CancelledError:  # uvicorn cancels the queries that outlast its time for stopping.
            raise RefusedQuery(HTTPStatus.SERVICE_UNAVAILABLE, "The server is stopping.") from None

    return app


def _check_bundle_id(request: Request, manifest: Manifest) -> None:
    """Refuse a query from another bundle's edge, to which this cloud would give wrong answers."""
    edge_id = request.headers.get(BUNDLE_HEADER)
    if edge_id is None:
        reason = f"The header {BUNDLE_HEADER} is missing. It must hold the bundle's id."
        raise RefusedQuery(HTTPStatus.BAD_REQUEST, reason)
    if edge_id != manifest.id:
        raise RefusedQuery(
            HTTPStatus.CONFLICT,
            f"Mismatched bundle: the edge has {quoted(edge_id)}, and this cloud serves '{manifest.id}' "
            f"(run {manifest.run}). Use both parts of one export.",
        )


async def _read_body(request: Request, limit: int) -> bytes:
    """Read a request's body, holding no more than `limit` bytes whatever the request claims of its length."""
    reason = f"The body is too large: the limit is {limit:,} bytes."
    too_large = RefusedQuery(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                if len(body) + len(chunk) > limit:
                    raise too_large
                body += chunk
    except (TimeoutError, ClientDisconnect) as error:
        raise RefusedQuery(HTTPStatus.REQUEST_TIMEOUT, "The body did not arrive whole.") from error
    return bytes(body)


@torch.no_grad()
def _predict(cloud: Half, body: bytes) -> list[dict[str, Any]]:
    """Return the answer to each activation in a query."""
    logits = cloud.module(messages.decode(body, cloud.manifest))
    if not logits.isfinite().all():
        reason = "The tensor's values are so large that the answer overflows."
        raise RefusedQuery(HTTPStatus.UNPROCESSABLE_ENTITY, reason)
    manifest = cloud.manifest
    scoring = scoring_for(manifest.task, manifest.classes, manifest.outputs)
    answers = [
        {"label": label, "name": prediction.name, "probability": prediction.probability}
        for label, prediction in zip(scoring.labels(logits).tolist(), scoring.predictions(logits), strict=True)
    ]
    if scoring.takes_maps:
        return [answer | {"mask": mask} for answer, mask in zip(answers, scoring.answers(logits).tolist(), strict=True)]
    if (values := scoring.values(logits)) is not None:
        return [answer | {"values": row} for answer, row in zip(answers, values.tolist(), strict=True)]
    return answers
