"""The REST API as the verbs use it. A problem document becomes an error with its `detail`."""

import time
from collections.abc import Iterator
from typing import Any, cast
from urllib.parse import quote

import httpx2

from rewardsmith.cli.registry import Address
from rewardsmith.cli.stack import OneShotStack
from rewardsmith.cli.terminal import say
from rewardsmith.core.errors import InputError, RewardsmithError

Json = dict[str, Any]
NO_WORKERS = "no worker is running; start one with `rewardsmith worker`"
_RECONNECT_SECONDS = 120
_WAIT_SECONDS = 20


class Unavailable(RewardsmithError):
    """The same request may work in a moment."""


class Pending(Unavailable):
    """The server answered, and asked to be asked again."""


def job_path(job_id: str, *rest: str) -> str:
    return "/jobs/" + "/".join(quote(part, safe="") for part in (job_id, *rest))


class Client:
    def __init__(self, address: Address, stack: OneShotStack | None) -> None:
        self.address = address
        self.stack = stack
        """Set when this command started the server."""
        secure = address.url.startswith("https")
        self._http = httpx2.Client(
            base_url=f"{address.url}/api/v1",
            headers={"Authorization": f"Bearer {address.token}"},
            timeout=httpx2.Timeout(120, connect=10),
            # Over plain HTTP a proxy would see the token, and certificates only cost time to load.
            trust_env=secure,
            verify=secure,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **params: Any) -> Json:
        return cast(Json, self.request("GET", path, params=params).json())

    def post(self, path: str, **body: Any) -> Json:
        return cast(Json, self.request("POST", path, json=body).json())

    def items(self, path: str, **params: Any) -> Iterator[Json]:
        """Every item of a list, a page at a time."""
        cursor = ""
        while cursor is not None:
            page = self.get(path, cursor=cursor, **params)
            yield from page["items"]
            cursor = page["next_cursor"]

    def request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            return _checked(self._http.request(method, path, **options))
        except httpx2.TransportError as error:
            raise self._lost(error) from None

    def worked(self, method: str, path: str, params: Json, **options: Any) -> httpx2.Response:
        """A response that a worker has to produce, however long that takes."""
        told = False
        while True:
            try:
                params = params | {"wait": _WAIT_SECONDS}
                return self.request(method, path, params=params, **options)
            except Pending:
                if self.lacks_workers():
                    raise RewardsmithError(NO_WORKERS) from None
                if not told:
                    say("Waiting for a worker. A new environment compiles for a minute or two.")
                told = True
                time.sleep(0.1)  # a server whose database is away answers at once

    def lacks_workers(self) -> bool:
        return not (self.stack and self.stack.has_workers) and not self.get("/workers")["items"]

    def events(self, job_id: str, after: int) -> Iterator[tuple[str, Json]]:
        """Events until the stream closes."""
        try:
            with self._http.sse(job_path(job_id, "events"), params={"after": after}) as source:
                _checked(source.response)
                for event in source:
                    yield event.event, cast(Json, event.json())
        except httpx2.TransportError as error:
            raise self._lost(error) from None

    def await_return(self) -> None:
        """Wait for a server that is restarting."""
        say(f"Lost {self.address.url}; trying again.")
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while True:
            time.sleep(1)
            try:
                self.get("/workers")
                return
            except Unavailable:
                if time.monotonic() > deadline:
                    raise

    def _lost(self, error: Exception) -> RewardsmithError:
        if failure := self.stack and self.stack.failure():
            return RewardsmithError(failure)
        return Unavailable(f"cannot reach {self.address.url}: {error}")


def _checked(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    response.read()
    if response.headers.get("content-type") != "application/problem+json":
        kind = Unavailable if response.is_server_error else InputError  # such as a proxy's page
        raise kind(f"{response.url} answered {response.status_code}, and not as Rewardsmith does")
    detail = response.json()["detail"]
    if response.status_code == 401:
        raise InputError("the server refused the token; set REWARDSMITH_TOKEN to its own")
    if "retry-after" in response.headers:
        raise Pending(detail)
    raise (InputError if response.is_client_error else RewardsmithError)(detail)
