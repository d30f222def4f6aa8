"""Language to Rewards: a Motion Descriptor fills a form, and a Reward Coder turns it into calls."""

from dataclasses import replace
from functools import partial

from rewardsmith.prompts.desk import Desk, Draft
from rewardsmith.prompts.motion.body import Body
from rewardsmith.prompts.motion.compiler import compile_calls, manual
from rewardsmith.prompts.motion.grammar import calls_grammar

# Equal forms compile to equal rewards, so each slot reads the task in its own way.
READINGS = (
    "the motion that you find most natural for this body",
    "the bare task, with as few lines as can express it",
    "the task, with the secondary aims that make it stable",
    "the task, with tolerances tighter than the score needs",
    "the task, with generous tolerances that a clumsy policy can already feel",
    "a different way for this body to do the task than the obvious one",
    "the task, with the intermediate aims that lead up to it",
    "a brisk, energetic version of the motion",
)


def design(desk: Desk) -> Draft:
    body = Body(desk.brief)
    parents = desk.brief.ranked[:1]
    reading = READINGS[(desk.slot + desk.brief.iteration - 1) % len(READINGS)]
    prompt = desk.prompt("l2r/descriptor.j2", "l2r/describe.j2", body=body, reading=reading)
    form = desk.ask("descriptor", prompt)
    motion = form.text.strip() if form else ""

    prompt = desk.prompt("l2r/coder.j2", "l2r/code.j2", body=body, api=manual(body), motion=motion)
    prompt = replace(prompt, reply_start="```python\n", grammar=calls_grammar(body))
    draft = desk.write("coder", prompt, partial(compile_calls, body))
    return Draft(draft.checked, motion or draft.rationale, parents)
