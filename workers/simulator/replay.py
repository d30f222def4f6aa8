"""Recording a trained policy's episodes for the dashboard. This runs in the simulator child."""

from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from rewardsmith.core.schemas.environment import Marker
from rewardsmith.core.schemas.replay import (
    REPLAY_TENSORS,
    DrawnMarker,
    Episode,
    Replay,
    ReplayRequest,
)
from rewardsmith.envs.language.expression import Expression
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.protocol import Step
from rewardsmith.envs.recording import Recording
from rewardsmith.workers.simulator.meshes import link_poses, visuals
from rewardsmith.workers.simulator.scenes import SCENES
from rewardsmith.workers.training.evaluation import record_episodes
from rewardsmith.workers.training.policy import Policy
from rewardsmith.workers.training.rewards import replay_reward

EPISODES = 16


def replay(
    payload: dict[str, Any], blobs: dict[str, bytes]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Run the blob `checkpoint` for a few episodes, and keep the median one and the worst."""
    request = ReplayRequest.model_validate(payload)
    env = SCENES.environment(EPISODES)
    reward = Reward(request.code) if request.code else None
    markers = SCENES.env.definition.markers
    wanted = set(reward.inputs if reward else ())
    wanted = wanted.union(*(Expression(marker.at).names for marker in markers.values())) - {"dt"}

    frames: list[Tensor] = []
    paid: list[Tensor] = []

    def watch(step: Step) -> None:
        frames.append(link_poses(env.scene))
        if step.own_reward is not None:
            paid.append(step.own_reward)

    policy = Policy.from_checkpoint(blobs["checkpoint"], env.device)
    recording = record_episodes(env, policy, request.metric, [request.seed], wanted, watch)
    total, terms = replay_reward(reward, recording, env.dt) if reward else (torch.stack(paid), {})
    # Everything below is (T, N, ...).
    tracks = {"poses": torch.stack(frames), "metric": recording.metric, "reward": total}
    if terms:
        tracks["terms"] = torch.stack(list(terms.values()), dim=-1)
    for number, marker in enumerate(markers.values()):
        tracks[f"marker.{number}"] = _positions(marker, recording, env.dt)

    scene = visuals(env.scene)
    tensors, episodes = dict(scene.tensors), []
    ranking = _worst_first(recording)
    for name, row in (("typical", ranking[len(ranking) // 2]), ("worst", ranking[0])):
        steps, cause = int(recording.alive[:, row].sum()), int(recording.cause[row])
        for track, values in tracks.items():
            tensors[f"{name}.{track}"] = values[:steps, row].float().cpu().nan_to_num().contiguous()
        # After an episode's last step the scene already shows the next one.
        tensors[f"{name}.poses"][-1] = tensors[f"{name}.poses"][max(0, steps - 2)]
        failure = list(env.failures)[cause] if cause >= 0 else None
        score = float(recording.scores[row])
        episodes.append(Episode(name=name, steps=steps, score=score, failure=failure))

    result = Replay(
        dt=env.dt,
        sampled=len(ranking),
        floor=scene.floor,
        parts=scene.parts,
        markers=[DrawnMarker(name=name, **m.model_dump()) for name, m in markers.items()],
        terms=list(terms),
        episodes=episodes,
    )
    return result.model_dump(), {REPLAY_TENSORS: safetensors.torch.save(tensors)}


def _worst_first(recording: Recording) -> list[int]:
    """The episodes by score. Ties go by length, then by progress."""
    keys = torch.stack([recording.scores, recording.alive.sum(0), recording.mean_progress], 1)
    return sorted(range(len(keys)), key=lambda row: keys[row].tolist())


def _positions(marker: Marker, recording: Recording, dt: float) -> Tensor:
    """(T, N, count, 3). A constant position is repeated."""
    steps, count = recording.alive.shape
    rows = {name: value.flatten(0, 1) for name, value in recording.variables.items()}
    at = Expression(marker.at)({**rows, "dt": dt})
    if len(at) != steps * count:
        at = at.expand(steps * count, *at.shape)
    return at.reshape(steps, count, -1, 3)
