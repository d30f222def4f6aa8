"""What the text of a reward or an expression says, before any of it runs."""

import ast
from collections.abc import Collection, Iterator
from itertools import chain, islice

from rewardsmith.core.errors import InputError, RewardError, unknown_name
from rewardsmith.core.schemas.base import MAX_CODE_CHARACTERS
from rewardsmith.core.schemas.check import Finding
from rewardsmith.envs.language import allowlist
from rewardsmith.envs.language.vocabulary import MUTATORS

ENTRY_NAMES = ("reward", "compute_reward")
PROVIDED = ("dt", "memory")
"""Parameters that are not per-environment variables."""
UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
"""What Python raises for text that it cannot compile."""


class Refusal(RewardError):
    """Reward code that cannot be used, with the findings that say why."""

    def __init__(self, *findings: Finding) -> None:
        self.findings = list(findings)
        first = findings[0]
        super().__init__(f"line {first.line}: {first.message}" if first.line else first.message)


def error(code: str, line: int | None, message: str) -> Finding:
    return Finding(level="error", code=code, line=line, message=message)


class Outline:
    """A reward that is inside the language. Anything else raises a `Refusal`.

    With `variables`, the environment's, its parameters are checked as well.
    """

    def __init__(self, code: str, variables: Collection[str] | None = None) -> None:
        if len(code) > MAX_CODE_CHARACTERS:
            limit = f"the reward is over {MAX_CODE_CHARACTERS:,} characters long: shorten it"
            raise Refusal(error("too-long", 1, limit))
        self.code = code
        try:
            self.tree = ast.parse(code, allowlist.FILENAME)
            self.compiled = allowlist.compile_tree(self.tree)
            findings = allowlist.violations(self.tree)
        except UNPARSABLE as cause:
            raise Refusal(_syntax_finding(cause)) from None
        self.function = entry_function(self.tree)
        self.line = self.function.lineno
        self.parameters = tuple(supplied(self.function))
        self.inputs = tuple(name for name in self.parameters if name not in PROVIDED)
        more = chain(self._name_findings(variables), self._kept_state(), self._lost_writes())
        findings += islice(more, allowlist.MAX_FINDINGS)
        if findings:
            raise Refusal(*sorted(findings, key=lambda finding: finding.line or 0))

    def term_node(self, term: str) -> ast.expr | None:
        """The expression that the code gives as this term's value, where the text shows it."""
        found = None
        for node in ast.walk(self.tree):
            match node:
                case ast.Dict(keys, values):
                    for key, value in zip(keys, values, strict=True):
                        if isinstance(key, ast.Constant) and key.value == term:
                            return value
                case ast.Assign([ast.Subscript(ast.Name(owner), ast.Constant(named))], value):
                    found = value if named == term and owner != "memory" else found
                case ast.keyword(name, value) if name == term:
                    found = value
        match self.function.body[-1]:
            case ast.Return(ast.Tuple([total, _])) | ast.Return(total) if term == "total":
                return found or total
        return found

    def term_line(self, term: str) -> int:
        return (self.term_node(term) or self.function.body[-1]).lineno

    def _name_findings(self, variables: Collection[str] | None) -> Iterator[Finding]:
        known = [*(variables or ()), *PROVIDED]
        for name, line in allowlist.undefined_names(self.compiled).items():
            if name.startswith("__"):
                continue  # The allowlist has refused it.
            if name in known:
                fix = f"{name} is not a parameter: add it to def {self.function.name}(...)"
                yield error("unknown-variable", line, fix)
            elif name in allowlist.FOREIGN:
                fix = f"{name} is not allowed: use only torch, math and the reward's parameters"
                yield error("not-allowed", line, fix)
            else:
                own = (each[:64] for each in _assigned(self.tree))
                cause = unknown_name(
                    "name", name[:64], [*known, *self.parameters, *islice(own, 200)]
                )
                yield error("unknown-variable", line, f"{cause}. Define it before it is used")
        if self.function.args.posonlyargs:
            yield error("not-allowed", self.line, "parameters are passed by name: remove the /")
        if variables is None:
            return
        for parameter in [*self.function.args.args, *self.function.args.kwonlyargs]:
            name, line = parameter.arg, parameter.lineno
            if name in self.parameters and name not in known:
                plain = ", ".join(each for each in variables if not each.startswith("prev_"))
                cause = unknown_name("variable", name, known)
                yield error("unknown-variable", line, f"{cause}. Use only these: {plain}")
            elif name in known and name not in self.parameters:
                fix = f"the default hides the variable {name}: remove it, or rename the parameter"
                yield error("hidden-variable", line, fix)

    def _kept_state(self) -> Iterator[Finding]:
        """Writes into a top-level value or a mutable default, which would outlive the call."""
        top_level = allowlist.global_writes(self.compiled)
        for function in (node for node in self.tree.body if isinstance(node, ast.FunctionDef)):
            nodes = list(ast.walk(function))
            local = {*_assigned(function), *(n.arg for n in nodes if isinstance(n, ast.arg))}
            defaulted = {
                name
                for name, default in _defaults(function).items()
                if isinstance(default, ast.List | ast.Dict | ast.Call) and name != "memory"
            }
            for node in nodes:
                name = _written_name(node)
                if name in defaulted or (name in top_level and name not in local):
                    cause = f"{name} outlives the call, and all environments would share it"
                    line = getattr(node, "lineno", None)
                    yield error("keeps-state", line, f"{cause}. {allowlist.KEEP_IN_MEMORY}")

    def _lost_writes(self) -> Iterator[Finding]:
        """Reading `memory` gives a copy, so a change to what was read would silently vanish."""
        for node in ast.walk(self.function):
            match node:
                case ast.Subscript(ast.Subscript(ast.Name("memory")), ctx=ast.Store()):
                    pass
                case ast.Expr(ast.Call(ast.Attribute(ast.Subscript(ast.Name("memory"))))):
                    pass
                case _:
                    continue
            fix = 'this changes only a copy: change a variable, then write memory["key"] = variable'
            yield error("not-allowed", node.lineno, fix)


def read_expression(source: str) -> tuple[ast.Expression, frozenset[str]]:
    """An expression's tree and the variables that it uses. Raises `InputError`."""
    try:
        tree = ast.parse(f"({source}\n)", allowlist.FILENAME, "eval")
        problems = [finding.message for finding in allowlist.violations(tree)]
        names = frozenset(allowlist.undefined_names(allowlist.compile_tree(tree)))
    except UNPARSABLE as cause:
        reason = getattr(cause, "msg", "it is nested too deeply")
        raise expression_error(source, f"not an expression: {reason}") from None
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(name)) if name in names and not problems:
                problems.append(unknown_name("function", name, allowlist.IN_SCOPE))
    if problems or not source.strip():
        raise expression_error(source, problems[0] if problems else "it is empty")
    return tree, names


def expression_error(source: str, cause: str) -> InputError:
    return InputError(f"in {' '.join(source.split())[:200]!r}: {cause}")


def _syntax_finding(cause: Exception) -> Finding:
    if not isinstance(cause, SyntaxError):
        return error("syntax", 1, f"the code cannot be read ({cause}): write it more plainly")
    cut_off = any(sign in cause.msg for sign in ("never closed", "unterminated", "EOF"))
    fix = "The code may have been cut off: write the whole function" if cut_off else "Correct it"
    return error("syntax", cause.lineno or 1, f"syntax error: {cause.msg}. {fix}")


def entry_function(tree: ast.Module) -> ast.FunctionDef:
    """The function named as a reward, or else the only likely one that no other calls."""
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    called = {function.id for function in calls if isinstance(function, ast.Name)}
    uncalled = [name for name in functions if name not in called]
    named = sorted((name for name in ENTRY_NAMES if name in functions), key=called.__contains__)
    uncalled = [name for name in uncalled if "reward" in name.lower()] or uncalled
    if named or len(uncalled) == 1:
        return functions[(named or uncalled)[0]]
    fix = "no reward function was found: write def reward(...) that returns a dict of terms"
    raise Refusal(error("no-reward", 1, fix))


def _defaults(function: ast.FunctionDef) -> dict[str, ast.expr | None]:
    arguments = function.args
    pairs = [
        *zip(reversed(arguments.args), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs}


def supplied(function: ast.FunctionDef) -> Iterator[str]:
    """The parameters that get a value. One with a default other than None is a constant."""
    defaults = _defaults(function)
    for parameter in [*function.args.args, *function.args.kwonlyargs]:
        default = defaults.get(parameter.arg) or ast.Constant(None)
        if getattr(default, "value", ...) is None or parameter.arg in PROVIDED:
            yield parameter.arg


def _assigned(tree: ast.AST) -> Iterator[str]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return (name.id for name in names if isinstance(name.ctx, ast.Store))


def _written_name(node: ast.AST) -> str | None:
    """The name whose value this node changes in place."""
    match node:
        case ast.Subscript(owner, ctx=ast.Store() | ast.Del()):
            pass
        case ast.Attribute(owner, method) if method in MUTATORS:
            pass
        case _:
            return None
    while isinstance(owner, ast.Subscript):
        owner = owner.value
    return owner.id if isinstance(owner, ast.Name) else None
