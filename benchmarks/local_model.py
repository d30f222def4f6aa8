"""How quickly the local model designs a round, and how much of it can be trained.

python -m benchmarks.local_model [ENV ...] [--style STYLE] [--rounds N] [--show]

Each environment gets a real job whose trainings are cut short, so that design is what is timed.
"""

import argparse
import tempfile
from pathlib import Path

from sqlalchemy import select

from benchmarks.processes import run_job
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Call, Candidate, Event

ENVIRONMENTS = ["cartpole-swingup", "franka-reach", "drone-hover", "go2-walk"]
UNTRAINABLE = ("invalid", "duplicate", "failed")


def report(env: str, store: Store, show: bool) -> None:
    with store.read() as session:
        candidates = session.scalars(select(Candidate).filter_by(origin="model")).all()
        calls = session.scalars(select(Call)).all()
        changes = session.scalars(select(Event).filter_by(kind="job")).all()
    for iteration in sorted({candidate.iteration for candidate in candidates}):
        written = [c for c in candidates if c.iteration == iteration]
        asked = [call for call in calls if call.iteration == iteration]
        began = min(e.created_at for e in changes if e.data.get("iteration") == iteration)
        seconds = max(c.created_at for c in written) - began
        lost = [c.status for c in written if c.status in UNTRAINABLE]
        repairs = sum("repair" in call.role for call in asked)
        print(
            f"{env}, round {iteration}: {seconds:.0f} s, "
            f"{len(written) - len(lost)} of {len(written)} trainable "
            f"({', '.join(lost) or 'none lost'}), {repairs} repairs",
            flush=True,
        )
        for candidate in written if show else ():
            print(f"# {candidate.status}\n{candidate.code}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=ENVIRONMENTS)
    parser.add_argument("--model", default="local")
    parser.add_argument("--style", default="auto")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print each reward")
    options = parser.parse_args()
    for env in options.envs:
        spec = {
            "env": env,
            "model": options.model,
            "style": options.style,
            "iterations": options.rounds,
            "candidates": 8,
            "training": {"steps": 6000, "envs": 24},
            "confirm": {"seeds": 0},
        }
        with tempfile.TemporaryDirectory() as folder:
            home = Path(folder, "home")
            job = run_job(spec, home)
            if job["error"]:
                print(f"{env}: {job['error']}")
            report(env, Store(Settings(home=home)), options.show)


if __name__ == "__main__":
    main()
