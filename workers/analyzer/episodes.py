"""Facts about a policy's evaluation episodes. They are computed where the tensors are."""

import torch
from torch import Tensor

from rewardsmith.core.schemas.analysis import (
    EpisodeFacts,
    EpisodeGroup,
    FailedEpisode,
    Moment,
    TermFacts,
)
from rewardsmith.envs.recording import Recording
from rewardsmith.workers.analyzer.measures import correlation, shares

_SECONDS_BEFORE_FAILURE = (0.5, 0.25, 0.1, 0.0)
_WIDEST_SHOWN, _MOST_SHOWN = 4, 12
_NOT_STATE = ("time", "failed", "action")


def episode_facts(
    recording: Recording, terms: dict[str, Tensor], total: Tensor, failures: list[str], dt: float
) -> EpisodeFacts:
    """`total` and each term are (T, N). `failures` names the rules that `cause` counts through."""
    alive, failed = recording.alive, recording.cause >= 0
    total = _clean(total, alive)
    terms = {name: _clean(term, alive) for name, term in terms.items()}
    lengths = alive.sum(dim=0)
    step = torch.arange(len(alive), device=alive.device)[:, None]
    failing = failed & (step == lengths - 1)
    progress = _clean(recording.progress, alive)

    # Progress orders episodes whose scores tie.
    order = recording.mean_progress.argsort()
    order = order[recording.scores[order].argsort(stable=True)]
    tenth = max(1, len(order) // 10)

    def group(which: Tensor) -> EpisodeGroup:
        steps = int(lengths[which].sum())
        return EpisodeGroup(
            score=_mean(recording.scores[which]),
            seconds=steps * dt / len(which),
            episode_return=float(total[:, which].sum()) / len(which),
            terms={name: float(term[:, which].sum()) / steps for name, term in terms.items()},
        )

    ended_by = {name: (recording.cause == i).nonzero()[:, 0] for i, name in enumerate(failures)}
    ended_by = {name: which for name, which in ended_by.items() if len(which)}
    facts = EpisodeFacts(
        episodes=len(lengths),
        failures={name: len(which) for name, which in ended_by.items()},
        seconds=_mean(lengths) * dt,
        terms=_term_facts(terms, recording),
        reward=_mean(total[alive & ~failing]),
        failing_reward=_mean(total[failing]) if failed.any() else None,
        return_correlation=_correlation(total.sum(dim=0), recording.scores),
        progress_start=_mean(progress[0]),
        progress_end=_mean(progress[alive & (step >= (0.75 * lengths).floor())]),
        best=group(order[-tenth:]),
        worst=group(order[:tenth]),
        last_moments=[
            _last_moments(recording, total, name, int(which[lengths[which].median(dim=0)[1]]), dt)
            for name, which in ended_by.items()
        ],
        motion=_motion(recording),
    )
    if (action := recording.variables.get("action")) is not None:
        facts.action_size = _mean(action[alive].abs())
        facts.jitter = _mean(action.diff(dim=0)[alive[1:]].abs())
        facts.saturation = _mean(action[alive].abs() >= 0.99)
    _add_swings(facts, progress, terms, alive, dt)
    return facts


def _clean(values: Tensor, alive: Tensor) -> Tensor:
    return values.double().nan_to_num(0.0, 0.0, 0.0).where(alive, 0)


def _mean(values: Tensor) -> float:
    return float(values.double().mean().nan_to_num(0.0, 0.0, 0.0))


def _correlation(first: Tensor, second: Tensor) -> float | None:
    return correlation(first.cpu().numpy(), second.nan_to_num(0.0, 0.0, 0.0).cpu().numpy())


def _term_facts(terms: dict[str, Tensor], recording: Recording) -> dict[str, TermFacts]:
    metric = recording.metric[recording.alive]
    signal = metric if metric.min() < metric.max() else recording.progress[recording.alive]
    values = {name: term[recording.alive] for name, term in terms.items()}
    share = shares({name: _mean(term.abs()) for name, term in values.items()})
    return {
        name: TermFacts(
            mean=_mean(term),
            low=float(term.min()),
            high=float(term.max()),
            share=share[name],
            active=_mean(term != 0),
            correlation=_correlation(term, signal),
        )
        for name, term in values.items()
    }


def _state(recording: Recording) -> dict[str, Tensor]:
    return {
        name: values
        for name, values in recording.variables.items()
        if name not in _NOT_STATE and not name.startswith("prev_")
    }


def _motion(recording: Recording) -> dict[str, float]:
    stride = max(1, len(recording.alive) // 50)
    alive = recording.alive[::stride]
    strays = {
        name: _mean((values[::stride] - values[0])[alive].square()) ** 0.5
        for name, values in _state(recording).items()
        if values.is_floating_point()
    }
    return {name: stray for name, stray in strays.items() if stray}


def _last_moments(
    recording: Recording, total: Tensor, cause: str, episode: int, dt: float
) -> FailedEpisode:
    last = int(recording.alive[:, episode].sum()) - 1
    steps = sorted({max(0, last - round(seconds / dt)) for seconds in _SECONDS_BEFORE_FAILURE})
    narrow = [(n, v) for n, v in _state(recording).items() if v[0, 0].numel() <= _WIDEST_SHOWN]
    moments = [
        Moment(
            seconds=round((step + 1) * dt, 6),
            reward=float(total[step, episode]),
            variables={
                name: [float(f"{x:.3g}") for x in values[step, episode].flatten().tolist()]
                for name, values in narrow[:_MOST_SHOWN]
            },
        )
        for step in steps
    ]
    return FailedEpisode(cause=cause, moments=moments)


def _add_swings(
    facts: EpisodeFacts, progress: Tensor, terms: dict[str, Tensor], alive: Tensor, dt: float
) -> None:
    """How much progress goes back and forth, and which term pays for that."""
    change = progress.diff(dim=0).where(alive[1:], 0)
    if not (travelled := float(change.abs().sum())):
        return
    facts.wasted_motion = 1 - float(change.sum(dim=0).abs().sum()) / travelled
    facts.reversals = _mean((change[1:] * change[:-1] < 0)[alive[2:]]) / dt

    # Compare within each episode: near the goal, the same swing moves progress further.
    def centred(values: Tensor) -> Tensor:
        means = values.where(alive[1:], 0).sum(dim=0) / alive[1:].sum(dim=0).clamp(min=1)
        return (values - means)[alive[1:]]

    level, signals = centred(progress[1:]), [centred(change.abs()), centred(change.clamp(min=0))]
    strongest = 0.3
    for name, term in terms.items():
        # A term that charges for the way back what it paid for the way there cannot be farmed.
        if facts.terms[name].share < 0.2 or term.sum() < 0.5 * term.abs().sum():
            continue
        pay = centred(term[1:])
        for_moving = max(_correlation(pay, signal) or 0 for signal in signals)
        if for_moving > max(strongest, _correlation(pay, level) or 0):
            facts.swing_term, strongest = name, for_moving
