"""The verbs that take a job to its end: run, evaluate, resume and watch.

They import the client's side only after `connect`, while the stack is starting.
"""

import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rewardsmith.cli.connection import connect, running_server
from rewardsmith.cli.failures import load_settings
from rewardsmith.cli.sources import JobSource, allowed_by_model
from rewardsmith.core.errors import InputError, RewardError, RewardsmithError
from rewardsmith.core.queue import QUEUES

if TYPE_CHECKING:
    from rewardsmith.cli.client import Client


def run(source: JobSource, server: str | None, out: Path | None, as_json: bool) -> int:
    with connect(server, queues=QUEUES, allow=source.allowed()) as client:
        job = _submit(client, source)
        job = _see_through(client, job["id"], after=0)
        return _conclude(client, job, out, as_json, source.reward_names)


def run_detached(source: JobSource, server: str | None, as_json: bool) -> int:
    from rewardsmith.cli.terminal import write, write_json

    if not running_server(load_settings(), server, None):
        raise InputError("--detach needs a server; start `rewardsmith serve` or give --server")
    with connect(server) as client:
        job = _submit(client, source)
    write_json(job) if as_json else write(job["id"])
    return 0


def resume(
    job_id: str, more: dict[str, Any], server: str | None, out: Path | None, as_json: bool
) -> int:
    from rewardsmith.cli.client import job_path
    from rewardsmith.cli.progress import ENDED

    with connect(server, job_id) as client:
        job = client.get(job_path(job_id))
        # A job whose stack was killed has not ended, and needs only workers.
        if job["status"] in ENDED or more["iterations"] or more["budget"]:
            job = client.post(job_path(job_id, "resume"), **more)
        if client.stack:
            client.stack.start_workers(allow=allowed_by_model(job["model"]))
        job = _see_through(client, job_id, job["last_event_id"])
        return _conclude(client, job, out, as_json)


def watch(job_id: str, server: str | None, as_json: bool) -> int:
    from rewardsmith.cli.client import Unavailable, job_path
    from rewardsmith.cli.progress import ENDED, follow
    from rewardsmith.cli.results import outcome, with_candidates, write_job

    with connect(server, job_id) as client:
        try:
            ended = client.get(job_path(job_id))["status"] in ENDED
            if client.stack and not ended and client.lacks_workers():
                raise RewardsmithError(f"no worker has this job; run `rewardsmith resume {job_id}`")
            job = with_candidates(client, follow(client, job_id))
        except Unavailable:
            if client.stack or not client.address.only_job:
                raise
            # This was the stack of another terminal's `run`, which stops when the job ends.
            time.sleep(1)
            return watch(job_id, server, as_json)
    write_job(job, as_json)
    return outcome(job)


def _submit(client: "Client", source: JobSource) -> dict[str, Any]:
    from rewardsmith.cli.terminal import say

    body = source.fields | {"env": source.env.send(client)}
    job: dict[str, Any] = client.request("POST", "/jobs", json=body).json()
    # A pipe usually ends in a log, where the token must not.
    link = client.address.link(f"/jobs/{job['id']}", with_token=sys.stderr.isatty())
    say(f"Job {job['id']}: {link}")
    return job


def _see_through(client: "Client", job_id: str, after: int) -> dict[str, Any]:
    """Follow the job to its end. Ctrl-C cancels it, so that it spends nothing unwatched."""
    from rewardsmith.cli.client import job_path
    from rewardsmith.cli.progress import follow
    from rewardsmith.cli.terminal import say

    try:
        return follow(client, job_id, after)
    except KeyboardInterrupt:
        with suppress(RewardsmithError):
            client.post(job_path(job_id, "cancel"))
            say(f"Cancelled. `rewardsmith resume {job_id}` goes on from here.")
        raise


def _conclude(
    client: "Client",
    job: dict[str, Any],
    out: Path | None,
    as_json: bool,
    names: Sequence[str] = (),
) -> int:
    from rewardsmith.cli.exports import save_export
    from rewardsmith.cli.results import outcome, with_candidates, write_job

    job = with_candidates(client, job, names) | {"export": None}
    try:
        if job["best"]:
            folder = (out or Path("exports", job["id"])).resolve()
            save_export(client, job["id"], folder)
            job["export"] = str(folder)
    finally:
        write_job(job, as_json)  # the result is worth having even if it cannot be saved
    if invalid := re.match(r"rewards\.(\d+)(.*)", job["error"] or "", re.DOTALL):
        name = dict(enumerate(names)).get(int(invalid[1])) or f"rewards.{invalid[1]}"
        raise RewardError(name + invalid[2])
    return outcome(job)
