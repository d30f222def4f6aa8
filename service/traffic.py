"""What every request passes through: a limit on its size, safe headers and a line in the log."""

import logging
import re
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 16 * 2**20
MAX_UPLOAD_BYTES = 256 * 2**20
_UPLOAD_PATH = "/api/v1/envs"
_JOB_IN_PATH = re.compile(r"/jobs/(\w+)")
_SAFE_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
log = logging.getLogger(__name__)


class BodyLimit:
    """Starlette's own limit answers in plain text, where this must be a problem document."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limit = MAX_UPLOAD_BYTES if scope["path"] == _UPLOAD_PATH else MAX_BODY_BYTES
        declared = int(Headers(scope=scope).get("content-length", 0))
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            if declared <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise HTTPException(413, f"the body is over the limit of {limit // 2**20} MiB")

        await self._app(scope, receive_within_limit, send)


class AccessLog:
    """Logs the path without its query, which can hold the token."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SAFE_HEADERS.items():
                    headers.setdefault(name, value)
                job = _JOB_IN_PATH.search(headers.get("location", scope["path"]))
                fields = {
                    "job_id": job and job[1],
                    "status": message["status"],
                    "ms": round(1000 * (time.perf_counter() - start), 1),
                }
                # Pages and scrapers read all the time; changes and refusals are the news.
                routine = scope["method"] == "GET" and message["status"] < 400
                level = logging.DEBUG if routine else logging.INFO
                log.log(level, "%s %s", scope["method"], scope["path"], extra=fields)
            await send(message)

        await self._app(scope, receive, send_and_log)
