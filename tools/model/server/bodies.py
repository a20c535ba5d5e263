"""Read a request's body within the limits, and refuse a request so that its client can read why."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from shardline.tools.model.server.limits import HELD_BODIES, Limits

LINGER_SECONDS = 2
_READ_WHOLE = "shardline.body_read"  # a key in the request's scope


class Bodies:
    """Counts the bytes that have arrived, not the requests, so a slow client keeps nobody else waiting."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._held_bytes = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        """The body. It counts as held until the context ends."""
        self._require_within_limit(int(request.headers.get("content-length", 0)))
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise HTTPException(415, "The body is compressed. Send it without a Content-Encoding.")
        size = 0
        chunks = []
        try:
            deadline = asyncio.get_running_loop().time() + self._limits.body_seconds
            stream = request.stream()
            while chunk := await self._next_chunk(stream, deadline):
                chunks.append(chunk)
                size += len(chunk)
                self._held_bytes += len(chunk)
                self._require_within_limit(size)
                if self._held_bytes > HELD_BODIES * self._limits.body_bytes:
                    raise HTTPException(503, "The server is busy. Try again shortly.", {"Retry-After": "1"})
            request.scope[_READ_WHOLE] = True
            body = b"".join(chunks)
            chunks.clear()
            yield body
        finally:
            self._held_bytes -= size

    async def _next_chunk(self, stream: AsyncIterator[bytes], deadline: float) -> bytes:
        """Empty at the body's end."""
        limits = self._limits
        try:
            async with asyncio.timeout_at(deadline), asyncio.timeout(limits.pause_seconds):
                return await anext(stream)
        except TimeoutError:
            allowed = f"within {limits.body_seconds:g} s, with no pause of {limits.pause_seconds:g} s"
            raise HTTPException(408, f"The body came too slowly. Send it {allowed}.") from None
        except ClientDisconnect:
            raise HTTPException(400, "The connection closed before the body's end.") from None

    def _require_within_limit(self, size: int) -> None:
        if size > self._limits.body_bytes:
            cause = f"The body is larger than the limit of {self._limits.body_bytes / 1e6:g} MB"
            raise HTTPException(413, f"{cause}. Send less, or start the server with a higher --max-mb.")


class Refusal(Response):
    """An error in TensorFlow Serving's form. If the body is unread, and so may be endless, it ends the connection."""

    media_type = "application/json"

    def __init__(self, request: Request, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(json.dumps({"error": message}), status, headers)
        has_body = "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > 0
        self._body_unread = has_body and _READ_WHOLE not in request.scope
        if self._body_unread:
            self.headers["Connection"] = "close"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        if self._body_unread:
            # Many clients read nothing until they have sent everything, and closing now would reset their connection.
            with suppress(TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    while (await receive()).get("more_body"):
                        pass
        await send({"type": "http.response.body"})
