"""What a style works with: prompts that fit the model, calls, and bounded repair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rewardsmith.core.schemas.check import CheckResult, Finding
from rewardsmith.envs.language.source import extract
from rewardsmith.prompts.brief import Attempt, Brief
from rewardsmith.prompts.models.base import Message, Prompt, Reply
from rewardsmith.prompts.render import render
from rewardsmith.prompts.small import small_prompt

REPAIRS = 2
_CHARACTERS_PER_TOKEN = 3  # on the safe side for code and tables
_MOST_REPLY_TOKENS = 8000


class Unreadable(Exception):
    """A reply breaks its style's own format. It is repaired like any other invalid reward."""

    def __init__(self, code: str, line: int | None, message: str) -> None:
        super().__init__(message)
        finding = Finding(level="error", code="style-format", line=line, message=message)
        self.result = CheckResult(valid=False, findings=[finding], code=code)


@dataclass(frozen=True)
class Draft:
    checked: CheckResult
    rationale: str = ""
    parents: Sequence[Attempt] = ()


@dataclass(frozen=True)
class Desk:
    """One slot's means of asking the model and the validator."""

    brief: Brief
    slot: int
    ask: Callable[[str, Prompt], Reply | None]
    """Takes a role. None means that the model skips the call."""
    check: Callable[[str], CheckResult]
    context_tokens: int
    small: bool = False
    code_only: bool = False
    """Replies are finished reward files, to be taken as they are."""

    def prompt(self, system: str, user: str, **values: Any) -> Prompt:
        """These templates at the highest `detail`, 2 to 0, that fits the model."""
        values |= {"brief": self.brief, "slot": self.slot, "small": self.small}
        for detail in (0,) if self.small else (2, 1, 0):
            question = Message("user", render(user, detail=detail, **values))
            prompt = Prompt(render(system, detail=detail, **values), [question])
            if self._fits(prompt):
                break
        return prompt

    def design(
        self,
        system: str,
        user: str,
        parents: Sequence[Attempt],
        *,
        role: str = "designer",
        guidance: str = "",
        signs_only: bool = False,
        translate: Callable[[str], str] | None = None,
        revising: tuple[str, str] | None = None,
        **values: Any,
    ) -> Draft:
        """Ask for reward code.

        A weak model, or one with too little context for the templates, gets a short prompt made
        of `guidance` and one parent, or the code and review in `revising`.
        """
        if not self.small:
            prompt = self.prompt(system, user, parents=parents, revising=revising, **values)
            if self._fits(prompt):
                return replace(self.write(role, prompt, translate), parents=parents)

        def short(**options: Any) -> Prompt:
            task, preflight = self.brief.task, self.brief.preflight
            return small_prompt(
                task, preflight, guidance=guidance, signs_only=signs_only, **options
            )

        def repair(checked: CheckResult) -> Prompt:
            errors = [f.message for f in checked.findings if f.level == "error"]
            return short(parent=checked.code, problems=errors[:2])

        code, remark = revising or ("", "")
        if parents and not revising:
            code, remark = parents[0].code, self.brief.advice or parents[0].summary
        prompt = short(parent=code, diagnosis=remark)
        return replace(self.write(role, prompt, translate, repair), parents=parents[:1])

    def write(
        self,
        role: str,
        prompt: Prompt,
        translate: Callable[[str], str] | None = None,
        repair: Callable[[CheckResult], Prompt] | None = None,
    ) -> Draft:
        """Ask, `translate` the reply to reward code, check it, and have errors repaired."""
        reply = self.ask(role, prompt) or Reply("")
        rationale = extract(reply.text).rationale
        if self.code_only:
            return Draft(self.check(reply.text), rationale)

        checked = self._read(reply, translate)
        for attempt in range(1, REPAIRS + 1):
            if checked.valid:
                break
            again = repair(checked) if repair else self._repair(prompt, reply, checked)
            reply = self.ask(f"{role}-repair-{attempt}", again) or reply
            checked = self._read(reply, translate)
        return Draft(self._corrected(checked), rationale)

    def follow_up(self, prompt: Prompt, reply: Reply, answer: str) -> Prompt:
        """The conversation, continued. Providers refuse an empty turn."""
        said = reply.text.strip()[-self._reply_characters :] or "(no reply)"
        turns = [Message("assistant", said), Message("user", answer)]
        return replace(prompt, messages=[*prompt.messages, *turns])

    def _read(self, reply: Reply, translate: Callable[[str], str] | None) -> CheckResult:
        try:
            checked = self.check(translate(reply.text) if translate else reply.text)
        except Unreadable as error:
            return error.result
        # A weak model is slower and worse at repairs than the validator's own correction.
        return self._corrected(checked) if self.small else checked

    def _corrected(self, checked: CheckResult) -> CheckResult:
        """The validator's suggested code, if there is one and it is valid."""
        if checked.valid or not checked.suggestion:
            return checked
        corrected = self.check(checked.suggestion)
        return corrected if corrected.valid else checked

    def _repair(self, prompt: Prompt, reply: Reply, checked: CheckResult) -> Prompt:
        lines = dict(enumerate(checked.code.split("\n"), start=1))
        errors_first = sorted(checked.findings, key=lambda finding: finding.level)
        findings = [(finding, lines.get(finding.line or 0)) for finding in errors_first[:8]]
        answer = render("shared/repair.j2", findings=findings, ending=reply.ending)
        return self.follow_up(prompt, reply, answer)

    @property
    def _reply_characters(self) -> int:
        return min(self.context_tokens // 5, _MOST_REPLY_TOKENS) * _CHARACTERS_PER_TOKEN

    def _fits(self, prompt: Prompt) -> bool:
        """With room left for a reply and for its repair."""
        size = len(prompt.system) + sum(len(message.content) for message in prompt.messages)
        return size + 2 * self._reply_characters <= self.context_tokens * _CHARACTERS_PER_TOKEN


def with_feedback(prompt: Prompt, feedback: Sequence[str]) -> Prompt:
    """The prompt with the engineer's requests at the head of its last turn."""
    if not feedback:
        return prompt
    *earlier, last = prompt.messages
    content = f"{render('shared/feedback.j2', feedback=feedback)}\n\n{last.content}"
    return replace(prompt, messages=[*earlier, replace(last, content=content)])
