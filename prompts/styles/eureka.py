"""Eureka: independent samples of one prompt, which reflects term by term on the best so far."""

from rewardsmith.prompts.desk import Desk, Draft


def design(desk: Desk) -> Draft:
    return desk.design("eureka/system.j2", "eureka/user.j2", desk.brief.ranked[:1])
