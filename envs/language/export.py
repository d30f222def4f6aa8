"""The exported `reward.py`: the reward and the code that ran it in training, needing only torch."""

import ast
from functools import cache
from importlib.resources import files

from rewardsmith.envs.language.allowlist import compile_tree, global_reads, global_writes
from rewardsmith.envs.language.outline import Outline
from rewardsmith.envs.language.source import BEGIN_MARK, END_MARK
from rewardsmith.envs.language.vocabulary import HELPERS

_HEAD = '''"""A reward exported by Rewardsmith. It needs only torch.

    total_reward(variables{memory}) * SCALE

`variables` holds {needs}.
{memory_note}"""

from __future__ import annotations

import contextlib
import functools
import math

import torch'''

_MEMORY_NOTE = """
Make one `memory = Memory(num_envs)`, and after each step's reward call `memory.reset(done)`.
"""

_TAIL = '''SCALE = {scale!r}
"""Training multiplied the reward by this constant."""

PARAMETERS = {parameters!r}


def reward_terms(variables, memory=None):
    """The total and a dict of the named terms, each of shape (N,)."""
    return call_reward(_reward_on, PARAMETERS, variables, variables.get("dt"), memory)


def total_reward(variables, memory=None):
    """The reward of each environment, (N,), before SCALE."""
    return reward_terms(variables, memory)[0]


@functools.lru_cache(maxsize=1)
def _reward_on(device):
    """The reward function, with its constants moved to the variables' device."""
    for name, value in list(globals().items()):
        if not name.startswith("__"):
            globals()[name] = _moved(value, device)
    return {entry}


def _moved(value, device):
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if isinstance(value, dict):
        return {{key: _moved(item, device) for key, item in value.items()}}
    if isinstance(value, (list, tuple)):
        return type(value)([_moved(item, device) for item in value])
    if getattr(value, "__globals__", None) is globals():
        value.__defaults__ = _moved(value.__defaults__, device)
        value.__kwdefaults__ = _moved(value.__kwdefaults__, device)
    return value
'''


def standalone(code: str, scale: float) -> str:
    """The text of `reward.py` for checked reward code."""
    outline = Outline(code)
    uses_memory = "memory" in outline.parameters
    head = _HEAD.format(
        memory=", memory" if uses_memory else "",
        needs=_describe_needs(outline),
        memory_note=_MEMORY_NOTE if uses_memory else "",
    )
    own_names = global_writes(outline.compiled)
    helpers = (_names_read(code) & HELPERS) - own_names
    support = _definitions({*helpers, "call_reward", *(["Memory"] if uses_memory else [])})

    def tail(entry: str) -> str:
        return _TAIL.format(scale=float(scale), parameters=outline.parameters, entry=entry)

    # The reward shares one namespace with the code around it, so it gives way where names clash.
    around = "\n".join([head, *support, tail("None")])
    taken = _names_read(around) | global_writes(compile_tree(ast.parse(around)))
    clashes = (own_names & taken) - {"torch", "math", "__doc__", "__annotations__"}
    if clashes:
        code = _rename(outline.tree, clashes)
    marked = f"{BEGIN_MARK}\n{code.rstrip()}\n{END_MARK}"
    # The helpers come first, because the reward's top level may call them.
    return "\n\n\n".join([head, *support, marked, tail(outline.function.name)])


def _describe_needs(outline: Outline) -> str:
    tensors = f"these tensors, with one row per environment: {', '.join(outline.inputs)}"
    return tensors + ("; and the float dt" if "dt" in outline.parameters else "")


def _names_read(code: str) -> set[str]:
    return {name for name, _ in global_reads(compile_tree(ast.parse(code)))}


@cache
def _library() -> dict[str, str]:
    """The source of each definition that training runs, by name."""
    library = {}
    for module in ("helpers.py", "runtime.py"):
        text = files("rewardsmith.envs.language").joinpath(module).read_text("utf-8")
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                library[node.name] = str(ast.get_source_segment(text, node))
    return library


def _definitions(wanted: set[str]) -> list[str]:
    """The wanted definitions and those that they use."""
    library = _library()
    used = {name for each in wanted for name in _names_read(library[each]) if name in library}
    if used <= wanted:
        return [text for name, text in library.items() if name in wanted]
    return _definitions(wanted | used)


def _rename(tree: ast.Module, names: set[str]) -> str:
    """The code with these top-level names changed, in place, to ones that are free."""
    suffix = "_own"
    while suffix in ast.unparse(tree):
        suffix += "_"

    def visit(node: ast.AST, names: set[str]) -> None:
        match node:
            case ast.Name(name) if name in names:
                node.id += suffix
            case ast.FunctionDef(name) if name in names:
                node.name += suffix
            case ast.alias(name, alias) if (alias or name) in names:
                node.asname = (alias or name) + suffix
        inner = names
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            inner = names - {n.arg for n in ast.iter_child_nodes(node.args) if type(n) is ast.arg}
        for child in ast.iter_child_nodes(node):
            visit(child, names if isinstance(child, ast.arguments) else inner)

    visit(tree, names)
    return ast.unparse(tree)
