"""A candidate's export: the reward, its policy, and all that is needed to run the job again."""

import json

from sqlalchemy import select
from sqlalchemy.orm import undefer

from rewardsmith import __version__
from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.heat import CurvePoint
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store import errands
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Job, Json, Trial
from rewardsmith.envs.adapter.dropin import drop_in
from rewardsmith.envs.language.export import standalone
from rewardsmith.workers.search.job_files import job_files
from rewardsmith.workers.search.run import Run
from rewardsmith.workers.search.tensorboard import event_file
from rewardsmith.workers.search.transcript import transcript

POLICY_FILES = ("policy.onnx", "policy.safetensors", "policy.json")


def export_winner(run: Run) -> None:
    """Have the winner's export ready. The result stands without it: it can be asked for later."""
    if run.job.best_id is None or run.should_stop():
        return
    run.begin("export")
    errand = errands.export_errand(run.store, run.job.id, run.job.best_id)
    try:
        errands.wait(run.store, errand, run.should_stop)
    except errands.Abandoned:
        pass
    except RewardsmithError as error:
        run.note(f"The export could not be written ({error}). Ask for it again.")


def write_export(store: Store, request: Json) -> Json:
    """Serve an `export` errand."""
    with store.read() as session:
        job = session.get(Job, request["job_id"])
        candidate = session.get(Candidate, request["candidate_id"])
        trials = session.scalars(
            select(Trial)
            .filter_by(candidate_id=request["candidate_id"])
            .order_by(Trial.seed)
            .options(undefer(Trial.curve), undefer(Trial.evaluation))
        ).all()
        baseline = job and job.baseline_id and session.get(Candidate, job.baseline_id)
    if job is None or candidate is None:
        raise InputError("the job has been deleted")
    if not candidate.code or candidate.status == "invalid" or job.preflight is None:
        raise InputError(f"candidate {candidate.id} has no validated code to export")

    env, preflight = ResolvedEnv.model_validate(job.env), Preflight.model_validate(job.preflight)
    policy, about_policy = _policy(store, job, list(trials))
    provenance = _provenance(job, candidate, baseline or None, preflight) | {"policy": about_policy}
    files: dict[str, bytes | str] = {
        "reward.py": standalone(candidate.code, candidate.scale),
        "provenance.json": json.dumps(provenance, indent=2, ensure_ascii=False) + "\n",
        **policy,
        **job_files(store, job),
        **{f"transcript/{name}": text for name, text in transcript(store, job.id).items()},
    }
    if env.python_class:
        files["dropin.py"] = drop_in(preflight)
    for trial in trials:
        if trial.curve:
            name = f"tensorboard/{trial.purpose}-seed-{trial.seed}/events.out.tfevents.rewardsmith"
            files[name] = event_file([CurvePoint.model_validate(point) for point in trial.curve])

    folder = f"jobs/{job.id}/export/{candidate.id}"
    for name, content in files.items():
        encoded = content.encode() if isinstance(content, str) else content
        store.artifacts.write(f"{folder}/{name}", encoded)
    with store.read() as session:
        if session.get(Job, job.id) is None:  # deleted meanwhile
            store.artifacts.delete(f"jobs/{job.id}")
    return {"folder": folder, "files": sorted(files)}


def _policy(store: Store, job: Job, trials: list[Trial]) -> tuple[dict[str, bytes], Json]:
    """The files of the best confirmed seed's policy, else of the search's, and which it is."""
    trained = [t for t in trials if t.checkpoint and store.artifacts.exists(t.checkpoint)]
    if not trained:
        return {}, {"missing": "no policy has been trained on this candidate"}

    def merit(trial: Trial) -> tuple[bool, bool, float]:
        scored = trial.evaluation or {}
        return bool(scored), bool(scored) == (trial.purpose == "confirm"), scored.get("score", 0)

    trial = max(trained, key=merit)
    folder = f"jobs/{job.id}/policies/{trial.id}-{trial.steps}"
    if not all(store.artifacts.exists(f"{folder}/{name}") for name in POLICY_FILES):
        inputs = {"checkpoint": trial.checkpoint}
        payload = {"env": job.env, "request": {}, "inputs": inputs, "outputs": folder}
        try:
            errands.run(store, "policy", payload, job.id)
        except InputError as error:  # such as a Python class that is no longer there
            return {}, {"missing": str(error)}
    files = {name: store.artifacts.read(f"{folder}/{name}") for name in POLICY_FILES}
    score = trial.evaluation["score"] if trial.evaluation else None
    return files, {"from": trial.purpose, "seed": trial.seed, "steps": trial.steps, "score": score}


def _provenance(
    job: Job, candidate: Candidate, baseline: Candidate | None, preflight: Preflight
) -> Json:
    won = candidate.id == job.best_id
    fields = ("id", "origin", "iteration", "parents", "status", "steps", "score", "scale")
    return {
        "job": job.id,
        "task": job.task,
        "model": job.model,
        "candidate": {name: getattr(candidate, name) for name in fields} | {"best": won},
        "confirmed": candidate.confirmed,
        "not_confirmed_because": None if candidate.confirmed else _why_unconfirmed(job, won),
        "baseline": {"kind": job.baseline_kind, "confirmed": baseline and baseline.confirmed},
        "verdict": job.verdict if won else None,
        "stop_reason": job.stop_reason,
        "notes": job.notes,
        "metric": job.metric,
        "metric_drafted": job.metric_drafted,
        "zero_score": preflight.zero_score,
        "random_score": preflight.random_score,
        "search_seed": job.spec.get("seed", 0),
        "training": preflight.training.model_dump(),
        "device": preflight.device,
        "isolation": job.isolation,
        "versions": {"rewardsmith": __version__} | preflight.versions,
    }


def _why_unconfirmed(job: Job, won: bool) -> str:
    if job.spec.get("confirm", {}).get("seeds") == 0:
        return "the job has confirm.seeds: 0"
    if not won:
        return "only the winner and the baseline are confirmed"
    if job.stop_reason is None or job.phase == "confirm":
        return "the job has not finished yet"
    causes = {"cancelled": "the job was cancelled", "time_budget": "the time budget ran out"}
    return causes.get(job.stop_reason) or job.error or "a seed's training failed; see the notes"
