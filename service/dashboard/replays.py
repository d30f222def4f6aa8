"""Recording a candidate's episodes on demand, and serving them."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.orm import Session

from rewardsmith.core.schemas.base import Record
from rewardsmith.core.schemas.replay import REPLAY_TENSORS, Replay
from rewardsmith.core.store import errands
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Job, Trial
from rewardsmith.service.dependencies import CandidateDep, StoreDep, errand_result, find

router = APIRouter(tags=["replays"])
_WAIT_SECONDS = 10


class ReplayState(Record):
    replay: Replay | None
    """Null while a simulator has yet to record it."""
    tensors: str
    """Where its meshes, poses and curves are, once it is recorded."""


@router.post("/candidates/{candidate_id}/replay", responses={202: {"model": ReplayState}})
async def record_replay(
    store: StoreDep, candidate: CandidateDep, response: Response
) -> ReplayState:
    """Record a typical and a worst episode. Ask again while the answer is 202.

    It works for a candidate that has finished, or that the race has stopped.
    """
    errand_id, recording = await run_in_threadpool(_ask, store, candidate)
    tensors = f"/api/v1/candidates/{candidate.id}/replay/{recording}"
    try:
        result = await errand_result(store, errand_id, _WAIT_SECONDS)
    except HTTPException:  # the wait ran out
        response.status_code = 202
        return ReplayState(replay=None, tensors=tensors)
    return ReplayState(replay=Replay.model_validate(result), tensors=tensors)


@router.get(
    "/candidates/{candidate_id}/replay/{recording}",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def read_replay_tensors(
    store: StoreDep,
    candidate: CandidateDep,
    recording: Annotated[str, Path(pattern=r"^[0-9a-f]{12}-[0-9]{1,12}$")],
) -> Response:
    """A recorded replay's numbers, as a safetensors file."""
    key = f"{_folder(candidate, recording)}/{REPLAY_TENSORS}"
    if not store.artifacts.exists(key):
        raise HTTPException(404, "this replay has not been recorded")
    headers = {"Cache-Control": "private, max-age=86400"}
    return Response(store.artifacts.read(key), 200, headers, "application/octet-stream")


def playable_trial(session: Session, candidate: Candidate) -> Trial | None:
    """The trial whose checkpoint stays as it is. A baseline has only confirmation trials."""
    return session.scalar(
        select(Trial)
        .where(Trial.candidate_id == candidate.id, Trial.checkpoint.is_not(None))
        .where(Trial.status.in_(("finished", "stopped")))
        .order_by(Trial.purpose.desc(), Trial.seed)
        .limit(1)
    )


def _ask(store: Store, candidate: Candidate) -> tuple[str, str]:
    """The errand's id and the recording's name."""
    with store.read() as session:
        job, trial = find(session, Job, candidate.job_id), playable_trial(session, candidate)
    if trial is None:
        raise HTTPException(409, f"this candidate is {candidate.status}: it has no policy to play")
    recording = f"{trial.id}-{trial.steps}"
    payload = {
        "env": job.env,
        "request": {"metric": job.metric, "code": candidate.code, "seed": job.spec.get("seed", 0)},
        "inputs": {"checkpoint": trial.checkpoint},
        "outputs": _folder(candidate, recording),
    }
    return errands.request(store, "replay", payload), recording


def _folder(candidate: Candidate, recording: str) -> str:
    return f"jobs/{candidate.job_id}/replays/{recording}"
