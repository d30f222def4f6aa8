"""Auto MC-Reward: a Designer whose signs alone count, a Critic, and a Trajectory Analyzer."""

import re
from dataclasses import replace

from rewardsmith.prompts.brief import Brief
from rewardsmith.prompts.desk import Desk, Draft
from rewardsmith.prompts.signs import keep_only_signs

CRITIC_ROUNDS = 3
_VERDICT = re.compile(r"verdict\W{0,12}(approve|revise)", re.IGNORECASE)
_SHORT_REVIEW = r"start: /[^\n]{10,240}\nVERDICT: (APPROVE|REVISE)/"


def analyze_trajectories(desk: Desk) -> Brief:
    """The brief, with the Analyzer's reading of the best policy's worst episodes."""
    if desk.brief.incumbent is None:
        return desk.brief
    reply = desk.ask("analyzer", desk.prompt(*_templates("analyzer", "analyze")))
    return desk.brief.model_copy(update={"advice": reply.text.strip() if reply else ""})


def design(desk: Desk) -> Draft:
    draft = _write(desk, "designer")
    # A weak critic seldom approves, and each of its rounds is slow.
    for turn in range(1, (1 if desk.small else CRITIC_ROUNDS) + 1):
        objections = _objections(desk, draft, turn) if draft.checked.valid else None
        if objections is None:
            break
        revised = _write(desk, f"revision-{turn}", (draft.checked.code, objections))
        if not revised.checked.valid:
            break
        draft = replace(draft, checked=revised.checked)
    return draft


def wants_revision(review: str) -> bool:
    """The last verdict counts. A review without one holds nothing up."""
    verdicts = _VERDICT.findall(review)
    return bool(verdicts) and verdicts[-1].lower() == "revise"


def _write(desk: Desk, role: str, revising: tuple[str, str] | None = None) -> Draft:
    return desk.design(
        *_templates("designer", "design"),
        desk.brief.ranked[:1],
        role=role,
        signs_only=True,
        translate=keep_only_signs,
        revising=revising,
    )


def _objections(desk: Desk, draft: Draft, turn: int) -> str | None:
    prompt = desk.prompt(*_templates("critic", "review"), checked=draft.checked, turn=turn)
    review = desk.ask(
        f"critic-{turn}", replace(prompt, grammar=_SHORT_REVIEW if desk.small else None)
    )
    return review.text.strip() if review and wants_revision(review.text) else None


def _templates(system: str, user: str) -> tuple[str, str]:
    return f"auto_mc_reward/{system}.j2", f"auto_mc_reward/{user}.j2"
