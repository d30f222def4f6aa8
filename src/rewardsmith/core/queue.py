"""The message queues. A message only says "look in the database", so losing one loses nothing."""

import logging
from functools import cache
from typing import Any, Literal

from rewardsmith.core.settings import Settings

Queue = Literal["design", "check", "simulate"]
QUEUES: tuple[Queue, ...] = ("design", "check", "simulate")
_SQLITE = "sqla+sqlite:///"

log = logging.getLogger(__name__)


def celery_app(settings: Settings) -> Any:
    """The process's Celery app for these settings. Each queue has one task, of the same name."""
    default = f"{_SQLITE}{settings.home / 'broker.db'}"
    return _app(settings.broker_url.get_secret_value() if settings.broker_url else default)


def wake(settings: Settings, queue: Queue, id: str | None = None) -> None:
    """Tell one worker that there is work. Call it after the work's row is committed."""
    try:
        celery_app(settings).send_task(queue, args=[id], queue=queue, retry=False)
    except Exception as error:
        log.warning("could not reach the broker (%s); the reaper will send again", error)


def backlog(settings: Settings, queue: Queue) -> int:
    """How many messages no worker has taken yet. Raises when the broker is down."""
    with celery_app(settings).connection_for_write() as connection:
        return int(connection.default_channel.queue_declare(queue).message_count)


@cache
def _app(url: str) -> Any:
    from celery import Celery

    transport, options = None, dict[str, Any](socket_timeout=5, socket_connect_timeout=2)
    if url.startswith(_SQLITE):
        transport = "rewardsmith.core.embedded_broker:Transport"
        url, options = "sqlite://", {"path": url.removeprefix(_SQLITE)}
    app = Celery("rewardsmith", set_as_current=False, fixups=[])
    app.conf.update(
        # These two outrank the CELERY_BROKER_URL of any other project on the machine.
        broker_read_url=url,
        broker_write_url=url,
        broker_transport=transport,
        broker_transport_options=options | {"max_retries": 0},
        broker_connection_max_retries=None,
        task_ignore_result=True,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
    )
    return app
