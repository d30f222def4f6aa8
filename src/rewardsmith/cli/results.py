"""A job's result on standard output."""

from collections.abc import Sequence

from rewardsmith.cli.client import Client, Json, job_path
from rewardsmith.cli.failures import PREFIX, exit_status
from rewardsmith.cli.terminal import clock, say, score, write, write_code, write_json, write_table

_TABLE_ROWS = 32


def with_candidates(client: Client, job: Json, reward_names: Sequence[str] = ()) -> Json:
    """The job with its candidates. The user's own carry their files' names and their findings."""
    candidates = list(client.items(job_path(job["id"], "candidates"), limit=1000))
    for candidate in candidates:
        if candidate["origin"] == "user":
            candidate["file"] = dict(enumerate(reward_names)).get(candidate["slot"])
            candidate["findings"] = client.get(f"/candidates/{candidate['id']}")["findings"]
    return job | {"candidates": candidates}


def write_job(job: Json, as_json: bool) -> None:
    if as_json:
        return write_json(job)
    reason = job["stop_reason"] not in (None, "completed", "cancelled", "error")
    ending = f" ({job['stop_reason'].replace('_', ' ')})" if reason else ""
    write(f"Job {job['id']} on {job['env']}: {job['status']}{ending}")
    write(f"Task: {job['task']}")
    if job["metric"]:
        drafted = " (drafted by the model)" if job["metric_drafted"] else ""
        write(f"Metric{drafted}: {job['metric']['expr']}")
    if job["model"]:
        recorded = " (recorded replies)" if job["model"].startswith("replay:") else ""
        write(f"Model: {job['model']}{recorded}")
    _write_candidates(job)
    if job["best"]:
        write(f"\nBest reward ({job['best']['id']}):\n")
        write_code(job["best"]["code"].rstrip())
    write()
    for line in _summary(job):
        write(line)


def outcome(job: Json) -> int:
    """The exit status for a job that has ended, after one line on why it is not 0."""
    if job["status"] == "succeeded":
        return 0
    say(PREFIX + (job["error"] or f"job {job['id']} was {job['status']}"))
    return exit_status(job["fault"])


def _write_candidates(job: Json) -> None:
    candidates = sorted(
        (candidate for candidate in job["candidates"] if candidate["origin"] != "baseline"),
        key=lambda c: (c["status"] != "finished", c["score"] is None, -(c["score"] or 0)),
    )
    if not candidates:
        return
    shown = [c for i, c in enumerate(candidates) if i < _TABLE_ROWS or c["origin"] == "user"]
    rows = [
        (
            c["id"],
            c["iteration"],
            c["status"],
            f"{c['steps']:,}",
            score(c["score"]),
            _remark(job, c),
        )
        for c in shown
    ]
    write()
    write_table(("candidate", "round", "status", "steps", "score", ""), rows)
    if len(shown) < len(candidates):
        write(f"and {len(candidates) - len(shown)} more, which --json lists")


def _remark(job: Json, candidate: Json) -> str:
    errors = [f["message"] for f in candidate.get("findings", []) if f["level"] == "error"]
    remarks = [
        candidate.get("file") or (candidate["origin"] == "user" and "yours"),
        candidate["id"] == (job["best"] or {}).get("id") and "best",
        candidate["duplicate_of"] and f"behaves like {candidate['duplicate_of']}",
        candidate["error"] or next(iter(errors), None),
    ]
    return ", ".join(filter(None, remarks))


def _summary(job: Json) -> list[str]:
    lines = []
    if job["best"] and job["best"]["confirmed"]:
        lines.append(f"Confirmed score: {_confirmed(job['best']['confirmed'])}")
    if (baseline := job["baseline"]) and baseline["confirmed"]:
        kind = "the metric used as a reward" if baseline["kind"] == "metric" else baseline["kind"]
        lines.append(f"Baseline ({kind}): {_confirmed(baseline['confirmed'])}")
    if job["verdict"]:
        lines.append(f"Verdict: {job['verdict']}")
    usage = job["usage"]
    spent = f"Used: {clock(usage['seconds'])} min, {usage['env_steps']:,} steps"
    if tokens := usage["input_tokens"] + usage["output_tokens"]:
        spent += f", {tokens:,} tokens, ${usage['usd']:.2f}"
    lines += [spent, *(f"Note: {note}" for note in job["notes"])]
    return lines + ([f"Saved to {job['export']}"] if job.get("export") else [])


def _confirmed(confirmed: Json) -> str:
    seeds = len(confirmed["seeds"])
    if seeds == 1:
        return f"{score(confirmed['mean'])} on one fresh seed"
    return f"{score(confirmed['mean'])} ± {score(confirmed['std'])} on {seeds} fresh seeds"
