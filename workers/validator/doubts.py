"""The warnings: what a reward that runs correctly will probably teach badly."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rewardsmith.core.schemas.check import Finding
from rewardsmith.workers.analyzer.measures import correlation, worth_of_going_on
from rewardsmith.workers.validator.run import Run
from rewardsmith.workers.validator.states import States, take

# How many times the other terms' spread a term may have: one that follows the task, and any other.
_LEADS, _DROWNS = 1000, 10
_NEGLIGIBLE = 1e-5


def doubts(run: Run, states: States) -> list[Finding]:
    return [
        Finding(level="warning", code=code, line=run.reward.outline.term_line(term), message=text)
        for find in (_reversed, _failing_pays, _idle_terms, _drowning)
        for code, term, text in find(run, states)
    ]


Doubts = Iterator[tuple[str, str, str]]
"""The kind, the term to blame, and the message."""


def _spread(values: Tensor, states: States) -> float:
    """Over the states that a policy meets on its way to the goal."""
    parts = [states.parts[name] for name in ("typical", "near") if name in states.parts]
    return float(torch.cat([values[part] for part in parts]).double().std())


def _agreement(values: Tensor, states: States) -> float:
    """From -1 to 1: whether the values fall or rise with the metric."""
    typical = values[states.parts["typical"]]
    metric = states.preflight.metric
    if metric and "goal" in states.parts:
        # A state and its twin at the goal differ in nothing else, which no correlation can offer.
        places = ("typical", "goal", "arrival")
        twins = [slice(p.start, p.start + states.twins) for p in map(states.parts.get, places) if p]
        before, after = (states.evaluate(metric.expr, take(states.rows, t)) for t in twins[:2])
        if before is not None and after is not None and before.ndim == 2:
            improved = after[-1].float() > before[-1].float()
            # A reward for progress pays on arrival only, so the better of the two counts.
            gain = torch.maximum(values[twins[1]], values[twins[2]]) - values[twins[0]]
            if improved.float().mean() > 0.5 and gain[improved].any():
                return float(gain[improved].sign().mean())
    return correlation(typical.numpy(), states.progress.numpy()) or 0.0


def _direction(values: Tensor, states: States) -> float:
    """As `_agreement`, but values that ignore where the robot is are judged by where it heads."""
    agreement = _agreement(values, states)
    if abs(agreement) > 0.5:
        return agreement
    # By rank, since a few violent steps would otherwise decide.
    series = (values[states.parts["typical"]], states.advance)
    return correlation(*(each.unique(return_inverse=True)[1].numpy() for each in series)) or 0.0


def _reversed(run: Run, states: States) -> Doubts:
    if _direction(run.total, states) < -0.5:
        terms = run.trained_terms
        worst = min(terms, key=lambda t: _direction(terms[t], states) * _spread(terms[t], states))
        cause = "the reward falls as the metric rises, so it teaches the opposite of the task"
        yield "reversed", worst, f"{cause}; check the sign of {worst!r}"


def _failing_pays(run: Run, states: States) -> Doubts:
    if "failing" not in states.parts:
        return
    edges = states.parts["edges"]
    recorded = run.total[edges][states.rows["failed"][-1, edges]]
    failing = float((recorded if len(recorded) else run.total[states.parts["failing"]]).median())
    per_step = float(run.total[states.parts["typical"]].median())
    going_on = worth_of_going_on(per_step, states.preflight)
    if failing > going_on + abs(per_step):
        cause = (
            f"failing early pays better than going on: a failing step pays {failing:.3g}, and "
            f"going on at {per_step:.3g} a step is worth {going_on:.3g}"
        )
        fix = f"add a constant above {-per_step:.2g} to every step, or a larger penalty on `failed`"
        yield "failing-pays", "total", f"{cause}; {fix if per_step < 0 else 'pay less on failure'}"


def _idle_terms(run: Run, states: States) -> Doubts:
    reach = "the goal included" if "goal" in states.parts else "though none is known to be the goal"
    largest = float(run.total[states.parts["typical"]].abs().max())
    for name, values in run.terms.items():
        if run.replayed and name in run.replayed[1]:
            values = torch.cat([values, run.replayed[1][name]])
        low, high = float(values.min()), float(values.max())
        if low == high == 0:
            cause = f"term {name!r} is zero on every probed state, {reach}"
            yield "never-fires", name, f"{cause}; check its condition, or loosen its threshold"
        elif name not in run.trained_terms:
            continue
        elif low == high and not states.preflight.failures:
            # Where episodes can end early, a constant is a reward for staying alive.
            cause = f"term {name!r} is always {low:.3g}, so it teaches nothing"
            yield "dead-term", name, f"{cause}; make it depend on the state, or remove it"
        elif low != high and max(-low, high) < _NEGLIGIBLE * largest:
            cause = f"term {name!r} never exceeds {max(-low, high):.2g}, too little to matter"
            yield "dead-term", name, f"{cause}; raise its weight or widen it, or remove it"


def _drowning(run: Run, states: States) -> Doubts:
    spreads = {name: _spread(values, states) for name, values in run.trained_terms.items()}
    loudest = max(spreads, key=spreads.__getitem__)
    rest = sum(spread for name, spread in spreads.items() if name != loudest)
    # Terms that build up in memory are still small after the few steps that were probed.
    if rest and not run.replayed and (ratio := spreads[loudest] / rest) > _DROWNS:
        leads = _agreement(run.trained_terms[loudest], states) > 0.5
        if ratio > _LEADS or not leads:
            cause = f"term {loudest!r} varies {ratio:,.0f} times as much as all the others together"
            yield "drowns", loudest, f"{cause}, so they hardly count; lower its weight"
