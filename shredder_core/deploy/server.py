"""The cloud half behind HTTP."""

import asyncio
import secrets
from typing import Any

import torch
from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from shredder_core.deploy import messages
from shredder_core.deploy.halves import Half
from shredder_core.deploy.messages import ABOUT, BUNDLE_HEADER, INFER, Refusal
from shredder_core.errors import quoted

_READING_SECONDS = 120


def make_app(cloud: Half, token: str | None = None) -> FastAPI:
    manifest, turn = cloud.manifest, asyncio.Lock()
    limit = messages.most_bytes(manifest)

    async def authorise(request: Request) -> None:
        offered = request.headers.get("Authorization", "").encode("latin-1")
        if token and not secrets.compare_digest(offered, f"Bearer {token}".encode()):
            raise Refusal(401, "The token is missing or wrong. Give the server's with --token or SHREDDER_TOKEN.")

    # The interactive docs would load scripts from the internet.
    app = FastAPI(openapi_url=None, dependencies=[Depends(authorise)])

    @app.exception_handler(Refusal)
    async def refuse(request: Request, refusal: Refusal) -> JSONResponse:
        challenge = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
        return JSONResponse({"detail": str(refusal)}, refusal.status, challenge)

    @app.get(ABOUT)
    async def about() -> dict[str, Any]:
        facts = manifest.model_dump(include={"format", "id", "classes", "precision", "sent_shape"})
        return facts | {"most_rows": messages.most_rows(manifest), "most_bytes": limit}

    @torch.no_grad()
    def answer(body: bytes) -> list[dict[str, Any]]:
        scores = cloud.module(messages.decode(body, manifest))
        if not scores.isfinite().all():
            raise Refusal(422, "The tensor's values are so large that the answer overflows.")
        best = scores.softmax(1).max(1)
        return [
            {"label": label, "name": manifest.classes[label], "probability": probability}
            for label, probability in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]

    @app.post(INFER)
    async def infer(request: Request) -> JSONResponse:
        if (theirs := request.headers.get(BUNDLE_HEADER)) is None:
            raise Refusal(400, f"The header {BUNDLE_HEADER} is missing. It must hold the bundle's id.")
        if theirs != manifest.id:
            raise Refusal(
                409,
                f"Mismatched bundle: the edge has {quoted(theirs)}, and this cloud serves '{manifest.id}' "
                f"(run {manifest.run}). Use both parts of one export.",
            )
        body = await _body(request, limit)
        async with turn:  # one batch uses all the cores already
            return JSONResponse(await asyncio.to_thread(answer, body))

    return app


async def _body(request: Request, limit: int) -> bytes:
    """Never holds more than `limit` bytes, whatever the request claims of its length."""
    oversized, body = Refusal(413, f"The body is too large: the limit is {limit:,} bytes."), bytearray()
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise oversized
    try:
        async with asyncio.timeout(_READING_SECONDS):
            async for piece in request.stream():
                if len(body) + len(piece) > limit:
                    raise oversized
                body += piece
    except (TimeoutError, ClientDisconnect) as error:
        raise Refusal(408, "The body did not arrive whole.") from error
    return bytes(body)
