"""Exact replacements for the mistakes that small models make most."""

import ast
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches

from rewardsmith.envs.language import allowlist
from rewardsmith.envs.language.outline import UNPARSABLE, Refusal, entry_function, supplied

Edits = Mapping[ast.expr, str]
"""Nodes of a tree, and the source to put in their place."""

_NORMS = ("norm", "vector_norm")
_TOTALS = ("sum", "mean", "nansum", "nanmean", "prod", "any", "all")
_SPREADS = {
    "max": "amax",
    "min": "amin",
    "amax": "amax",
    "amin": "amin",
    "std": "std",
    "var": "var",
}
REDUCTIONS = {*_NORMS, *_TOTALS, *_SPREADS, "dot", "median", "quantile", "logsumexp"}
_QUANTITY = re.compile(r"(?<![a-z])(pos|vel|acc|quat|torque|force)")


def operands(call: ast.Call) -> list[ast.expr]:
    """The arguments of `torch.f(x, y)` or `x.f(y)`, starting with x."""
    if isinstance(call.func, ast.Attribute):
        owner = ast.unparse(call.func.value)
        if owner not in ("torch", "torch.linalg"):
            return [call.func.value, *call.args]
    return call.args


def method_call(value: ast.expr, method: str) -> str:
    """The source of `value.method`, with brackets where they are needed."""
    return ast.unparse(ast.Attribute(value, method))


def over_last_axes(value: ast.expr, reduction: str, axes: int) -> str:
    """The source that reduces `value`, which has `axes` axes, to (N,)."""
    return method_call(value, f"{'flatten(1).' if axes > 2 else ''}{reduction}(dim=-1)")


def per_environment(call: ast.Call, reduction: str, axes: int) -> str | None:
    """What a reduction over the environments was meant to be, where that is clear."""
    match operands(call):
        case [a, b] if reduction == "dot":
            product = ast.BinOp(a, ast.Mult(), b)
            return over_last_axes(product, "sum", axes) if axes > 1 else ast.unparse(product)
        case [value, *_] if reduction in _NORMS:
            return over_last_axes(value, "norm", axes) if axes > 1 else method_call(value, "abs()")
        case [value, *_] if reduction in _TOTALS:
            return over_last_axes(value, reduction, axes) if axes > 1 else ast.unparse(value)
        case [value, *_] if reduction in _SPREADS and axes > 1:
            return over_last_axes(value, _SPREADS[reduction], axes)
    return None


def apply_edits(tree: ast.Module, edits: Edits) -> str:
    """The tree's source with the edits made. This changes the tree."""

    class Editor(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if isinstance(node, ast.expr) and node in edits:
                return ast.parse(edits[node], mode="eval").body
            return self.generic_visit(node)

    return ast.unparse(Editor().visit(tree)) + "\n"


def mend_parameters(code: str, variables: Collection[str]) -> str | None:
    """The code with near-miss names corrected, and with just the variables that it uses."""
    try:
        tree = ast.parse(code)
        function = entry_function(tree)
        undefined = allowlist.undefined_names(allowlist.compile_tree(tree))
    except (*UNPARSABLE, Refusal):
        return None
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    used = dict.fromkeys(node.id for node in names)
    wanted = [name for name in [*supplied(function), *undefined] if name in used]
    if len(wanted) > len(variables):
        return None
    meant = {name: _meant_by(name, variables) for name in wanted}
    if not all(meant.values()) or function.args.defaults or function.args.kwonlyargs:
        return None
    for node in names:
        node.id = meant.get(node.id, [node.id])[0]
    parameters = dict.fromkeys(matches[0] for matches in meant.values())
    function.args.args = [ast.arg(name) for name in parameters]
    return ast.unparse(tree) + "\n" if len(parameters) == len(meant) else None


def _meant_by(name: str, variables: Collection[str]) -> list[str]:
    """The nearest variable, if any. `target_vel` is spelt like `target_pos`, but is no typo."""
    named = set(_QUANTITY.findall(name))

    def fits(variable: str) -> bool:
        held = _QUANTITY.findall(variable)
        return not (named and held and named.isdisjoint(held))

    return get_close_matches(name, list(filter(fits, variables)), n=1, cutoff=0.7)
