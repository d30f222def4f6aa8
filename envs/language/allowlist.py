"""The static check that rewards and expressions pass before any of their code runs.

It holds without confinement: every attribute is on a list, a module is never a value, and every
global name is the code's own or on a list.
"""

import __future__

import ast
import builtins
import dis
from collections.abc import Iterator
from difflib import get_close_matches
from types import CodeType

from rewardsmith.core.schemas.check import Finding
from rewardsmith.envs.language import vocabulary as words

FILENAME = "<reward>"
MAX_FINDINGS = 12
MAX_DEPTH = 200
"""Code that passes can be walked by recursion."""
IN_SCOPE = words.HELPERS | words.BUILTINS | {"torch", "math"}
FOREIGN = {*dir(builtins), "np", "numpy", "os", "sys", "random", "self", "env"} - IN_SCOPE
"""Names that are out of reach, as opposed to misspelt."""

_SYNTAX = (
    ast.Module, ast.Expression, ast.FunctionDef, ast.Lambda, ast.arguments, ast.arg, ast.Return,
    ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Delete, ast.Expr, ast.Pass, ast.Assert,
    ast.Raise,
    ast.If, ast.For, ast.While, ast.Break, ast.Continue, ast.Import, ast.ImportFrom, ast.alias,
    ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.NamedExpr, ast.Call,
    ast.keyword, ast.Starred, ast.Constant, ast.JoinedStr, ast.FormattedValue, ast.Name,
    ast.Attribute, ast.Subscript, ast.Slice, ast.List, ast.Tuple, ast.Dict, ast.Set,
    ast.ListComp, ast.DictComp, ast.GeneratorExp, ast.comprehension,
    ast.expr_context, ast.boolop, ast.operator, ast.unaryop, ast.cmpop,
)  # fmt: skip
_TENSOR_CLASSES = ("torch.Tensor", "torch.FloatTensor")
_PURE_ONLY = "only pure torch and math operations are available"
KEEP_IN_MEMORY = (
    'Add the parameter memory, read memory.get("key", 0.0) and write memory["key"] = value'
)


def compile_tree(tree: ast.Module | ast.Expression) -> CodeType:
    """Compile so that annotations are never evaluated."""
    mode = "exec" if isinstance(tree, ast.Module) else "eval"
    code: CodeType = compile(tree, FILENAME, mode, __future__.annotations.compiler_flag, True)
    return code


def global_reads(code: CodeType) -> Iterator[tuple[str, int | None]]:
    """Each name that the code looks up outside its functions, with the line."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from global_reads(instruction.argval)
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval, instruction.positions and instruction.positions.lineno


def global_writes(code: CodeType) -> set[str]:
    """The names that the code defines at its top level."""
    stores = ("STORE_NAME", "STORE_GLOBAL")
    return {each.argval for each in dis.get_instructions(code) if each.opname in stores}


def undefined_names(code: CodeType) -> dict[str, int | None]:
    """The global names that the code may not read, each with its first line."""
    # A top-level name that is left unbound would fall through to Python's builtin of that name.
    own = global_writes(code) - set(dir(builtins))
    undefined: dict[str, int | None] = {}
    for name, line in global_reads(code):
        if name not in own and name not in IN_SCOPE and name != "__annotations__":
            undefined.setdefault(name, line)
    return undefined


def violations(tree: ast.Module | ast.Expression) -> list[Finding]:
    """Everything in the tree that is outside the language, but for its global names."""
    checker = _Checker(may_mutate=isinstance(tree, ast.Module))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            checker.read_import(node)
    checker.visit(tree)
    return sorted(checker.findings, key=lambda finding: finding.line or 0)


class _Checker(ast.NodeVisitor):
    def __init__(self, may_mutate: bool) -> None:
        # An expression reads the live variables, where a reward gets copies.
        self.may_mutate = may_mutate
        self.imported = {"torch": "torch", "math": "math"}
        self.findings: list[Finding] = []
        self.depth = 0

    def visit(self, node: ast.AST) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise RecursionError("it is nested too deeply")
        if len(self.findings) < MAX_FINDINGS:
            super().visit(node)
        self.depth -= 1

    def refuse(self, node: ast.AST, message: str, code: str = "not-allowed") -> None:
        line = getattr(node, "lineno", None)
        self.findings.append(Finding(level="error", code=code, line=line, message=message))

    def read_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                path = f"{'.' * node.level}{node.module}.{alias.name}"
                name, bound = alias.asname or alias.name, path
            else:
                path, root = alias.name, alias.name.partition(".")[0]
                name, bound = (alias.asname, path) if alias.asname else (root, root)
            known = path in words.MODULES or _is_member(path) or _is_annotation(path)
            if not known or name == "*" or name.startswith("__") or "._" in path:
                self.refuse(node, f"importing {path} is not allowed: remove it; {_PURE_ONLY}")
            elif self.imported.setdefault(name, bound) != bound:
                self.refuse(node, f"{name} already means {self.imported[name]}: rename one")

    def generic_visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.Global | ast.Nonlocal):
            self.refuse(node, f"a reward keeps no outer state. {KEEP_IN_MEMORY}", "keeps-state")
            return
        if not self.may_mutate and _writes(node):
            self.refuse(node, "an expression may only read its variables")
        if not isinstance(node, _SYNTAX):
            kind = type(node).__name__.removesuffix("Def").lower()
            self.refuse(node, f"`{kind}` is not allowed: use plain functions and assignments")
            return
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    is_annotation = field in ("annotation", "returns")
                    (self.check_annotation if is_annotation else self.visit)(child)

    def check_annotation(self, annotation: ast.AST) -> None:
        if any(isinstance(node, ast.Call) for node in ast.walk(annotation)):
            self.refuse(annotation, "an annotation may only name a type: remove it")

    def check_binding(self, node: ast.AST, name: str) -> None:
        if name.startswith("__"):
            self.refuse(node, f"{name} is not allowed: names may not begin with two underscores")
        # `name += ...` would change an imported object in place, for the whole process.
        elif (path := self.imported.get(name, "")) in words.MODULES or _is_annotation(path):
            self.refuse(node, f"{name} is imported, so it cannot be redefined: choose another name")
        elif name == "isinstance":
            self.refuse(node, f"{name} cannot be redefined: choose another name")

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        self.check_binding(node, node.name)
        for decorator in node.decorator_list:
            self.refuse(decorator, "decorators are not allowed: remove this line")
        self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> None:
        self.check_binding(node, node.arg)
        self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> None:
        if node.id in self.imported and isinstance(node.ctx, ast.Load):
            self.check_path(node, self.imported[node.id])
        elif node.id != "isinstance" or not isinstance(node.ctx, ast.Load):
            self.check_binding(node, node.id)

    def visit_With(self, node: ast.With) -> None:
        match node.items:
            # Rewards run without gradients anyway, so this one changes nothing.
            case [ast.withitem(ast.Call(context, [], []), None)] if (
                self.path_of(context) == "torch.no_grad"
            ):
                for statement in node.body:
                    self.visit(statement)
            case _:
                self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        allowed = words.ATTRIBUTES | words.MUTATORS if self.may_mutate else words.ATTRIBUTES
        if not isinstance(node.ctx, ast.Load):
            self.refuse(node, f"attributes cannot be set. {KEEP_IN_MEMORY}")
        elif path := self.path_of(node):
            self.check_path(node, path)
        else:
            self.visit(node.value)
            if node.attr not in allowed:
                self.refuse(node, _not_allowed(".", node.attr, allowed))

    def visit_Call(self, node: ast.Call) -> None:
        first = node.args[0] if node.args else None
        parts: list[ast.AST]
        # Given sizes, torch.Tensor would hand out uninitialised memory. These two uses cannot.
        if self.path_of(node.func) in _TENSOR_CLASSES and isinstance(first, ast.List):
            parts = [*node.args, *node.keywords]
        elif kinds := self.tested_kinds(node):
            others = (kind for kind in kinds if self.path_of(kind) != "torch.Tensor")
            parts = [node.args[0], *others, *node.keywords]
        else:
            parts = [node.func, *node.args, *node.keywords]
        for part in parts:
            self.visit(part)

    def tested_kinds(self, node: ast.Call) -> list[ast.expr]:
        """The classes that a call of `isinstance` names."""
        match node:
            case ast.Call(ast.Name("isinstance"), [_, kind]) if "isinstance" not in self.imported:
                return kind.elts if isinstance(kind, ast.Tuple) else [kind]
        return []

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str) and node.value.partition(":")[0] == "cuda":
            self.refuse(node, "name no device: new tensors are made where the variables are")

    def path_of(self, node: ast.AST) -> str | None:
        """The dotted name of an imported thing or of a module's member."""
        if isinstance(node, ast.Name):
            return self.imported.get(node.id)
        if isinstance(node, ast.Attribute) and (base := self.path_of(node.value)) in words.MODULES:
            return f"{base}.{node.attr}"
        return None

    def check_path(self, node: ast.AST, path: str) -> None:
        module, _, name = path.rpartition(".")
        writes = module == "torch.nn.functional" and name in words.ACTIVATIONS
        if path in words.MODULES:
            self.refuse(node, f"the module {path} is not a value: write {path}.<function>(...)")
        elif _is_annotation(path):
            self.refuse(node, f"{path} may only be used in annotations: remove it")
        elif not _is_member(path) or (writes and not self.may_mutate):
            self.refuse(node, _not_allowed(f"{module}.", name, words.MODULES[module] - {name}))


def _writes(node: ast.AST) -> bool:
    match node:
        case ast.NamedExpr() | ast.Subscript(ctx=ast.Store()) | ast.keyword("out" | None):
            return True
    return False


def _is_member(path: str) -> bool:
    module, _, name = path.rpartition(".")
    return name in words.MODULES.get(module, ())


def _is_annotation(path: str) -> bool:
    return path == "torch.Tensor" or bool(
        {path, path.rpartition(".")[0]} & words.ANNOTATION_MODULES
    )


def _not_allowed(prefix: str, name: str, allowed: frozenset[str]) -> str:
    matches = get_close_matches(name.replace("empty", "zeros"), allowed, n=1, cutoff=0.75)
    hint = f", or use {prefix}{matches[0]}" if matches else ""
    hint = ", or use an f-string" if name == "format" else hint
    return f"{prefix}{name} is not allowed: {_PURE_ONLY}, without randomness. Remove it{hint}"
