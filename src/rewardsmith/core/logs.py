"""Logs as JSON lines on standard error, tagged with the job and free of secrets."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from urllib.parse import unquote

from pydantic import SecretStr

from rewardsmith.core.settings import Settings

_JOB_ID: ContextVar[str | None] = ContextVar("job_id", default=None)
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}
_PASSWORD_IN_URL = re.compile(r"://[^:/\n]*:(.+)@|[?&]password=([^&\n]+)")
# Masking a placeholder key such as "x" would shred every message.
_SHORTEST_SECRET = 6


@contextmanager
def job_context(job_id: str | None) -> Iterator[None]:
    """Tag the records that this thread or task logs."""
    previous = _JOB_ID.set(job_id)
    try:
        yield
    finally:
        _JOB_ID.reset(previous)


def redact(text: str, settings: Settings) -> str:
    """`text` without the settings' keys, token and passwords."""
    # A key is sent without the line end that it was pasted with.
    secrets = {v.get_secret_value().strip() for _, v in settings if isinstance(v, SecretStr)}
    plain = [value for _, value in settings if isinstance(value, str)]
    for match in _PASSWORD_IN_URL.finditer("\n".join([*secrets, *plain])):
        password = match[1] or match[2]
        secrets |= {password, unquote(password)}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


class JsonFormatter(logging.Formatter):
    """One object a line. A record's `extra` values become fields."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "job_id": _JOB_ID.get(),
            "message": record.getMessage(),
            "exception": record.exc_info and self.formatException(record.exc_info),
        } | {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        return json.dumps(
            {
                name: value if isinstance(value, int | float) else self._clean(value)
                for name, value in fields.items()
                if value is not None
            }
        )

    def _clean(self, value: object) -> str:
        return redact(str(value), self._settings)


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(settings))
    # Libraries speak only of trouble: their chatter can hold addresses and whole requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("rewardsmith").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
