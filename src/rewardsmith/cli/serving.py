"""The verbs that stay running: serve and worker."""

import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from rewardsmith.cli.failures import load_settings
from rewardsmith.cli.registry import Address, registered
from rewardsmith.cli.stack import SUPERVISOR, Processes
from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.core.graphics import require_libraries
from rewardsmith.core.queue import QUEUES
from rewardsmith.service.tokens import access_token, token_file


def serve(host: str, port: int, with_workers: bool) -> None:
    settings = load_settings()
    if with_workers:
        require_libraries()
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    workers = Processes(on_loss=lambda: os.kill(os.getpid(), signal.SIGTERM))
    with suppress(KeyboardInterrupt, SystemExit), ExitStack() as cleanup:
        listener = cleanup.enter_context(_listen(host, port))
        address = Address(_url(listener), access_token(settings))
        cleanup.enter_context(registered(settings.home, address))
        cleanup.callback(workers.stop)
        if with_workers:
            workers.start(SUPERVISOR)
        # A pipe usually ends in a log, where the token must not.
        with_token = sys.stdout.isatty()
        print(f"Dashboard: {address.link('/', with_token)}", flush=True)
        if not with_token and not settings.token:
            print(f"Sign in with the token in {token_file(settings)}", flush=True)

        from rewardsmith.service import server

        server.serve(settings, listener)
    if workers.lost.is_set():
        raise RewardsmithError("the workers stopped; the log above says why")


def work(queues: Sequence[str]) -> None:
    from rewardsmith.workers.supervisor import run_workers

    if "simulate" in (queues or QUEUES):
        require_libraries()
    run_workers(load_settings(), queues or QUEUES)


def probe_workers(queues: Sequence[str]) -> None:
    """A container's health check: raises unless this host has a live worker on each queue."""
    from rewardsmith.core.store.database import Store
    from rewardsmith.service.views import live_workers

    workers = live_workers(Store(load_settings()))
    served = {worker.queue for worker in workers if worker.host == socket.gethostname()}
    if missing := [queue for queue in queues or QUEUES if queue not in served]:
        raise RewardsmithError(f"this host has no live worker for {', '.join(missing)}")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"cannot listen on {host}:{port}: {cause}; try another --port") from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
