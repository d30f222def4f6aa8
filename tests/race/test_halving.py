import random

import pytest

from rewardsmith.core.schemas.job import Training
from rewardsmith.workers.search.halving import Entrant, Mark, decide, rungs_of

TRAINING = Training(steps=800, envs=5, rollout=2)
RUNGS = rungs_of(TRAINING)
STOPS = [50, 100, 200, 400, 800]


def race(curves, seed=0, rounds=None, fails=()):
    """Run a race with arrivals and results in a random order. Returns how far each entrant got.

    `curves` gives each entrant's marks at the four rungs.
    """
    order, entrants = random.Random(seed), []
    for number, names in enumerate(rounds or [list(curves)], start=1):
        absent = order.sample(names, len(names))
        while events := absent + [e for e in entrants if e.status == "queued"]:
            event = order.choice(events)
            if isinstance(event, str):
                absent.remove(event)
                entrants.append(Entrant(event, number, "queued", 0, {}))
            else:
                event.steps = STOPS[len(event.marks)]
                if event.steps < 800:
                    event.marks[event.steps] = Mark(*curves[event.id][len(event.marks)])
                    event.status = "paused"
                else:
                    event.status = "failed" if event.id in fails else "finished"
            moves = decide(entrants, RUNGS, {number: len(absent)})
            for entrant in entrants:
                entrant.status = moves.get(entrant.id, entrant.status)
    assert all(e.status in ("stopped", "finished", "failed") for e in entrants)
    return {e.id: e.steps for e in entrants}


def steady(scores, prefix=""):
    return {f"{prefix}{i}": [(score, score)] * 4 for i, score in enumerate(scores)}


def paused(name, score, round=1):
    return Entrant(name, round, "paused", 100, {100: Mark(score, score)})


def test_rungs_fall_on_whole_updates_and_before_the_end():
    assert [rung.steps for rung in RUNGS] == STOPS[:4]
    assert [rung.steps for rung in rungs_of(Training(steps=20, envs=5, rollout=2))] == [10]
    assert rungs_of(Training(steps=1)) == []


def test_sixteen_become_eight_four_and_two():
    reached = race(steady([i / 16 for i in range(16)]))
    assert [reached[str(i)] for i in range(16)] == [50] * 8 + [100] * 4 + [200] * 2 + [800] * 2


@pytest.mark.parametrize("pool", range(30))
def test_the_order_of_arrival_changes_nothing(pool):
    draw = random.Random(pool)
    rounds = [[f"{r}-{i}" for i in range(draw.randint(1, 12))] for r in range(3)]
    values = [0, 0, 0.004, 0.3, 0.31, 0.8, -2]
    curves = {
        name: [(draw.choice(values), draw.choice(values)) for _ in RUNGS]
        for names in rounds
        for name in names
    }
    first, *others = (race(curves, seed, rounds) for seed in range(5))
    assert all(other == first for other in others)
    assert 800 in first.values()


def test_ties_are_all_kept():
    assert set(race(steady([0.0] * 8)).values()) == {800}


def test_without_a_progress_signal_scores_still_decide():
    reached = race({str(i): [(i / 1000, 0.0)] * 4 for i in range(8)})
    assert {name for name, steps in reached.items() if steps == 800} == {"6", "7"}


def test_progress_decides_between_scores_near_zero():
    reached = race({str(i): [(0.008 - i / 1000, i)] * 4 for i in range(8)})
    assert {name for name, steps in reached.items() if steps == 800} == {"6", "7"}


def test_a_late_starter_is_kept_for_its_progress():
    assert race(steady([0.1 * i for i in range(1, 8)]) | {"late": [(0, 5)] * 4})["late"] == 800


def test_a_weak_round_gets_only_its_best_to_the_last_rung():
    strong, weak = steady([0.6, 0.7, 0.8, 0.9], "a"), steady([0.0, 0.1, 0.2, 0.3], "b")
    reached = race(strong | weak, rounds=[list(strong), list(weak)])
    assert [reached[name] for name in weak] == [200, 200, 200, 400]


def test_a_small_field_finishes_whatever_came_before():
    strong, weak = steady([0.6, 0.7, 0.8, 0.9], "a"), steady([0.0, 0.1], "b")
    reached = race(strong | weak, rounds=[list(strong), list(weak)])
    assert [reached[name] for name in weak] == [800, 800]


def test_certain_fates_do_not_wait_for_the_rest():
    field = [paused(str(i), i / 10) for i in range(6)]
    moves = {"0": "stopped", "1": "stopped", "4": "queued", "5": "queued"}
    assert decide(field, RUNGS, {1: 2}) == moves
    assert decide(field[:1], RUNGS, {1: 7}) == {}


def test_an_entrant_that_arrives_after_the_cut_is_judged_against_it():
    field = [paused(str(i), 0.5 + i / 10) for i in range(4)]
    for entrant in field:
        entrant.status, entrant.steps = "finished", 800
    late = [paused("weak", 0.1), paused("strong", 0.95)]
    assert decide(field + late, RUNGS, {}) == {"weak": "stopped", "strong": "queued"}


def test_the_best_stopped_entrant_is_revived_when_all_finalists_fail():
    reached = race(steady([i / 8 for i in range(8)]), fails={"7", "6", "5"})
    assert [reached[str(i)] for i in range(8)] == [100] * 4 + [800] * 4
