"""A job's search as its page and its report tell it: rounds, lineage and failures."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from rewardsmith.core.store.tables import Call, Candidate, Job, Trial
from rewardsmith.service.dashboard import charts
from rewardsmith.service.views import CallView, job_detail

MOST_CURVES = 48
"""In one race chart. They are those that trained longest."""

_FAULTS = {
    "reward": "The reward failed in training",
    "physics": "The physics diverged",
    "infrastructure": "A worker was lost",
}


@dataclass
class Round:
    number: int
    candidates: list[Candidate]
    """Best first."""
    race: charts.Chart
    diagnosis: str | None
    """Of the round's best."""
    reflection: CallView | None
    """The round's first prompt, which carries what the model was told of earlier rounds."""


class Search:
    def __init__(self, session: Session, job: Job) -> None:
        self._session = session
        self.job = job_detail(session, job)
        rows = session.scalars(
            select(Candidate)
            .where(Candidate.job_id == job.id)
            .options(defer(Candidate.code))
            .order_by(Candidate.iteration, Candidate.origin, Candidate.slot)
        )
        self.by_id = {candidate.id: candidate for candidate in rows}
        self.candidates = [c for c in self.by_id.values() if c.origin != "baseline"]
        self.rounds = sorted({candidate.iteration for candidate in self.candidates})

    def scores(self) -> charts.Chart:
        return charts.scores_by_round(self.job, self.candidates)

    def usual_round(self) -> int | None:
        """The latest one while the job runs, and afterwards the winner's."""
        if self.job.ended_at is not None and self.job.best:
            return self.by_id[self.job.best.id].iteration
        return max(self.rounds, default=None)

    def round(self, number: int) -> Round:
        members = sorted((c for c in self.candidates if c.iteration == number), key=standing)
        plotted = {c.id: c for c in members[:MOST_CURVES] if c.steps}
        curves = self._session.execute(
            select(Trial.candidate_id, Trial.curve).where(
                Trial.candidate_id.in_(plotted), Trial.purpose == "search"
            )
        )
        race = charts.race(self.job, {plotted[id]: curve for id, curve in curves})
        analysis = members[0].analysis if members and members[0].status == "finished" else None
        first_call = self._session.scalar(
            select(Call)
            .where(Call.job_id == self.job.id, Call.iteration == number)
            .order_by(Call.slot, Call.created_at)
            .limit(1)
        )
        reflection = CallView.model_validate(first_call) if first_call else None
        return Round(number, members, race, analysis["diagnosis"] if analysis else None, reflection)

    def failures(self) -> list[tuple[str, list[tuple[Candidate, str]]]]:
        """Each cause with its candidates and their messages, the commonest first."""
        causes = defaultdict(list)
        for candidate in self.by_id.values():
            errors = [finding for finding in candidate.findings if finding["level"] == "error"]
            if candidate.status == "invalid" and errors:
                cause = errors[0]["code"].replace("-", " ").capitalize()
                causes[cause].append((candidate, errors[0]["message"]))
            elif candidate.status in ("invalid", "failed"):
                cause = _FAULTS.get(candidate.fault or "", "Other")
                causes[cause].append((candidate, candidate.error or ""))
        return sorted(causes.items(), key=lambda item: -len(item[1]))

    def seed_range(self) -> tuple[float, float]:
        """The ends of the axis on which confirmed seeds are drawn."""
        sides = [side.confirmed for side in (self.job.best, self.job.baseline) if side]
        scores = [seed.score for confirmed in sides if confirmed for seed in confirmed.seeds]
        low, high = min([0.0, *scores]), max([0.0, *scores])
        return low, high if high > low else low + 1


def standing(candidate: Candidate) -> tuple[bool, int, float, float]:
    """A sort key, best first. Scores after different amounts of training do not compare."""
    finished = candidate.status == "finished"
    return not finished, -candidate.steps, -(candidate.score or 0), -(candidate.progress or 0)
