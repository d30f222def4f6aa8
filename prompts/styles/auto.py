"""The default: half of a round fresh and half derived, one crossover, an angle for each slot."""

from rewardsmith.prompts.brief import Attempt, Brief
from rewardsmith.prompts.desk import Desk, Draft

FRESH_ANGLES = (
    "the design that you would bet on if only one could be trained.",
    "the score made smooth at two or three widths, from the starting error down to inside its "
    "tolerance, with almost nothing else.",
    "pay for the rate of progress, and for the velocity that a good controller would have in "
    "this state, slowing as it arrives.",
    "think through the physics of how this body does the task, and pay for the intermediate "
    "quantities that make it possible.",
    "multiply bounded factors, so that the reward is high only when every requirement holds.",
    "split the task into stages, each unlocked by the state and each worth more than the last.",
    "name the lazy or reckless behaviour that training would find first, and build the reward "
    "so that it pays least.",
    "the fastest learning: errors that enter linearly and never saturate, and no penalty that "
    "discourages moving.",
)
DERIVED_ANGLES = (
    "the one change that the diagnosis supports best, made large enough to show in the score.",
    "keep the form and retune it. Move widths and weights by factors of two to five, towards the "
    "errors that the trained policy still makes.",
    "remove the terms that are flat or work against the score, and strengthen the one that "
    "follows it most closely.",
    "add the one signal that is missing at the point where the worst episodes go wrong.",
    "make the same behaviour arrive sooner, both in training and within an episode.",
)
NOTHING_LEARNED = (
    "Nothing so far beats zero or random actions. Change course: find the first thing that a "
    "random policy must discover, pay densely for it, and drop whatever punishes trying."
)
NO_GAIN = (
    "The last round did not clearly raise the best score. Small changes are used up: question an "
    "assumption that the rewards so far share, and change the behaviour that is paid for."
)
_CLEAR_GAIN = 0.02


def design(desk: Desk) -> Draft:
    brief = desk.brief
    parents, angle = plan(brief, desk.slot)
    if desk.small and parents:
        # A local model reads a prompt once for all the slots that share it.
        parents = brief.ranked[:1]
    return desk.design(
        "auto/system.j2", "auto/user.j2", parents, angle=angle, stalled=stagnation(brief)
    )


def plan(brief: Brief, slot: int) -> tuple[list[Attempt], str]:
    """A slot's parents and angle. The derived slots come first, and the second is the crossover."""
    ranked = brief.ranked
    derived = -(-brief.slots // (4 if stagnation(brief) else 2)) if ranked else 0
    turns = brief.iteration - 1
    if slot >= derived:
        return [], FRESH_ANGLES[(slot + turns * (brief.slots - derived)) % len(FRESH_ANGLES)]
    if slot == 1 and len(ranked) > 1:
        return ranked[:2], ""
    # The runner-up gets every fourth slot: one training is a noisy judge.
    parent = ranked[1] if slot % 4 == 3 and len(ranked) > 1 else ranked[0]
    if slot == 0:
        return [parent], DERIVED_ANGLES[0]
    others = DERIVED_ANGLES[1:]
    return [parent], others[(slot + 2 * turns) % len(others)]


def stagnation(brief: Brief) -> str:
    """What to tell the model when the search has stopped gaining; else nothing."""
    best = brief.incumbent
    if best is None:
        return ""
    score = best.score or 0.0
    floors = [
        s for s in (brief.preflight.zero_score, brief.preflight.random_score) if s is not None
    ]
    if floors and not _clearly_above(score, max(floors)):
        return NOTHING_LEARNED
    earlier = [a for a in brief.ranked if a.iteration < brief.iteration - 1]
    if earlier and not _clearly_above(score, earlier[0].score or 0.0):
        return NO_GAIN
    return ""


def _clearly_above(score: float, other: float) -> bool:
    return score > other + _CLEAR_GAIN * abs(other)
