"""What a recorded replay holds, checked against the physics and the reward."""

import numpy as np
import pytest
from safetensors.numpy import load
from scipy.spatial.transform import Rotation

from tests.stack import wait_until


def record(stack, candidate_id):
    def recorded():
        state = stack.post(f"/candidates/{candidate_id}/replay")
        return state["replay"] and state

    state = wait_until(recorded)
    return state["replay"], load(stack.client.get(state["tensors"]).content)


def world_vertices(part, tensors, poses):
    """(V, 3): where the browser puts a part, given one step's poses."""
    local = Rotation.from_quat(part["quat"], scalar_first=True)
    link = Rotation.from_quat(poses[part["link"], 3:], scalar_first=True)
    vertices = local.apply(tensors[f"mesh.{part['mesh']}.vertices"].astype(float)) + part["pos"]
    return link.apply(vertices) + poses[part["link"], :3]


def test_the_drawn_pole_is_where_the_reward_saw_it(stack, finished_job):
    replay, tensors = record(stack, finished_job["baseline"]["id"])
    typical, worst = replay["episodes"]
    assert (worst["score"], worst["steps"]) <= (typical["score"], typical["steps"])
    np.testing.assert_allclose(tensors["typical.terms"].sum(1), tensors["typical.reward"], 1e-5)

    poses = tensors["typical.poses"]
    assert len(poses) == typical["steps"]
    pole = [part for part in replay["parts"] if part["link"] == poses.shape[1] - 1]
    lowest = min(world_vertices(part, tensors, poses[0])[:, 2].min() for part in pole)
    assert lowest == pytest.approx(poses[0, -1, 2] - 1, abs=0.06)  # 1 m long, and hanging
    # The reference reward's `height` term is at most (1 + cos(angle)) / 2, and at least a quarter.
    up = Rotation.from_quat(poses[:-1, -1, 3:], scalar_first=True).apply([0, 0, 1])[:, 2]
    height = tensors["typical.terms"][:-1, replay["terms"].index("height")]
    assert (height <= (1 + up) / 2 + 1e-4).all() and (height >= (1 + up) / 8 - 1e-4).all()
    # The scene has been reset by then, which must not show.
    np.testing.assert_array_equal(poses[-1], poses[-2])


def test_a_candidate_without_a_policy_is_refused(stack, tmp_path):
    (tmp_path / "reply.md").write_text("There is no code here.")
    small = {"iterations": 1, "candidates": 1, "confirm": {"seeds": 0}}
    job = stack.wait_for(stack.submit(model=f"replay:{tmp_path}", **small))
    candidates = stack.get(f"/jobs/{job['id']}/candidates")["items"]
    (invalid,) = [candidate["id"] for candidate in candidates if candidate["origin"] == "model"]
    response = stack.client.post(f"/api/v1/candidates/{invalid}/replay")
    assert (response.status_code, "no policy" in response.json()["detail"]) == (409, True)
    for path in (f"/jobs/{job['id']}", f"/candidates/{invalid}", f"/candidates/{invalid}/compare"):
        assert stack.client.get(path).status_code == 200
    missing = stack.client.get("/jobs/<b>")
    assert missing.status_code == 404 and "&lt;b&gt;" in missing.text
