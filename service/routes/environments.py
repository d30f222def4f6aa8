"""Environments, and what workers find out about them: preflights and checks of rewards."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from starlette.datastructures import UploadFile

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.base import Code, Input, Record, Words
from rewardsmith.core.schemas.check import CheckRequest, CheckResult, Finding
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.job import Metric, Training
from rewardsmith.core.schemas.preflight import Preflight, PreflightRequest
from rewardsmith.core.store import errands
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Upload
from rewardsmith.envs.bundles import store_upload
from rewardsmith.envs.resolve import built_in, catalog, resolve
from rewardsmith.service.dependencies import StoreDep, Wait, errand_result
from rewardsmith.service.pages import Page, PagingDep
from rewardsmith.service.problems import InvalidField, blaming

router = APIRouter(tags=["environments"])
_FILE = {"type": "string", "format": "binary"}
_UPLOAD_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
        },
        "application/octet-stream": {"schema": _FILE},
    },
}


class EnvView(Record):
    id: str
    """What a job's `env` says: a built-in name or an upload's id."""
    name: str
    built_in: bool
    about: str
    task: str | None
    metric: Metric | None


class EnvDetail(EnvView):
    definition: dict[str, Any]
    """The description, or the reference to a Python class."""


class PreflightOrder(Input):
    env: Words | dict[str, Any]
    """As in a job."""
    metric: Metric | None = None
    """Default: the environment's own."""
    training: Training = Training()


class CheckOrder(Input):
    code: Code
    """A file or a reply, as it came."""
    env: Words | dict[str, Any] | None = None
    """Without it, only what needs no environment is checked."""
    metric: Metric | None = None


class CheckView(Record):
    valid: bool
    findings: list[Finding]
    """Their lines count in the text as it came."""


def resolve_field(env: str | dict[str, Any], store: Store) -> ResolvedEnv:
    """The environment that a request's `env` field names."""
    with blaming("env"):
        resolved = resolve(env, store)
    try:
        resolved.model_dump_json()
    except ValueError:
        raise InvalidField("env", "the description holds half a surrogate pair") from None
    return resolved


@router.get("/envs")
def list_envs(store: StoreDep, paging: PagingDep) -> Page[EnvView]:
    """The first page starts with the whole catalog. Uploads follow, newest first."""
    with store.read() as session:
        uploads, cursor = paging.rows(session, Upload, select(Upload), newest_first=True)
    envs = {} if paging.cursor else {name: built_in(name) for name in catalog()}
    envs |= {upload.id: ResolvedEnv.model_validate(upload.env) for upload in uploads}
    return Page(items=[_view(id, env) for id, env in envs.items()], next_cursor=cursor)


@router.get("/envs/{env_id}")
def read_env(env_id: str, store: StoreDep) -> EnvDetail:
    try:
        return _detail(env_id, resolve(env_id, store))
    except InputError as error:
        raise HTTPException(404, str(error)) from None


@router.post("/envs", status_code=201, openapi_extra={"requestBody": _UPLOAD_BODY})
async def upload_env(request: Request, store: StoreDep, response: Response) -> EnvDetail:
    """Keep a description (YAML or JSON), or a zip of one with its robot files.

    Send it as the body or as the form field `file`. Equal content gets the same id.
    """
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        async with request.form(max_files=1) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                raise InvalidField("file", "attach a description or a zip")
            content = await file.read()
    else:
        content = await request.body()
    upload = await run_in_threadpool(store_upload, store, content)
    response.headers["Location"] = f"/api/v1/envs/{upload.id}"
    return _detail(upload.id, ResolvedEnv.model_validate(upload.env))


@router.post("/preflights")
async def preflight_env(order: PreflightOrder, store: StoreDep, wait: Wait = 300) -> Preflight:
    """Measure a live environment: its variables, its speed, and zero and random scores."""
    env = await run_in_threadpool(resolve_field, order.env, store)
    metric = order.metric or (env.description.metric if env.description else None)
    request = PreflightRequest(env=env, metric=metric, training=order.training)
    errand = await run_in_threadpool(errands.preflight_errand, store, request)
    return Preflight.model_validate(await errand_result(store, errand, wait))


@router.post("/checks")
async def check_reward(order: CheckOrder, store: StoreDep, wait: Wait = 300) -> CheckView:
    """Validate a reward, as a job would."""
    preflight = None
    if order.env is not None:
        measure = PreflightOrder(env=order.env, metric=order.metric)
        preflight = await preflight_env(measure, store, wait)
    elif order.metric:
        raise InvalidField("env", "a metric needs an environment")
    request = CheckRequest(text=order.code, preflight=preflight).model_dump(mode="json")
    errand = await run_in_threadpool(errands.request, store, "check", request)
    result = CheckResult.model_validate(await errand_result(store, errand, wait))
    for finding in result.findings:
        if finding.line is not None:
            finding.line += result.line_offset
    return CheckView(valid=result.valid, findings=result.findings)


def _view(id: str, env: ResolvedEnv) -> EnvView:
    return EnvView(
        id=id,
        name=env.name,
        built_in=id == env.name,
        about=env.definition.about,
        task=env.description.task if env.description else None,
        metric=env.description.metric if env.description else None,
    )


def _detail(id: str, env: ResolvedEnv) -> EnvDetail:
    definition = env.definition.model_dump(mode="json", exclude_unset=True)
    return EnvDetail(**dict(_view(id, env)), definition=definition)
