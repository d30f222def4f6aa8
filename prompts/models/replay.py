"""Recorded replies: a job's transcript, or a flat folder of rewards."""

from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints, ValidationError

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.base import MAX_CODE_CHARACTERS, Record
from rewardsmith.prompts.models.base import CODE_ROLES, Ending, OutOfReplies, Reply, Request

INDEX = "calls.json"
"""The file that makes a folder a transcript."""


class RecordedCall(Record):
    iteration: int
    slot: int
    role: Annotated[str, StringConstraints(pattern=r"^[\w-]+$")]
    model: str = ""
    ending: Ending = "complete"
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0

    def filename(self, part: str) -> str:
        """Where the call's `prompt` or `reply` is kept."""
        slot = "all" if self.slot < 0 else f"slot{self.slot:02}"
        return f"round{self.iteration:02}-{slot}-{self.role}.{part}.md"


class TranscriptIndex(Record):
    calls: list[RecordedCall]


class FlatReplay:
    """Reward code only: the files in name order fill each round's slots."""

    context_tokens = 200_000
    small = False
    code_only = True

    def __init__(self, name: str, folder: Path, per_round: int) -> None:
        self.name = name
        self._per_round = per_round
        self._files = sorted(
            path
            for path in folder.iterdir()
            if path.is_file() and not path.name.startswith(".") and path.stem.lower() != "readme"
        )
        if not self._files:
            raise InputError(f"the replay folder {folder} holds no replies")

    def reply(self, request: Request) -> Reply | None:
        if request.role not in CODE_ROLES:
            return None
        position = (request.iteration - 1) * self._per_round + request.slot
        if position >= len(self._files):
            raise OutOfReplies
        return Reply(_read(self._files[position]))


class TranscriptReplay:
    """Every call of an earlier job, by round, slot and role."""

    context_tokens = 200_000
    small = False

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._folder = folder
        try:
            calls = TranscriptIndex.model_validate_json(
                (folder / INDEX).read_text("utf-8-sig")
            ).calls
        except (ValidationError, UnicodeError):
            raise InputError(f"{folder / INDEX} is not a transcript's index") from None
        self._calls = {(call.iteration, call.slot, call.role): call for call in calls}
        # The job must take the course that it took when it was recorded.
        self.code_only = all(c.model.startswith("replay:") and c.role in CODE_ROLES for c in calls)

    def reply(self, request: Request) -> Reply | None:
        call = self._calls.get((request.iteration, request.slot, request.role))
        if call:
            return Reply(_read(self._folder / call.filename("reply")), call.ending)
        if request.role in CODE_ROLES:
            raise OutOfReplies
        return None


def open_replay(name: str, folder: Path, per_round: int) -> FlatReplay | TranscriptReplay:
    """`folder` is flat, a transcript, or an export that holds one."""
    if not folder.is_dir():
        raise InputError(f"the replay folder {folder} does not exist")
    for transcript in (folder, folder / "transcript"):
        if (transcript / INDEX).is_file():
            return TranscriptReplay(name, transcript)
    return FlatReplay(name, folder, per_round)


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            # One character past the limit is enough for the validator to refuse this reply alone.
            return file.read(MAX_CODE_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read the recorded reply {path}: {error.strerror}") from None
