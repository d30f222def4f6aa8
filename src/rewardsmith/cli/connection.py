"""Choosing a verb's server: the one that is named, one already running, or a stack of its own."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from rewardsmith.cli.failures import load_settings
from rewardsmith.cli.registry import Address, find_server
from rewardsmith.cli.stack import OneShotStack
from rewardsmith.core.errors import InputError
from rewardsmith.core.settings import Settings
from rewardsmith.service.tokens import access_token, usable_token

if TYPE_CHECKING:
    from rewardsmith.cli.client import Client


@contextmanager
def connect(
    server: str | None,
    job_id: str | None = None,
    queues: Sequence[str] = (),
    allow: Sequence[str] = (),
) -> Iterator["Client"]:
    """`queues` and `allow` apply only if the verb has to start a stack of its own."""
    settings = load_settings()
    with ExitStack() as cleanup:
        stack = None
        if not (address := running_server(settings, server, job_id)):
            stack = cleanup.enter_context(OneShotStack(settings, job_id, allow))
            address = stack.address
            if queues:
                stack.start_workers(queues)
        # Only now, so that the stack starts while this is imported.
        from rewardsmith.cli.client import Client

        client = Client(address, stack)
        cleanup.callback(client.close)
        yield client


def running_server(settings: Settings, server: str | None, job_id: str | None) -> Address | None:
    if url := server or settings.server:
        return _named(settings, url)
    return find_server(settings.home, job_id)


def _named(settings: Settings, url: str) -> Address:
    """The printed link will do as a URL, token and all."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host, _ = parts.hostname, parts.port
    except ValueError as error:
        raise InputError(f"--server: {error}") from None
    if parts.scheme not in ("http", "https") or not host:
        raise InputError("--server: give a URL such as http://127.0.0.1:8000")
    if "@" in parts.netloc:
        raise InputError("--server: leave out the user and password, and set REWARDSMITH_TOKEN")
    base = f"{parts.scheme}://{parts.netloc}"
    if tokens := parse_qs(parts.query).get("token"):
        return Address(base, usable_token(tokens[0], "--server"))
    # The token that this home generated is for this machine's servers alone.
    if not settings.token and host not in ("127.0.0.1", "localhost", "::1"):
        raise InputError(f"set REWARDSMITH_TOKEN to the token of {base}")
    return Address(base, access_token(settings))
