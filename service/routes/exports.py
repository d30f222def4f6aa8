"""Taking a reward away: `reward.py` alone, or the whole export."""

import io
import zipfile
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse

from rewardsmith.core.store.database import Store
from rewardsmith.core.store.errands import export_errand
from rewardsmith.core.store.tables import Candidate, Job
from rewardsmith.service.dependencies import StoreDep, Wait, errand_result, find

router = APIRouter(tags=["export"])


class ZipResponse(Response):
    media_type = "application/zip"


def _chosen(
    job_id: str,
    store: StoreDep,
    candidate: Annotated[str, Query(description="A candidate's id. Default: the best.")] = "",
) -> Candidate:
    with store.read() as session:
        job = find(session, Job, job_id)
        candidate_id = candidate or job.best_id
        if not candidate_id:
            raise HTTPException(404, f"job {job_id} has no finished candidate")
        row = find(session, Candidate, candidate_id)
    if row.job_id != job_id:
        raise HTTPException(404, f"job {job_id} has no candidate {candidate!r}")
    if row.status == "invalid" or not row.code or (row.status == "queued" and not row.fingerprint):
        raise HTTPException(409, f"candidate {row.id} has no validated code to export")
    return row


Chosen = Annotated[Candidate, Depends(_chosen)]


@router.get("/jobs/{job_id}/reward.py", response_class=PlainTextResponse)
def download_reward(candidate: Chosen) -> PlainTextResponse:
    """The best reward so far, as a module that needs only torch."""
    from rewardsmith.envs.language.export import standalone

    code = standalone(candidate.code, candidate.scale)
    return PlainTextResponse(code, headers=_attachment("reward.py"))


@router.get("/jobs/{job_id}/export", response_class=ZipResponse)
async def download_export(candidate: Chosen, store: StoreDep, wait: Wait = 120) -> ZipResponse:
    """The reward, its policy, the job and environment files, the transcript and the report."""
    errand = await run_in_threadpool(export_errand, store, candidate.job_id, candidate.id)
    made = await errand_result(store, errand, wait)
    content = await run_in_threadpool(_zip, store, candidate, made["folder"], made["files"])
    return ZipResponse(content, headers=_attachment(f"rewardsmith-{candidate.job_id}.zip"))


def _zip(store: Store, candidate: Candidate, folder: str, names: list[str]) -> bytes:
    from rewardsmith.service.dashboard.report import render_report

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in names:
            archive.writestr(name, store.artifacts.read(f"{folder}/{name}"))
        archive.writestr("report.html", render_report(store, candidate.job_id, candidate.id))
    return content.getvalue()


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
