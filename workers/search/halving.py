"""The race's rules: successive halving, decided as soon as the outcome is certain.

A decision never depends on the order in which results arrive. An entrant goes on once it would
make the cut even if all who are still to come beat it, and stops once it cannot make the cut.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rewardsmith.core.schemas.job import Training

# (share of the training done, share of the round's entrants that go on, fewest that go on)
# A round with no more than the fewest passes whole: early marks are noisy, and only a large round
# can spare a good entrant.
RUNGS = ((1 / 16, 1 / 2, 8), (1 / 8, 1 / 4, 4), (1 / 4, 1 / 8, 2), (1 / 2, 1 / 16, 2))
# Scores in one band count as equal. A band is this wide near zero, and this share of a large score.
BAND_WIDTH, BAND_SHARE = 0.02, 0.05

Move = Literal["queued", "stopped"]


class Rung(NamedTuple):
    steps: int
    share: float
    fewest: int

    def places(self, entrants: int) -> int:
        return max(self.fewest, math.ceil(self.share * entrants))


class Mark(NamedTuple):
    """An entrant's training averages at a rung."""

    score: float
    progress: float

    def rank(self) -> tuple[float, ...]:
        band = round(math.asinh(self.score * BAND_SHARE / BAND_WIDTH) / BAND_SHARE)
        return band, self.progress, self.score

    def promise(self) -> tuple[float, ...]:
        """The order that favours late starters, whose progress rises before their score."""
        return self.progress, self.score


@dataclass
class Entrant:
    id: str
    round: int
    status: str  # its trial's
    steps: int
    marks: dict[int, Mark]  # by the rung's steps


def rungs_of(training: Training) -> list[Rung]:
    """Where trainings pause. A very short one has fewer rungs."""
    by_update: dict[int, Rung] = {}
    for done, share, fewest in RUNGS:
        if 0 < (update := round(done * training.updates)) < training.updates:
            by_update.setdefault(update, Rung(update * training.steps_per_update, share, fewest))
    return list(by_update.values())


def decide(
    entrants: Sequence[Entrant], rungs: Sequence[Rung], expected: dict[int, int]
) -> dict[str, Move]:
    """The new status of each entrant whose fate is certain.

    `expected` gives, by round, how many more entrants may still arrive.
    """
    rounds: dict[int, list[Entrant]] = defaultdict(list)
    for entrant in entrants:
        rounds[entrant.round].append(entrant)

    moves: dict[str, Move] = {}
    for rung in rungs:
        records: list[Mark] = []  # of earlier rounds
        earlier_to_come = 0
        for number, field in sorted(rounds.items()):
            to_come = sum(e.steps < rung.steps and _is_live(e, moves) for e in field)
            if any(e.status == "paused" and e.steps == rung.steps for e in field):
                unknown = _Unknown(expected.get(number, 0), to_come, earlier_to_come)
                moves.update(_judge(field, rung, rung is rungs[-1], records, unknown))
            earlier_to_come += to_come
            reached = [e for e in field if rung.steps in e.marks and e.status != "failed"]
            records += [e.marks[rung.steps] for e in reached]

    hopeful = any(e.status == "finished" or _is_live(e, moves) for e in entrants)
    stopped = [e for e in entrants if moves.get(e.id, e.status) == "stopped" and e.steps in e.marks]
    if stopped and not hopeful and not any(expected.values()):
        # All who went on have failed, and a job needs one finished candidate.
        moves[max(stopped, key=lambda e: (e.steps, e.marks[e.steps].rank())).id] = "queued"
    return moves


class _Unknown(NamedTuple):
    """How many may yet reach a rung."""

    newcomers: int
    of_this_round: int
    of_earlier_rounds: int


def _is_live(entrant: Entrant, moves: dict[str, Move]) -> bool:
    return moves.get(entrant.id, entrant.status) in ("queued", "training", "paused")


def _judge(
    field: list[Entrant], rung: Rung, is_last: bool, records: list[Mark], unknown: _Unknown
) -> Iterator[tuple[str, Move]]:
    """Decide for those of one round who wait at one rung."""
    own = [e.marks[rung.steps] for e in field if rung.steps in e.marks]
    ranks = sorted(mark.rank() for mark in own + records)
    best_promise = max(mark.promise() for mark in own + records)
    own_best_rank = max(mark.rank() for mark in own)
    largest_field = len(field) + unknown.newcomers
    places = rung.places(largest_field)

    for entrant in field:
        if entrant.status != "paused" or entrant.steps != rung.steps:
            continue
        mark = entrant.marks[rung.steps]
        ahead = len(ranks) - bisect_right(ranks, mark.rank())
        leads_its_round = mark.rank() == own_best_rank
        # Each reason to go on: whether it holds so far, and whether anything can still undo it.
        reasons = [
            (len(field) <= rung.fewest, largest_field > rung.fewest),
            (ahead < places, ahead + sum(unknown) >= places),
            (mark.promise() == best_promise, any(unknown)),
            # A refinement of an earlier reward may show its worth only late.
            (leads_its_round and not is_last, unknown.newcomers or unknown.of_this_round),
        ]
        if any(holds and not in_doubt for holds, in_doubt in reasons):
            yield entrant.id, "queued"
        elif not any(holds for holds, _ in reasons):
            yield entrant.id, "stopped"
