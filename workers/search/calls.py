"""A job's calls to its model. Each reply is stored before it is used, and never asked for again."""

import threading
import zlib
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import cast

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from rewardsmith.core.errors import ProviderError
from rewardsmith.core.model_names import check_model_name, default_model_name
from rewardsmith.core.schemas.job import Budget, JobSpec
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.events import emit, lock_job
from rewardsmith.core.store.tables import Call, Job
from rewardsmith.prompts.models.base import (
    AwaitingReply,
    Ending,
    Interrupted,
    Model,
    OutOfReplies,
    Prompt,
    Reply,
    Request,
    Unanswered,
    Usage,
)
from rewardsmith.prompts.models.hosted import HostedModel
from rewardsmith.prompts.models.providers import open_model
from rewardsmith.prompts.models.retry import with_retries
from rewardsmith.workers.search.allowance import Allowance, OutOfBudget
from rewardsmith.workers.search.transcript import transcript

__all__ = ["AwaitingReply", "Calls", "Interrupted", "OutOfBudget", "OutOfReplies", "transcript"]

SMALL_MODEL_NOTE = (
    "A small local model designs these rewards. A hosted model designs far better ones: "
    "set ANTHROPIC_API_KEY or OPENAI_API_KEY."
)
LOST_CALLS_NOTE = (
    "A worker was lost with calls to the model in flight. "
    "Their cost is unknown, so the usage counts the most that they can have cost."
)


class Calls:
    """One worker's hold on a job's model. `ask` may be called from many threads."""

    def __init__(self, store: Store, job: Job, should_stop: Callable[[], bool]) -> None:
        self._store = store
        self._job_id = job.id
        self.should_stop = should_stop
        self._spec = JobSpec.model_validate(job.spec)
        self._name = job.model or self._spec.model
        self._model: Model | None = None
        self._allowance: Allowance | None = None
        self._opening = threading.Lock()

    @property
    def model(self) -> Model:
        """Opened at first use, so that a job with no rounds needs no model."""
        with self._opening:
            self._model = self._model or self._open()
            return self._model

    @property
    def code_only(self) -> bool:
        """The model gives reward code and skips every other call."""
        return getattr(self.model, "code_only", False)

    def warm(self) -> None:
        """Fail now on a missing key or folder, and start loading a local model's weights."""
        if warm := getattr(self.model, "warm", None):
            warm(self._notice)

    def ask(self, iteration: int, slot: int, role: str, prompt: Prompt) -> Reply | None:
        """The reply to this call, or `None` when the model skips it."""
        seed = zlib.crc32(f"{self._spec.seed}/{iteration}/{slot}/{role}".encode())
        request = Request(prompt, iteration, slot, role, seed, None, self.should_stop, self._notice)
        with self._store.read() as session:
            call = self._find(session, request)
        if call and call.status == "answered":
            return _reply_of(call)
        if call and call.status == "open":
            raise AwaitingReply
        if self.should_stop():
            raise Interrupted

        model = self.model
        if self._allowance:
            return with_retries(partial(self._paid_attempt, self._allowance), request)
        try:
            reply = model.reply(request)
        except AwaitingReply:
            self._record(request, "open")
            raise
        return reply and self._record_reply(request, reply)

    def _open(self) -> Model:
        settings = self._store.settings
        name = check_model_name(self._name or default_model_name(settings), settings)
        model = open_model(name, settings, self._spec.candidates)
        notes = [SMALL_MODEL_NOTE] if name.startswith("local:") and model.small else []
        with self._store.write() as session:
            job = self._locked_job(session)
            if isinstance(model, HostedModel):
                self._allowance = Allowance(model, self._standing)
                notes += self._charge_lost_calls(session)
            if job.model != name:
                job.model = name
                emit(session, job.id, "notice", text=f"Model: {name}")
            for note in notes:
                if note not in job.notes:
                    job.notes = [*job.notes, note]
                    emit(session, job.id, "notice", text=note)
        return model

    def _charge_lost_calls(self, session: Session) -> list[str]:
        """Calls still `sent` belong to a worker that died, and may have been billed."""
        sent = select(Call).where(Call.job_id == self._job_id, Call.status == "sent")
        lost = session.scalars(sent).all()
        for call in lost:
            call.status, call.error = "failed", "the worker was lost"
            self._charge(session, _usage_of(call))
        return [LOST_CALLS_NOTE] if lost else []

    def _paid_attempt(self, allowance: Allowance, request: Request) -> Reply | None:
        with allowance.reserve(request.prompt, self.should_stop) as held:
            call = self._record(request, "sent", held)
            if call.status == "answered":
                return _reply_of(call)
            try:
                reply = self.model.reply(replace(request, max_tokens=held.output_tokens))
            except (Unanswered, ProviderError) as error:
                usage = error.usage if isinstance(error, Unanswered) else Usage()
                self._record(request, "failed", usage, error=str(error) or "interrupted")
                raise
            return reply and self._record_reply(request, reply)

    def _record_reply(self, request: Request, reply: Reply) -> Reply:
        text = _storable(reply.text)
        call = self._record(request, "answered", reply.usage, reply=text, ending=reply.ending)
        return _reply_of(call)

    def _record(
        self, request: Request, status: str, usage: Usage | None = None, **outcome: str
    ) -> Call:
        """Store a call's new state. A `sent` call holds the most that it can cost."""
        usage = usage or Usage()
        prompt = request.prompt
        fields = {
            "model": self.model.name,
            "system": _storable(prompt.system),
            "messages": [
                {"role": m.role, "content": _storable(m.content)} for m in prompt.messages
            ],
            "status": status,
            "error": None,
        }
        with self._store.write() as session:
            self._locked_job(session)
            if status != "sent":
                self._charge(session, usage)
            call = self._find(session, request) or Call(**self._key(request))
            # A worker that outlived its lease may answer too. The first stored reply stands.
            if call.status != "answered":
                for column, value in (fields | asdict(usage) | outcome).items():
                    setattr(call, column, value)
                session.add(call)
            if call.status == "open":
                session.flush()
                emit(session, self._job_id, "prompt", id=call.id)
            return call

    def _charge(self, session: Session, usage: Usage) -> None:
        session.execute(
            update(Job)
            .where(Job.id == self._job_id)
            .values(
                input_tokens=Job.input_tokens + usage.input_tokens,
                output_tokens=Job.output_tokens + usage.output_tokens,
                usd=Job.usd + usage.usd,
            )
        )

    def _standing(self) -> tuple[Budget, Usage]:
        with self._store.read() as session:
            job = session.get(Job, self._job_id)
        if job is None:
            raise Interrupted
        return self._spec.budget, Usage(job.input_tokens, 0, job.output_tokens, job.usd)

    def _locked_job(self, session: Session) -> Job:
        job = lock_job(session, self._job_id)
        if job is None:  # deleted while the model was writing
            raise Interrupted
        return job

    def _notice(self, text: str) -> None:
        with self._store.write() as session:
            emit(session, self._job_id, "notice", text=text)

    def _key(self, request: Request) -> dict[str, str | int]:
        return {
            "job_id": self._job_id,
            "iteration": request.iteration,
            "slot": request.slot,
            "role": request.role,
        }

    def _find(self, session: Session, request: Request) -> Call | None:
        return session.scalar(select(Call).filter_by(**self._key(request)))


def _usage_of(call: Call) -> Usage:
    return Usage(call.input_tokens, call.cached_tokens, call.output_tokens, call.usd)


def _reply_of(call: Call) -> Reply:
    return Reply(call.reply or "", cast(Ending, call.ending or "complete"), _usage_of(call))


def _storable(text: str) -> str:
    """Databases refuse a NUL and half of a surrogate pair, and a model can send either."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
