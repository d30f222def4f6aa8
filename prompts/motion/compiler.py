"""Turning a Reward Coder's calls into reward code. The calls are parsed and never run."""

import ast
import inspect
import re
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from rewardsmith.core.errors import RewardError, unknown_name
from rewardsmith.envs.language.outline import UNPARSABLE
from rewardsmith.prompts.desk import Unreadable
from rewardsmith.prompts.motion.body import Body
from rewardsmith.prompts.motion.primitives import Motion, Term
from rewardsmith.prompts.render import one_line, render

MAX_CHARACTERS = 8000
_BLOCK = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)
_FINITE = ConfigDict(allow_inf_nan=False)
_SMOOTHNESS = Term(0.05, "torch.exp(-(action - prev_action).square().mean(dim=-1))", True)


def _calls_in(reply: str) -> str:
    """The reply's last code block, or all of a reply that has none."""
    blocks = _BLOCK.findall(reply.replace("\r\n", "\n"))
    return inspect.cleandoc("\n" + (blocks[-1] if blocks else reply))


def compile_calls(body: Body, reply: str) -> str:
    calls = _calls_in(reply)
    if len(calls) > MAX_CHARACTERS:
        raise Unreadable("", None, f"the calls are over {MAX_CHARACTERS:,} characters: make fewer")
    try:
        tree = ast.parse(calls)
        statements = {
            statement: ast.unparse(statement)
            for statement in tree.body
            if not isinstance(statement, ast.Import | ast.ImportFrom)
        }
    except UNPARSABLE as error:
        line = getattr(error, "lineno", None)
        raise Unreadable(calls, line, "this is not Python: write one plain call a line") from None

    motion = Motion(body)
    groups = []
    for statement, source in statements.items():
        before = len(motion.terms)
        try:
            _apply(motion, statement)
        except RewardError as error:
            raise Unreadable(calls, statement.lineno, str(error)) from None
        groups.append((source, dict(list(motion.terms.items())[before:])))
    main_weight = sum(term.weight for term in motion.terms.values() if not term.secondary)
    if not main_weight:
        raise Unreadable(calls, None, "no call sets a main aim; write one that is not secondary")
    groups.append(("part of every motion", {"smoothness": _SMOOTHNESS}))

    values = [motion.gait, *(term.value for _, terms in groups for term in terms.values())]
    words = set(re.findall(r"(?<![.\w])\w+", " ".join(values)))
    offered = [*body.variables, *(f"prev_{name}" for name in body.variables), "dt", "memory"]
    return render(
        "l2r/reward.j2",
        groups=groups,
        main_weight=main_weight,
        gait=motion.gait,
        uses_closeness="closeness" in words,
        parameters=[name for name in offered if name in words],
    )


def manual(body: Body) -> dict[str, str]:
    """Each available call's signature, with what it does."""
    entries = {}
    for name, call in Motion(body).primitives.items():
        parameters = inspect.signature(call).parameters.values()
        plain = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
        entries[f"{name}{plain}"] = one_line(call.__doc__ or "")
    return entries


def _apply(motion: Motion, statement: ast.stmt) -> None:
    match statement:
        case ast.Expr(ast.Call(ast.Name(name), positional, keywords)):
            pass
        case _:
            raise RewardError("write only calls of the listed functions, one a line")
    if name not in motion.primitives:
        raise RewardError(unknown_name("function", name, motion.primitives))
    primitive = motion.primitives[name]
    try:
        # Bound by name, so that an error names the argument.
        bound = inspect.signature(primitive).bind(
            *map(_argument, positional), **{str(k.arg): _argument(k.value) for k in keywords}
        )
    except TypeError as error:
        raise RewardError(f"{name}: {error}") from None
    try:
        validate_call(primitive, config=_FINITE)(**bound.arguments)  # type: ignore[call-overload]
    except ValidationError as error:
        cause = error.errors()[0]
        raise RewardError(f"{name}: {cause['loc'][0]}: {cause['msg']}") from None


def _argument(node: ast.expr) -> Any:
    # Models often leave the quotes off a quantity.
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        return ast.unparse(node)
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise RewardError("arguments must be plain numbers, names or lists, not formulas") from None
