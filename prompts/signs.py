"""The rule of `auto-mc-reward`, written into the code: sign(sparse) + 0.1 sign(dense)."""

import ast
from collections.abc import Iterator

from rewardsmith.envs.language.outline import Outline, Refusal
from rewardsmith.envs.language.source import extract
from rewardsmith.prompts.desk import Unreadable

_WEIGHTS = {"sparse": "", "dense": "0.1 * "}
_FORMAT = 'end the function with `return {"sparse": sparse, "dense": dense}`'


def keep_only_signs(reply: str) -> str:
    """The reply's code, with every `return` of its reward reduced to the two signs."""
    code = extract(reply).code
    try:
        function = Outline(code).function
    except Refusal:
        return reply  # The validator refuses it too, and says why.

    # Positions count UTF-8 bytes. Later statements are replaced first, so the earlier ones hold.
    lines = code.encode().splitlines(keepends=True)
    for statement in reversed(list(_returns(function))):
        first, last = statement.lineno - 1, (statement.end_lineno or 0) - 1
        indent = " " * statement.col_offset
        parts = [
            f'{indent}    "{part}": {_WEIGHTS[part]}torch.sign({" + ".join(terms)}),\n'
            for part, terms in _parts(code, statement).items()
        ]
        signed = f"return {{  # only the signs count\n{''.join(parts)}{indent}}}"
        before, after = (
            lines[first][: statement.col_offset],
            lines[last][statement.end_col_offset :],
        )
        lines[first : last + 1] = [before + signed.encode() + after]
    return b"".join(lines).decode()


def _returns(node: ast.AST) -> Iterator[ast.Return]:
    """In source order, without those of inner functions."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.expr):
            yield from _returns(child)


def _parts(code: str, statement: ast.Return) -> dict[str, list[str]]:
    """The expressions that add up to each part. `dense_approach` counts towards `dense`."""
    result = statement.value
    if isinstance(result, ast.Name):
        return {part: [f'{result.id}["{part}"]'] for part in _WEIGHTS}
    if not isinstance(result, ast.Dict):
        raise Unreadable(code, statement.lineno, _FORMAT)

    values: dict[str, list[ast.expr]] = {part: [] for part in _WEIGHTS}
    for key, value in zip(result.keys, result.values, strict=True):
        name = str(key.value).lower() if isinstance(key, ast.Constant) else ""
        part = next((part for part in _WEIGHTS if part in name), None)
        if part is None:
            raise Unreadable(code, value.lineno, f"only two terms are allowed: {_FORMAT}")
        if not (isinstance(value, ast.Constant) and value.value == 0):
            values[part].append(value)
    try:
        return {
            part: [f"({ast.unparse(t)})" for t in terms] if len(terms) > 1 else [_bare(terms[0])]
            for part, terms in values.items()
            if terms
        }
    except RecursionError:
        raise Unreadable(code, statement.lineno, "this expression is nested too deeply") from None


def _bare(value: ast.expr) -> str:
    """Without a sign that the model copied from an earlier reward."""
    match value:
        case ast.Call(function, [inner], []) | ast.BinOp(
            ast.Constant(0.1), ast.Mult(), ast.Call(function, [inner], [])
        ) if ast.unparse(function) == "torch.sign":
            return ast.unparse(inner)
    return ast.unparse(value)
