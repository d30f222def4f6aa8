"""The errors that only show when a reward runs."""

import ast
from collections.abc import Iterator

import torch
from torch import Tensor

from rewardsmith.core.schemas.check import Finding
from rewardsmith.envs.language.allowlist import KEEP_IN_MEMORY
from rewardsmith.envs.language.outline import Refusal, error
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.language.runtime import ShapeError
from rewardsmith.workers.training.rewards import replay_reward
from rewardsmith.workers.validator import mending
from rewardsmith.workers.validator.run import Run
from rewardsmith.workers.validator.states import States, take
from rewardsmith.workers.validator.trace import LARGEST, Operation

_GUARDING = ("any", "all")
_FIXES = {
    ("div", "truediv", "rdiv", "rtruediv", "reciprocal", "rsqrt", "divide"): (
        "it divides by zero: add 1e-6 to the divisor"
    ),
    ("log", "log2", "log10", "log1p"): "clamp the logarithm's argument with .clamp(min=1e-6)",
    ("sqrt", "pow"): "clamp the argument with .clamp(min=1e-6), and keep powers small",
    ("acos", "asin", "arccos", "arcsin", "atanh"): "clamp the argument with .clamp(-0.999, 0.999)",
    ("exp", "expm1", "sinh", "cosh", "rpow"): "keep the exponent negative, or clamp it",
}


class Defects:
    """Looks for one reward's errors. Each check raises a `Refusal` if it finds some."""

    def __init__(self, reward: Reward, states: States) -> None:
        self.reward, self.states, self.outline = reward, states, reward.outline
        self.run = Run(reward, states.rows, states.preflight.dt)
        self.edits: dict[ast.expr, str] = {}
        """The exact replacements that the findings name."""

    def check_it_runs(self) -> None:
        try:
            self.run.go()
        except Refusal as refusal:
            findings = list(self._batch_reductions(skip=_GUARDING))
            operations = self.run.trace.operations
            # A reduction that raised has been explained already.
            if not (findings and operations[-1].output is None and self._reduces(operations[-1])):
                findings.append(self._with_shapes(refusal))
            raise Refusal(*findings) from None

    def check_rows_are_independent(self) -> None:
        """A few environments must get the same values alone as among all the others."""
        # any() and all() often just guard a masked assignment, so they are the last suspects.
        reductions = [*self._batch_reductions(skip=_GUARDING)] or [*self._batch_reductions()]
        # Without a suspect, the allowance is for kernels that round differently by batch size.
        tolerance = 1e-6 if reductions else 1e-3
        size = next(n for n in range(37, 10**4) if n not in self.states.sizes_in_use)
        for name in ("typical", "held", "rest", "far"):
            part = self.states.parts.get(name, slice(0, 0))
            if part.stop - part.start < size:
                continue
            chosen = torch.arange(part.start, part.start + size).flip(0)
            alone = Run(self.reward, take(self.run.rows, chosen), self.run.dt).go()
            for term, among_all in self.run.trained_terms.items():
                value = alone.terms.get(term, 0 * alone.total)
                if term == "total" and len(self.run.trained_terms) == 1:
                    value = alone.total
                if _differ(among_all[chosen], value, tolerance):
                    self._check_it_forgets()
                    raise Refusal(*reductions or [self._mixing(term, alone, chosen)])
        self.edits.clear()
        self._check_it_forgets()

    def check_it_is_finite(self) -> None:
        bad = ~(self.run.totals.abs() < LARGEST).all(dim=0)
        if not bad.any():
            return
        row = int(bad.nonzero()[0])
        terms = self.run.trained_terms
        term = max(terms, key=lambda name: float(terms[name][row].nan_to_num(torch.inf).abs()))
        origin = self.run.trace.origin_of_overflow(row)
        fixes = (fix for names, fix in _FIXES.items() if origin and origin.name in names)
        fix = next(fixes, "bound it, with .clamp or torch.tanh")
        what = "is NaN" if self.run.totals[:, row].isnan().any() else "overflows"
        line = origin.line if origin else self.outline.term_line(term)
        message = f"term {term!r} {what} {self.states.place_of(row)}; {fix}"
        raise Refusal(error("not-finite", line, message))

    def check_whole_episodes(self) -> None:
        """Memory can run away, and some of what it pays takes many steps to show."""
        alive = self.states.episodes.alive
        total, terms = replay_reward(self.reward, self.states.episodes, self.run.dt)
        if not (total.abs() < LARGEST).all():
            fix = "the reward overflows or is NaN late in an episode; clamp what goes into memory"
            raise Refusal(error("not-finite", self.outline.term_line("total"), fix))
        self.run.replayed = total[alive], {name: term[alive] for name, term in terms.items()}

    def check_it_depends_on_the_state(self) -> None:
        """A reward that never changed is fine if it is only waiting for a state not probed."""
        if _varies(self.run.total):
            return
        wild = Run(self.reward, self.states.wild(), self.run.dt).go()
        if not _varies(wild.total) and not any(wild.trace.shut_gates()):
            message = (
                f"the reward is {float(self.run.total[0]):.3g} whatever the variables hold, so "
                "nothing can be learned; compute a term from the variables that the task is about"
            )
            raise Refusal(error("constant", self.outline.term_line("total"), message))

    def _check_it_forgets(self) -> None:
        again = Run(self.reward, self.run.rows, self.run.dt).go()
        if _differ(self.run.total, again.total, 1e-6):
            cause = "the same state gets another reward the second time"
            raise Refusal(error("keeps-state", self.outline.line, f"{cause}. {KEEP_IN_MEMORY}"))

    def _reduces(self, operation: Operation) -> bool:
        """Whether it reduces over the environments, or raised for want of another axis."""
        inputs, result, rows = operation.inputs, operation.result, self.run.trace.rows
        if operation.name not in mending.REDUCTIONS or not inputs or rows not in inputs[0].shape:
            return False
        if result is None:
            return inputs[0].ndim == 1 or operation.name == "dot"
        return rows not in result.shape

    def _batch_reductions(self, skip: tuple[str, ...] = ()) -> Iterator[Finding]:
        calls = (node for node in ast.walk(self.outline.tree) if isinstance(node, ast.Call))
        by_end = {(call.end_lineno, call.end_col_offset): call for call in calls}
        for operation in self.run.trace.operations:
            if operation.name in skip or not self._reduces(operation):
                continue
            if (call := by_end.pop(operation.end, None)) is None:
                continue
            value = operation.inputs[0]
            cause = f"`{ast.unparse(call)}` mixes all environments into one value"
            if value.ndim == 1:
                cause += ": its input has shape (N,), one number per environment already"
            if better := mending.per_environment(call, operation.name, value.ndim):
                self.edits[call] = better
            fix = f"Write `{better}` instead" if better else "Use a fixed number instead"
            yield error("mixes-environments", call.lineno, f"{cause}. {fix}")

    def _mixing(self, term: str, alone: Run, chosen: Tensor) -> Finding:
        """Blame the first operation whose result depends on which other rows are there."""
        line = self.outline.term_line(term)
        # Only the first run includes the code's top level.
        steps = alone.trace.operations
        for among_all, apart in zip(self.run.trace.operations[-len(steps) :], steps, strict=False):
            first, second = among_all.result, apart.result
            if first is not None and second is not None:
                first = first[chosen] if self.run.trace.per_row(first) else first
                if first.shape == second.shape and _differ(first.float(), second.float(), 1e-3):
                    line = apart.line
                    break
        message = (
            f"term {term!r} depends on the other environments. The first axis is the environments: "
            "index with [:, i] and not [i], and work along dim=-1"
        )
        return error("mixes-environments", line, message)

    def _with_shapes(self, refusal: Refusal) -> Finding:
        finding, cause = refusal.findings[0], refusal.__cause__
        finding.message = finding.message.replace(str(self.states.count), "N")
        node = self.outline.term_node(cause.term) if isinstance(cause, ShapeError) else None
        if node and isinstance(cause, ShapeError) and cause.shape[0] == self.states.count:
            self.edits[node] = mending.over_last_axes(node, "sum", len(cause.shape))
            finding.message += f". Give one value per environment: `{self.edits[node]}`"
        elif isinstance(cause, ShapeError) or finding.message.startswith(("Runtime", "Index")):
            shapes = {name: self.run.rows[name].shape[2:] for name in self.reward.inputs}
            listed = ", ".join(f"{name} {_shape_text(shape)}" for name, shape in shapes.items())
            finding.message += f". Correct this line; the shapes are {listed}"
        return finding


def _shape_text(shape: torch.Size) -> str:
    return f"(N, {', '.join(map(str, shape))})" if shape else "(N,)"


def _varies(values: Tensor) -> bool:
    """By more than rounding."""
    finite = values[values.isfinite()]
    return len(finite) > 0 and bool(finite.max() - finite.min() > 4e-7 * finite.abs().max())


def _differ(first: Tensor, second: Tensor, tolerance: float) -> bool:
    size = float(first.nan_to_num(0, 0, 0).abs().mean().nan_to_num())
    return not torch.allclose(first, second, tolerance, tolerance * size, equal_nan=True)
