"""Two figures for a reward that passed: its scale, and a fingerprint of its behaviour."""

import ast
import hashlib

import torch

from rewardsmith.workers.validator.run import Run
from rewardsmith.workers.validator.states import States

TARGET_SIZE = 0.1
"""The root mean square per step at which PPO needs no value normalisation."""
_LARGEST_SCALED = 100.0
_PROJECTIONS, _RESOLUTION = 4, 2e-4


def scale_of(run: Run, states: States) -> float:
    """Where a policy starts and where it should end count equally. Rare spikes do not count."""
    parts = [states.parts[name] for name in ("typical", "near") if name in states.parts]
    sizes = run.total.double().abs()
    samples = [run.replayed[0].double().abs()] if run.replayed else [sizes[p] for p in parts]
    capped = [sample.clamp(max=sample.quantile(0.95)) for sample in samples]
    size = float(torch.stack([each.square().mean() for each in capped]).mean().sqrt())
    if not size:  # a sparse reward is measured where it fires
        size = float(sizes[sizes > 0].median()) if sizes.any() else 1.0
    # The spikes must still fit, even if all else is tiny beside them.
    met = [states.parts[name] for name in ("typical", "edges", "failing") if name in states.parts]
    spike = max(float(sizes[part].max()) for part in met)
    size = max(size, spike * TARGET_SIZE / _LARGEST_SCALED, 1e-30)
    return float(f"{TARGET_SIZE / size:.2g}")


def fingerprint_of(run: Run) -> str:
    """Equal for values that agree up to a positive factor."""
    values = torch.cat([*run.totals, *(run.replayed or ())[:1]]).double()
    unit = values.abs()[values != 0].quantile(0.9) if values.any() else 1.0
    # Far states must not outweigh the rest. Rounding each value would make rounding errors count,
    # since some value always lies on a boundary, so a few random sums are rounded instead.
    squashed = (values / unit).asinh()
    random = torch.Generator().manual_seed(0)
    weights = torch.randn(_PROJECTIONS, len(values), generator=random).double()
    sums = (weights @ squashed / len(values) ** 0.5 / _RESOLUTION).round().long()
    text = ast.dump(run.reward.outline.tree) if _has_unseen_part(run) else ""
    return hashlib.sha256(f"{sums.tolist()}{text}".encode()).hexdigest()[:32]


def _has_unseen_part(run: Run) -> bool:
    """Whether it may pay something on states that were not probed. Then only its text can tell."""
    gates = list(run.trace.shut_gates())
    conditions = any(gate.result is not None and gate.result.dtype == torch.bool for gate in gates)
    flat = any(term.min() == term.max() for term in run.trained_terms.values())
    return conditions or (flat and bool(gates))
