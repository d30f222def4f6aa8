"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.core.logs import redact
from rewardsmith.core.schemas.base import Record

MEDIA_TYPE = "application/problem+json"
_MOST_FIELD_ERRORS = 20
_MOST_CHARACTERS = 2000
log = logging.getLogger(__name__)


class FieldError(Record):
    field: str
    """A dotted path, such as `training.steps`. Empty for the body as a whole."""
    message: str


class Problem(Record):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The cause, in one line."""
    errors: list[FieldError] = []


class InvalidField(Exception):
    """One field of a request has a value that cannot be honoured."""

    def __init__(self, field: str, message: str) -> None:
        self.error = FieldError(field=_quotable(field), message=_quotable(message))


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Report an `InputError` as an error of this field."""
    try:
        yield
    except InputError as error:
        raise InvalidField(field, str(error).removeprefix(f"{field}: ")) from None


def problem(
    status: int,
    detail: str,
    errors: list[FieldError] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    title = HTTPStatus(status).phrase
    document = Problem(title=title, status=status, detail=_quotable(detail), errors=errors or [])
    return Response(document.model_dump_json(), status, headers, MEDIA_TYPE)


def install_problems(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, headers=error.headers)

    @app.exception_handler(InvalidField)
    async def invalid_field(_: Request, error: InvalidField) -> Response:
        return _unprocessable([error.error])

    @app.exception_handler(RequestValidationError)
    async def invalid_request(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            cause = f"{first['ctx']['error']} at character {first['loc'][1]}"
            return problem(400, f"the body is not JSON: {cause}")
        if isinstance(error.body, bytes):
            return problem(415, "send JSON, with `Content-Type: application/json`")
        fields = [
            InvalidField(
                ".".join(map(str, item["loc"][1:])), item["msg"].removeprefix("Value error, ")
            ).error
            for item in error.errors()[:_MOST_FIELD_ERRORS]
        ]
        return _unprocessable(fields)

    @app.exception_handler(RewardsmithError)
    async def failed(_: Request, error: RewardsmithError) -> Response:
        detail = redact(str(error), app.state.store.settings)
        return problem(503 if error.fault == "infrastructure" else 422, detail)

    @app.exception_handler(OperationalError)
    async def database_down(_: Request, error: OperationalError) -> Response:
        log.error("the database does not answer: %s", error.orig)
        return problem(503, "the database does not answer", headers={"Retry-After": "2"})

    @app.exception_handler(Exception)
    async def crashed(_: Request, error: Exception) -> Response:
        return problem(500, f"an unexpected {type(error).__name__}; the server's log has the cause")


def _unprocessable(errors: list[FieldError]) -> Response:
    causes = [": ".join(filter(None, [error.field, error.message])) for error in errors]
    return problem(422, "; ".join(causes), errors)


def _quotable(text: str) -> str:
    """Messages quote the request, which can be huge or hold half a surrogate pair."""
    return text[:_MOST_CHARACTERS].encode(errors="replace").decode()
