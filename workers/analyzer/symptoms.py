"""The ways in which a reward goes wrong in training, each recognised from computed facts."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median

from rewardsmith.core.schemas.analysis import EpisodeFacts, Symptom, TermTrend
from rewardsmith.core.schemas.heat import CurvePoint
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.workers.analyzer.measures import worth_of_going_on

# Of the way from idle or random actions to the top of the metric.
LEARNED, SOLVED = 0.05, 0.6

Found = Iterator[tuple[str, str]]


@dataclass
class Evidence:
    curve: list[CurvePoint]
    trends: dict[str, TermTrend]
    facts: EpisodeFacts | None
    score: float
    preflight: Preflight

    @property
    def floor(self) -> float:
        """What zero or random actions score."""
        return max(self.preflight.zero_score or 0.0, self.preflight.random_score or 0.0)

    def gain(self, score: float) -> float:
        """0 at the floor, and 1 where most metrics top out: at 1, or at 0 if they are costs."""
        floor = self.floor
        top = 0.0 if floor < 0 else 1.0 if floor < 1 else 2 * floor
        return (score - floor) / (top - floor)

    @property
    def late(self) -> list[CurvePoint]:
        return self.curve[-max(1, len(self.curve) // 5) :]

    @property
    def largest_term(self) -> str:
        terms = (self.facts and self.facts.terms) or self.trends
        return max(terms, key=lambda name: terms[name].share, default="total")


def symptoms(evidence: Evidence) -> list[Symptom]:
    """The likeliest cause comes first."""
    finders = (_failing, _oscillation, _stillness, _hacking, _dead_terms, _actions, _course)
    return [Symptom(code=c, message=m) for find in finders for c, m in find(evidence)]


def _failing(evidence: Evidence) -> Found:
    preflight, facts = evidence.preflight, evidence.facts
    full = preflight.horizon * preflight.dt
    if facts:
        counts, seconds, per_step = facts.failures, facts.seconds, facts.reward
        if sum(counts.values()) < 0.25 * facts.episodes or not counts:
            return
        seen = f"{sum(counts.values())} of {facts.episodes} episodes fail"
    elif evidence.curve and any((last := evidence.curve[-1]).failures.values()):
        counts, seconds, per_step = last.failures, last.episode_seconds, last.reward
        if seconds > 0.6 * full:
            return
        seen = "Most episodes fail"
    else:
        return
    cause = max(counts, key=counts.__getitem__)
    seen += f", mostly by {cause}, and an episode lasts {seconds:.2g} s of {full:.3g} s."
    going_on = worth_of_going_on(per_step, preflight)
    if facts and facts.failing_reward is not None and facts.failing_reward > going_on:
        why = (
            f"The reward pays for crashing: the failing step pays {facts.failing_reward:.3g}, "
            f"while going on at {per_step:.3g} a step is worth {going_on:.3g}."
        )
        fix = "Make every ordinary step pay more than zero, and a failing step less."
        yield "crashing-pays", f"{seen} {why} {fix}"
    elif not facts and per_step < 0:
        why = f"Steps pay {per_step:.3g} on average, so ending an episode early may be a gain."
        yield "failing", f"{seen} {why} Make every ordinary step pay more than zero."
    else:
        yield "failing", f"{seen} Penalise the approach to {cause}, before it happens."


def _oscillation(evidence: Evidence) -> Found:
    facts = evidence.facts
    if not facts or not facts.terms or evidence.gain(evidence.score) >= SOLVED:
        return
    term = facts.swing_term
    # Steady swinging pays steadily, so a large term that ignores the task is a suspect too.
    largest = facts.terms[evidence.largest_term]
    gain = evidence.gain(evidence.score)
    # Even a sound term's correlation with a rare success grows only as the root of its rate.
    weak = max(0.1, 0.7 * max(gain, 0) ** 0.5)
    off_task = largest.mean > 0 and largest.correlation is not None and largest.correlation < weak
    if not term and off_task and facts.action_size > 0.3 and gain < 0.2:
        term = evidence.largest_term
    if term and (facts.wasted_motion > 0.7 or facts.jitter > 1):
        seen = (
            f"The policy oscillates: it turns towards and away from the goal {facts.reversals:.2g} "
            f"times a second and undoes {facts.wasted_motion:.0%} of its movement."
        )
        why = f"It farms term {term!r}, which pays for the swings."
        fix = "Charge as much for moving away as approaching pays, or pay for being at the goal."
        yield "oscillating", f"{seen} {why} {fix}"


def _stillness(evidence: Evidence) -> Found:
    facts = evidence.facts
    if not facts or evidence.gain(evidence.score) >= LEARNED:
        return
    if sum(facts.failures.values()) > 0.5 * facts.episodes:
        return
    spans = {v.name: v.high - v.low for v in evidence.preflight.variables if v.high > v.low}
    moved = [stray / spans[name] for name, stray in facts.motion.items() if name in spans]
    drift = abs(facts.progress_end - facts.progress_start)
    idle = facts.action_size < 0.1 or (median(moved or [0]) < 0.04 and facts.jitter < 0.2)
    if idle and drift <= max(0.25 * abs(facts.progress_start), 0.02):
        seen = (
            f"The policy stands still: its actions average {facts.action_size:.2g} in size, and "
            f"progress only goes from {facts.progress_start:.2g} to {facts.progress_end:.2g}."
        )
        why = f"Doing nothing pays best, and the largest term is {evidence.largest_term!r}."
        fix = "Weaken what rewards calm or punishes motion, and pay for approaching from afar."
        yield "standing-still", f"{seen} {why} {fix}"


def _hacking(evidence: Evidence) -> Found:
    """The return rises while neither the score nor the progress does."""
    curve, late = evidence.curve, evidence.late
    if len(curve) < 4 or evidence.gain(evidence.score) >= SOLVED:
        return

    def pay(point: CurvePoint) -> float:
        steps = point.episode_seconds / evidence.preflight.dt
        return point.reward * (steps if evidence.preflight.failures else evidence.preflight.horizon)

    # Staggered starts cut the very first episodes short.
    start = curve[len(curve) // 10]
    before, after = pay(start), fmean(map(pay, late))
    score, progress = fmean(p.score for p in late), fmean(p.progress for p in late)
    stalled = evidence.gain(score) - evidence.gain(start.score) < LEARNED
    stalled &= progress - start.progress < 0.25 * abs(start.progress)
    if stalled and after - before > 0.2 * max(abs(before), abs(after)):
        seen = (
            f"Reward hacking: the return rose from {before:.3g} to {after:.3g} while the score "
            f"went from {start.score:.2g} to {score:.2g}."
        )
        rises = {name: value - start.terms.get(name, 0) for name, value in curve[-1].terms.items()}
        term = max(rises, key=rises.__getitem__, default="total")
        why = f"Term {term!r} gained most"
        first, last = start.episode_seconds, curve[-1].episode_seconds
        if evidence.preflight.failures and not first / 2 < last < first * 2:
            why = f"It gained as episodes went from {first:.2g} s to {last:.2g} s"
        yield "reward-hacking", f"{seen} {why}; make the gain impossible without doing the task."


def _dead_terms(evidence: Evidence) -> Found:
    evaluated = evidence.facts.terms if evidence.facts else {}
    for name, trend in evidence.trends.items():
        values = [point.terms.get(name, 0.0) for point in evidence.curve]
        values += [evaluated[name].low, evaluated[name].high] if name in evaluated else []
        low, high = min(values), max(values)
        size = max(-low, high)
        loudest = max(abs(value) for other in evidence.trends.values() for value in other.values)
        if size == 0:
            cause = "never fired. Loosen its condition, or add a term that leads there"
        elif high - low < 1e-5 * size and not evidence.preflight.failures and len(values) > 1:
            cause = f"was always {low:.3g}. Make it depend on the state, or remove it"
        elif size < 1e-4 * loudest and trend.share < 1e-4:
            cause = f"never exceeded {size:.2g}. Widen it or raise its weight, or remove it"
        else:
            continue
        yield "dead-term", f"Term {name!r} is dead: it {cause}."


def _actions(evidence: Evidence) -> Found:
    facts = evidence.facts
    if facts and facts.jitter > 0.4:
        seen = f"The actions jitter, changing by {facts.jitter:.2g} a step."
        yield "jitter", f"{seen} A small penalty on action - prev_action smooths them."
    if facts and facts.saturation > 0.5:
        seen = f"{facts.saturation:.0%} of the actions are saturated at their limit."
        yield "saturated-actions", f"{seen} A small penalty on their square leaves room to steer."


def _course(evidence: Evidence) -> Found:
    curve = evidence.curve
    if len(curve) < 4:
        return
    peak = max(curve, key=lambda point: point.score)
    final = fmean(point.score for point in evidence.late)
    earlier = curve[len(curve) * 2 // 3].score
    if evidence.gain(peak.score) > 0.2 and evidence.gain(final) < 0.6 * evidence.gain(peak.score):
        seen = f"The score peaked at {peak.score:.2g} after {peak.steps:,} steps, then fell."
        yield "collapse", f"{seen} Something other than the task pays more in the long run."
    elif evidence.gain(curve[-1].score) > max(LEARNED, 1.3 * evidence.gain(earlier)):
        seen = "The score was still rising at the end."
        yield "still-improving", f"{seen} A stronger signal early on would get there sooner."
