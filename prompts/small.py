"""The short prompt with which a small model designs, improves and repairs a reward."""

from collections.abc import Sequence

from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.prompts.models.base import Message, Prompt
from rewardsmith.prompts.models.grammar import (
    offered_variables,
    reward_grammar,
    reward_start,
    signs_grammar,
    tidy_reward,
)
from rewardsmith.prompts.render import render


def small_prompt(
    task: str,
    preflight: Preflight,
    *,
    guidance: str = "",
    parent: str = "",
    diagnosis: str = "",
    problems: Sequence[str] = (),
    signs_only: bool = False,
) -> Prompt:
    """One worked example, then the task. What differs between a round's slots comes last.

    `parent` is the code to improve, given its `diagnosis`, or to repair, given its `problems`.
    With `signs_only`, the terms are `dense` and `sparse`, and only their signs will count.
    """
    variables = offered_variables(preflight)
    request = render(
        "small/request.j2",
        task=task,
        variables=variables,
        metric=preflight.metric,
        parent=parent,
        diagnosis=diagnosis,
        problems=problems,
        guidance=guidance,
    )
    return Prompt(
        system=render("small/system.j2"),
        messages=[
            Message("user", render("small/example_request.j2")),
            Message("assistant", render("small/example_reply.j2", signs_only=signs_only)),
            Message("user", request),
        ],
        reply_start=reward_start(variables, signs_only),
        grammar=signs_grammar(variables) if signs_only else reward_grammar(variables, parent),
        tidy=tidy_reward,
    )
