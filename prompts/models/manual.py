"""A person or a coding agent in the model's place."""

from rewardsmith.prompts.models.base import AwaitingReply, Reply, Request


class ManualModel:
    """It never answers: the prompt stays open until a reply is posted to it."""

    name = "manual"
    context_tokens = 200_000
    small = False

    def reply(self, request: Request) -> Reply:
        raise AwaitingReply
