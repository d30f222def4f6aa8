"""A training curve as a TensorBoard event file."""

import tempfile
from pathlib import Path

from rewardsmith.core.schemas.heat import CurvePoint


def event_file(curve: list[CurvePoint]) -> bytes:
    """The file's content. TensorBoard reads it under any name that contains `tfevents`."""
    # SummaryWriter would start a thread and rewrite the terms' names; these two do neither.
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    events = [Event(file_version="brain.Event:2")]
    for point in curve:
        values = [{"tag": tag, "simple_value": value} for tag, value in _scalars(point).items()]
        events.append(Event(step=point.steps, summary={"value": values}))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events"
        writer = RecordWriter(str(path))
        for event in events:
            writer.write(event.SerializeToString())
        writer.close()
        return path.read_bytes()


def _scalars(point: CurvePoint) -> dict[str, float]:
    return {
        "task/score": point.score,
        "task/progress": point.progress,
        "task/episode_seconds": point.episode_seconds,
        "policy/reward": point.reward,
        "policy/action_std": point.action_std,
        **{f"terms/{name}": value for name, value in point.terms.items()},
        **{f"failures/{name}": count for name, count in point.failures.items()},
    }
