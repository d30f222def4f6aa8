"""A job's prompts and replies as files, which `replay:` reads back."""

from sqlalchemy import select

from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Call
from rewardsmith.prompts.models.replay import INDEX, RecordedCall, TranscriptIndex


def transcript(store: Store, job_id: str) -> dict[str, str]:
    """The export's `transcript/` folder, as text by file name."""
    answered = (
        select(Call)
        .where(Call.job_id == job_id, Call.status == "answered")
        .order_by(Call.iteration, Call.slot, Call.created_at)
    )
    with store.read() as session:
        calls = session.scalars(answered).all()

    files = {}
    index = TranscriptIndex(calls=[])
    for call in calls:
        fields = {name: getattr(call, name) for name in RecordedCall.model_fields}
        recorded = RecordedCall.model_validate(fields | {"ending": call.ending or "complete"})
        index.calls.append(recorded)
        turns = [{"role": "system", "content": call.system}, *call.messages]
        files[recorded.filename("prompt")] = "\n".join(
            f"# {turn['role']}\n\n{turn['content']}\n" for turn in turns
        )
        files[recorded.filename("reply")] = call.reply or ""
    return files | {INDEX: index.model_dump_json(indent=2) + "\n"}
