"""The verbs that read and steer stored jobs. Only an export may start workers."""

from datetime import datetime
from itertools import islice
from pathlib import Path
from textwrap import shorten
from typing import Any
from urllib.parse import quote

from rewardsmith.cli.client import Client, Json, job_path
from rewardsmith.cli.connection import connect
from rewardsmith.cli.exports import save_export
from rewardsmith.cli.results import with_candidates, write_job
from rewardsmith.cli.terminal import say, score, write, write_code, write_json, write_table
from rewardsmith.core.errors import InputError


def list_jobs(limit: int, server: str | None, as_json: bool) -> None:
    with connect(server) as client:
        jobs = list(islice(client.items("/jobs", limit=min(limit, 1000)), limit))
    if as_json:
        return write_json(jobs)
    rows = [
        (
            job["id"],
            f"{datetime.fromtimestamp(job['created_at']):%Y-%m-%d %H:%M}",
            job["env"],
            job["status"],
            _best_score(job["best"]) if job["best"] else None,
            job["verdict"],
            shorten(job["task"], 60),
        )
        for job in jobs
    ]
    write_table(("job", "created", "env", "status", "best", "verdict", "task"), rows)


def show(job_id: str, candidate_id: str | None, server: str | None, as_json: bool) -> None:
    with connect(server, job_id) as client:
        job = client.get(job_path(job_id))
        if candidate_id is None:
            write_job(with_candidates(client, job), as_json)
            if job["error"] and not as_json:
                write(f"Error: {job['error']}")
            return
        candidate = client.get(f"/candidates/{quote(candidate_id, safe='')}")
    if candidate["job_id"] != job_id:
        raise InputError(f"job {job_id} has no candidate {candidate_id!r}")
    if as_json:
        return write_json(candidate)
    # Only the code goes to standard output, so that it can be redirected, edited and submitted.
    write_code(candidate["code"].rstrip())
    say(f"{candidate['status']}, {candidate['steps']:,} steps {score(candidate['score'])}")
    remarks: list[Any] = [
        f"{finding['level']}: {finding['message']}" for finding in candidate["findings"]
    ]
    remarks += [candidate["error"], (candidate["analysis"] or {}).get("diagnosis")]
    for remark in filter(None, remarks):
        say(remark)


def export(
    job_id: str, out: Path | None, candidate: str | None, server: str | None, as_json: bool
) -> None:
    with connect(server, job_id) as client:
        # Another candidate must not replace the winner's export.
        name = f"{job_id}-{candidate}" if candidate else job_id
        folder = (out or Path("exports", name)).resolve()
        files = save_export(client, job_id, folder, candidate)
    write_json({"folder": str(folder), "files": files}) if as_json else write(str(folder))


def cancel(job_id: str, server: str | None, as_json: bool) -> None:
    with connect(server, job_id) as client:
        job = client.post(job_path(job_id, "cancel"))
    write_json(job) if as_json else write(f"Job {job_id}: {job['status']}")


def delete(job_id: str, server: str | None) -> None:
    with connect(server, job_id) as client:
        client.request("DELETE", job_path(job_id))


def prompts(job_id: str, prompt_id: str | None, server: str | None, as_json: bool) -> None:
    with connect(server, job_id) as client:
        found = [
            prompt
            for prompt in client.items(job_path(job_id, "prompts"))
            if prompt_id in (None, prompt["id"])
        ]
    if prompt_id and not found:
        raise InputError(f"job {job_id} has no open prompt {prompt_id!r}")
    if as_json:
        write_json(found[0] if prompt_id else found)
    elif prompt_id:
        for message in [{"role": "system", "content": found[0]["system"]}, *found[0]["messages"]]:
            write(f"===== {message['role']} =====\n{message['content']}\n")
    else:
        rows = [(p["id"], p["iteration"], p["slot"], p["role"]) for p in found]
        write_table(("prompt", "round", "slot", "role"), rows)


def steer(
    job_id: str, route: list[str], body: dict[str, Any], server: str | None, as_json: bool
) -> None:
    """Send feedback, a reply or an edited reward, and print what was stored."""
    with connect(server, job_id) as client:
        stored: Json = client.post(job_path(job_id, *route), **body)
        _say_if_idle(client, job_id)
    write_json(stored) if as_json else write(str(stored["id"]))


def _best_score(best: Json) -> str:
    """The search's own score flatters its winner."""
    confirmed = best["confirmed"]
    return score(confirmed["mean"]) if confirmed else f"{score(best['score'])} unconfirmed"


def _say_if_idle(client: Client, job_id: str) -> None:
    if client.stack and client.lacks_workers():
        say(f"Stored. No worker is running: go on with `rewardsmith resume {job_id}`.")
