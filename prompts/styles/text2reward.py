"""Text2Reward: the environment as classes, a retrieved example, and a staged dense reward."""

from rewardsmith.core.schemas.preflight import MeasuredVariable
from rewardsmith.prompts.brief import Brief
from rewardsmith.prompts.desk import Desk, Draft


def design(desk: Desk) -> Draft:
    brief = desk.brief
    # Every fourth slot is zero-shot, in case the example misleads.
    example = brief.examples[0] if brief.examples and desk.slot % 4 != 3 else None
    return desk.design(
        "text2reward/system.j2",
        "text2reward/user.j2",
        brief.ranked[:1],
        guidance="Reward it in stages: getting closer, then a bonus for being there.",
        classes=classes(brief),
        example=example,
    )


def classes(brief: Brief) -> dict[str, list[MeasuredVariable]]:
    """The variables by the entity that they are read from. The rest come last, under ""."""
    sources = brief.description.variables if brief.description else {}
    by_entity: dict[str, list[MeasuredVariable]] = {}
    for variable in brief.preflight.variables:
        source = sources.get(variable.name)
        by_entity.setdefault(source.entity if source and source.read else "", []).append(variable)
    return dict(sorted(by_entity.items(), key=lambda item: not item[0]))
