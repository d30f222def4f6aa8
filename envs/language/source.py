"""Finding the reward code in a reply or a file."""

import ast
import re
import textwrap
from typing import NamedTuple

from rewardsmith.core.schemas.base import MAX_CODE_CHARACTERS
from rewardsmith.core.schemas.job import Metric
from rewardsmith.envs.language import allowlist
from rewardsmith.envs.language.outline import ENTRY_NAMES, UNPARSABLE, read_expression

# The export puts the reward between these lines, so an exported file can be given back as it is.
BEGIN_MARK = "# ---- The reward, as it was trained ----"
END_MARK = "# ---- End of the reward ----"

_FENCE = re.compile(r"\s*(```|~~~)")
_ENTRY = re.compile(rf"[ \t]*def ({'|'.join(ENTRY_NAMES)})\b")
_LIKELY_ENTRY = re.compile(r"[ \t]*def \w*reward", re.IGNORECASE)
_FUNCTION = re.compile(r"[ \t]*def \w")
_OUTER = re.compile(r"[^\s#)\]}]")
_STATEMENT = re.compile(
    r"def \w|import \w|from \S+ import |@\w|\w+(, ?\w+)* ?(: ?[\w.]+(\[[^=]*\])? ?)?= ?\S"
)
# Code that was copied from a web page has spaces that Python does not take for spaces.
_PLAIN_CHARACTERS = str.maketrans({"\ufeff": "", "\u200b": "", "\xa0": " ", "\0": "\ufffd"})
_GENERIC_TYPES = ("Dict", "List", "Tuple", "Optional", "Union", "dict", "list", "tuple")
_NUMPY_CONSTANTS = ("pi", "e", "inf")
_DROPPED_DECORATORS = ("script", "compile", "no_grad", "inference_mode")
_MOST_BLOCKS = 8
_LONGEST_TEXT = 4 * MAX_CODE_CHARACTERS


class Source(NamedTuple):
    code: str
    rationale: str
    """The prose around the code."""
    line_offset: int
    """Add it to a line of `code` to get the line of the text."""


def extract(text: str) -> Source:
    """The code in `text`. What is dropped from inside it leaves empty lines, so lines match."""
    if len(text) > _LONGEST_TEXT:
        return Source(text, "", 0)  # It is refused as too long, without being parsed.
    lines = re.split(r"\r\n?|\n", text.translate(_PLAIN_CHARACTERS))
    if BEGIN_MARK in lines and END_MARK in lines:
        start = lines.index(BEGIN_MARK) + 1
        end = len(lines) - 1 - lines[::-1].index(END_MARK)
        code, prose = dict(enumerate(lines[start:end], start)), []
    else:
        blocks = _code_blocks(lines)
        for block in filter(None, blocks):
            lines[block[-1]] = lines[block[-1]].removesuffix("```")
        code = {
            number: line
            for block in blocks
            for number, line in enumerate(_text(lines, block).split("\n"), block.start)
        }
        prose = [line for n, line in enumerate(lines) if n not in code and not _FENCE.match(line)]
    cleaned = _drop_extras("\n".join(code.get(number, "") for number in range(len(lines))))
    body = cleaned.lstrip("\n")
    return Source(body.rstrip() + "\n", "\n".join(prose).strip(), len(cleaned) - len(body))


def metric_as_reward(metric: Metric) -> str:
    """The reward that pays the metric itself."""
    tree, names = read_expression(metric.expr)
    terms = f'"metric": {ast.unparse(tree)}'
    if metric.worst:
        # A step lost to a failure scores `worst` but pays 0, so the pay is shifted to match.
        terms += f', "above_worst": {-metric.worst!r}'
    return f"def reward({', '.join(sorted(names))}):\n    return {{{terms}}}\n"


def _text(lines: list[str], block: range) -> str:
    return textwrap.dedent("\n".join(lines[block.start : block.stop]))


def _parse(code: str) -> ast.Module | None:
    try:
        tree = ast.parse(code)
        allowlist.compile_tree(tree)
    except UNPARSABLE:
        return None
    return tree


def _code_blocks(lines: list[str]) -> list[range]:
    """The last block with a reward function, and the others that define what it needs."""
    fences = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    if _parse(_text(lines, range(len(lines)))):
        return [range(len(lines))]
    # A closing fence may stand at the end of the last line of code.
    unclosed = range(fences[-1] + 1, len(lines)) if fences else ()
    last = next((n + 1 for n in unclosed if lines[n].endswith("```")), len(lines))
    ends = [*fences[1::2], last]
    blocks = [range(start + 1, end) for start, end in zip(fences[::2], ends, strict=False)]
    for pattern in (_ENTRY, _LIKELY_ENTRY, _FUNCTION):
        if found := [block for block in blocks if any(pattern.match(lines[n]) for n in block)]:
            break
    else:
        return [_unfenced(lines)]
    # A block that only quotes the signature is passed over. One that was cut off is not.
    whole = [b for b in found if b.stop == len(lines) or "return" in _text(lines, b)]
    chosen = [(whole or found)[-1]]
    place = blocks.index(chosen[0])
    for block in [*blocks[:place][::-1][:_MOST_BLOCKS], *blocks[place + 1 :][:_MOST_BLOCKS]]:
        so_far = _parse("\n".join(_text(lines, each) for each in chosen))
        if so_far and (other := _parse(_text(lines, block))):
            needed = allowlist.undefined_names(allowlist.compile_tree(so_far))
            if allowlist.global_writes(allowlist.compile_tree(other)) & needed.keys():
                chosen.insert(0, block)
    return chosen


def _unfenced(lines: list[str]) -> range:
    """From the first statement to the prose that follows the last function."""
    starts = [n for n, line in enumerate(lines) if _STATEMENT.match(line)] or [len(lines)]
    functions = [n for n, line in enumerate(lines) if _FUNCTION.match(line)] or starts[:1]
    unindented = (n for n in range(functions[-1] + 1, len(lines)) if _OUTER.match(lines[n]))
    end = next((n for n in unindented if not _STATEMENT.match(lines[n])), len(lines))
    # Prose such as "d = the distance" looks like a statement too.
    spans = [range(start, end) for start in starts[:_MOST_BLOCKS] if start <= functions[0]]
    return next((span for span in spans if _parse(_text(lines, span))), range(starts[0], end))


def _drop_extras(code: str) -> str:
    """Blank out what such files carry but a reward does not need. None of it is ever run."""
    tree = _parse(code)
    if tree is None:
        return code
    lines = code.split("\n")
    extras: list[ast.stmt | ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            extras += [each for each in node.decorator_list if _is_dropped_decorator(each)]
    for statement in tree.body:
        if ";" in lines[statement.lineno - 1]:
            continue
        match statement:
            case ast.If(ast.Compare(ast.Name("__name__")), orelse=[]):
                extras.append(statement)
            case ast.ImportFrom("__future__"):
                extras.append(statement)
            case ast.Assign([ast.Name("__all__" | "__author__" | "__version__")]):
                extras.append(statement)
            case ast.Assign(value=ast.Subscript(ast.Name(kind))) if kind in _GENERIC_TYPES:
                extras.append(statement)  # a type alias
            case ast.Import([ast.alias("numpy", alias)]):
                members = _members_used(tree, alias or "numpy")
                if not members:
                    extras.append(statement)
                elif members.issubset(_NUMPY_CONSTANTS) and alias:
                    lines[statement.lineno - 1] = f"import math as {alias}"
    for extra in extras:
        for number in range(extra.lineno - 1, extra.end_lineno or extra.lineno):
            lines[number] = ""
    return "\n".join(lines)


def _members_used(tree: ast.Module, module: str) -> set[str]:
    dotted = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return {node.attr for node in dotted if getattr(node.value, "id", None) == module}


def _is_dropped_decorator(node: ast.expr) -> bool:
    match node.func if isinstance(node, ast.Call) else node:
        case ast.Attribute(ast.Name("torch" | "jit") | ast.Attribute(ast.Name("torch")), name):
            return name in _DROPPED_DECORATORS
    return False
