"""What each chart shows. `static/chart.js` draws these descriptions."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rewardsmith.core.store.tables import Candidate, Json
from rewardsmith.service.dashboard.wording import name
from rewardsmith.service.views import CandidateDetail, JobDetail

STEPS = "steps"
MOST_POINTS = 200
"""Of one curve. More would not show."""

Chart = dict[str, Any]


def scores_by_round(job: JobDetail, candidates: Sequence[Candidate]) -> Chart:
    """A dot for each candidate, in its round's column, under a line for the best so far."""
    rounds = defaultdict(list)
    for candidate in candidates:
        rounds[candidate.iteration].append(candidate)
    scored = [
        (round(iteration - 0.4 + 0.8 * (place + 0.5) / len(members), 5), candidate)
        for iteration, members in sorted(rounds.items())
        for place, candidate in enumerate(members)
        if candidate.score is not None
    ]
    finished = [(x, c) for x, c in scored if c.status == "finished"]
    unfinished = [(x, c) for x, c in scored if c.status != "finished"]
    first, last = min(rounds, default=1), max([job.iterations, *rounds])

    records: list[tuple[float, float]] = []
    for x, candidate in finished:
        if candidate.score is not None and (not records or candidate.score > records[-1][1]):
            records.append((x, candidate.score))
    if records:
        records.append((max(rounds) + 0.5, records[-1][1]))

    def dots(label: str, look: str, members: list[tuple[float, Candidate]]) -> Json:
        return _series(label, look, [(x, c.score) for x, c in members]) | {
            "names": [name(c) for _, c in members],
            "links": [f"/candidates/{c.id}" for _, c in members],
        }

    series = [
        _series("best so far", "steps", records),
        dots("finished", "dots", finished),
        dots("training average", "rings", unfinished),
    ]
    return {"x": "round", "range": [first - 0.5, last + 0.5], "series": series} | _levels(job)


def race(job: JobDetail, curves: Mapping[Candidate, list[Json]]) -> Chart:
    """Each candidate's training score, ending where it was stopped."""
    series = []
    # Later lines cover earlier ones, so the leaders come last.
    for candidate in sorted(curves, key=lambda c: (c.steps, c.score or 0)):
        look = "faint" if candidate.status in ("stopped", "failed") else "line"
        if job.best and candidate.id == job.best.id:
            look = "strong"
        points = [(point["steps"], point["score"]) for point in _thinned(curves[candidate])]
        series.append(
            _series(name(candidate), look, points)
            | {"link": f"/candidates/{candidate.id}", "color": hue(candidate)}
        )
    chart: Chart = {"x": STEPS, "series": series, "legend": False}
    if job.preflight:
        training = job.preflight.training
        chart["range"] = [0, training.updates * training.steps_per_update]
    return chart | _levels(job)


def hue(candidate: Candidate) -> int:
    """The palette entry that ties a table's row to its curve."""
    return candidate.slot % 8


def training(job: JobDetail, candidates: Sequence[CandidateDetail]) -> Chart:
    """The score of every policy that was trained on these candidates."""
    series = []
    for color, candidate in enumerate(candidates):
        for curve in candidate.curves:
            searched = curve.purpose == "search"
            label = name(candidate) if searched else f"{name(candidate)}, fresh seeds"
            points = [(point.steps, point.score) for point in _thinned(curve.points)]
            series.append(_series(label, "strong" if searched else "thin", points, color))
    return {"x": STEPS, "series": series} | _levels(job)


def terms(candidate: CandidateDetail) -> dict[str, Chart]:
    """A small chart for each term's mean per step, by the term's name."""
    points = _thinned(candidate.curves[0].points) if candidate.curves else []
    names = dict.fromkeys(term for point in points for term in point.terms)
    return {
        term: _small(term, [(p.steps, p.terms[term]) for p in points if term in p.terms])
        for term in names
    }


def vitals(candidate: CandidateDetail) -> dict[str, Chart]:
    """Small charts of what is measured beside the terms, by title."""
    points = _thinned(candidate.curves[0].points) if candidate.curves else []
    readers: dict[str, Callable[[Any], float]] = {
        "Total reward": lambda point: point.reward,
        "Progress": lambda point: point.progress,
        "Episode seconds": lambda point: point.episode_seconds,
        "Exploration noise": lambda point: point.action_std,
    }
    return {
        title: _small(title, [(point.steps, read(point)) for point in points], color=1)
        for title, read in readers.items()
        if points
    }


def _small(label: str, points: Sequence[tuple[float, float]], color: int = 0) -> Chart:
    return {"x": STEPS, "series": [_series(label, "line", points, color)], "legend": False}


def _series(
    label: str, look: str, points: Sequence[tuple[float, float | None]], color: int = 0
) -> Json:
    values = [None if y is None else float(f"{y:.5g}") for _, y in points]
    return {"label": label, "look": look, "color": color, "x": [x for x, _ in points], "y": values}


def _thinned(points: list[Any]) -> list[Any]:
    """Evenly spaced points, the last one among them."""
    return points[:: -(1 + len(points) // MOST_POINTS)][::-1]


def _levels(job: JobDetail) -> Chart:
    """The baseline's score. Until it has one, what doing nothing useful scores."""
    if job.baseline and job.baseline.confirmed:
        return {"level": {"label": "baseline", "y": job.baseline.confirmed.mean}}
    if job.baseline and job.baseline.score is not None:
        return {"level": {"label": "baseline so far", "y": job.baseline.score}}
    if job.preflight and job.preflight.random_score is not None:
        floor = max(job.preflight.random_score, job.preflight.zero_score or 0)
        return {"level": {"label": "zero or random actions", "y": floor}}
    return {}
