"""From a training's curve and evaluation to a few sentences on what happened, and why."""

from rewardsmith.core.schemas.analysis import Analysis, TermTrend
from rewardsmith.core.schemas.heat import CurvePoint, Evaluation
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.workers.analyzer.measures import correlation, shares
from rewardsmith.workers.analyzer.symptoms import LEARNED, Evidence, symptoms

_POINTS = 10
_SYMPTOMS_TOLD = 4


def analyze(
    curve: list[CurvePoint], evaluation: Evaluation | None, preflight: Preflight
) -> Analysis:
    """Without an evaluation, as for a candidate that the race stopped, the curve must do."""
    if not curve and not evaluation:
        return Analysis(diagnosis="It was not trained.")
    count = min(_POINTS, len(curve))
    shown = [curve[i * (len(curve) - 1) // max(1, count - 1)] for i in range(count)]
    evidence = Evidence(
        curve=curve,
        trends=_trends(curve, shown),
        facts=evaluation.facts if evaluation else None,
        score=evaluation.score if evaluation else curve[-1].score,
        preflight=preflight,
    )
    found = symptoms(evidence)
    told = [symptom.message for symptom in found[:_SYMPTOMS_TOLD]]
    return Analysis(
        diagnosis=" ".join([_outcome(evidence, evaluation), *(told or _remainder(evidence))]),
        symptoms=found,
        scores=[point.score for point in shown],
        terms=evidence.trends,
        episodes=evidence.facts,
    )


def _trends(curve: list[CurvePoint], shown: list[CurvePoint]) -> dict[str, TermTrend]:
    names = dict.fromkeys(name for point in curve for name in point.terms)
    scores = [point.score for point in curve]
    signal = scores if len(set(scores)) > 1 else [point.progress for point in curve]
    share = shares({name: abs(curve[-1].terms.get(name, 0.0)) for name in names})
    return {
        name: TermTrend(
            values=[point.terms.get(name, 0.0) for point in shown],
            share=share[name],
            correlation=correlation([point.terms.get(name, 0.0) for point in curve], signal),
        )
        for name in names
    }


def _outcome(evidence: Evidence, evaluation: Evaluation | None) -> str:
    if evaluation:
        outcome = f"It scores {evidence.score:.3g}"
    else:
        outcome = f"After {evidence.curve[-1].steps:,} steps it scored {evidence.score:.3g}"
    versus = "against" if evidence.gain(evidence.score) >= LEARNED else "no clear gain on"
    return f"{outcome}, {versus} {evidence.floor:.2g} for zero or random actions."


def _remainder(evidence: Evidence) -> list[str]:
    """With no symptom to name, what still separates the good episodes from the bad."""
    facts = evidence.facts
    if not (facts and facts.best and facts.worst):
        return []
    best, worst = facts.best, facts.worst
    remarks = [
        f"Within an episode, progress goes from {facts.progress_start:.2g} to "
        f"{facts.progress_end:.2g}."
    ]
    if best.score > worst.score and best.terms:
        term = max(best.terms, key=lambda name: abs(best.terms[name] - worst.terms[name]))
        remarks.append(
            f"The best tenth of the episodes scores {best.score:.2g} and the worst "
            f"{worst.score:.2g}; they differ most in term {term!r} "
            f"({best.terms[term]:.3g} against {worst.terms[term]:.3g} a step)."
        )
    return remarks
