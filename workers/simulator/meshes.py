"""A Genesis scene's visual meshes and link poses, for a browser to draw."""

from dataclasses import dataclass
from typing import Any

import fast_simplification
import genesis as gs
import numpy as np
import torch
import trimesh
from scipy.spatial import KDTree
from torch import Tensor

from rewardsmith.core.schemas.replay import Part

FACE_BUDGET = 80_000
"""About as many triangles as the whole scene keeps."""
SMALL_MESH_FACES = 500
CREASE_ANGLE = np.radians(35)


@dataclass
class Visuals:
    parts: list[Part]
    tensors: dict[str, Tensor]
    floor: float | None


def link_poses(scene: Any) -> Tensor:
    """(N, links, 7): position and quaternion of every link that `Part.link` counts."""
    poses = [
        # Meshes hang from the solver's own link frames, not from the authored ones.
        torch.cat([body.get_links_pos(relative=False), body.get_links_quat(relative=False)], -1)
        for body in _bodies(scene)
    ]
    return torch.cat(poses, dim=1).float().cpu()


def visuals(scene: Any) -> Visuals:
    """The meshes, each stored once however many links wear it. A ground plane is only a height."""
    links = [(body, link) for body in _bodies(scene) for link in body.links]
    floor, drawn = None, []
    for index, (body, link) in enumerate(links):
        if isinstance(body.main_morph, gs.morphs.Plane) and body.main_morph.normal[2] > 0.99:
            floor = float(body.main_morph.pos[2])
        else:
            drawn += [(index, geom) for geom in link.vgeoms if len(geom.init_vfaces)]

    kept = FACE_BUDGET / max(1, sum(len(geom.init_vfaces) for _, geom in drawn))
    numbers: dict[int, int] = {}
    parts, tensors = [], {}
    for index, geom in drawn:
        mesh, colors = geom.trimesh, _vertex_colors(geom.trimesh)
        content = hash((mesh.vertices.tobytes(), mesh.faces.tobytes(), colors.tobytes()))
        if content not in numbers:
            numbers[content] = len(numbers)
            for name, array in _lightened(mesh, colors, kept).items():
                tensors[f"mesh.{numbers[content]}.{name}"] = torch.from_numpy(array)
        pos, quat = geom.init_pos.tolist(), geom.init_quat.tolist()
        parts.append(Part(link=index, mesh=numbers[content], pos=pos, quat=quat))
    return Visuals(parts, tensors, floor)


def _bodies(scene: Any) -> list[Any]:
    """The entities that are made of links. Fluids and soft bodies are not drawn."""
    return [entity for entity in scene.entities if hasattr(entity, "get_links_quat")]


def _vertex_colors(mesh: Any) -> np.ndarray:
    """(V, 3) uint8. A texture is sampled at the vertices."""
    visual = mesh.visual.to_color() if mesh.visual.kind == "texture" else mesh.visual
    colors = np.asarray(visual.vertex_colors, dtype=np.uint8)
    return np.broadcast_to(colors, (len(mesh.vertices), 4))[:, :3]


def _lightened(mesh: Any, colors: np.ndarray, kept: float) -> dict[str, np.ndarray]:
    """The mesh with the fraction `kept` of its faces, split at creases so that edges stay sharp."""
    light = trimesh.Trimesh(mesh.vertices, mesh.faces)  # welds the vertices, as decimation needs
    target = max(SMALL_MESH_FACES, int(kept * len(light.faces)))
    if target < len(light.faces):
        vertices, faces = np.asarray(light.vertices), np.asarray(light.faces)
        light = trimesh.Trimesh(*fast_simplification.simplify(vertices, faces, target_count=target))
    light = trimesh.graph.smooth_shade(light, angle=CREASE_ANGLE, facet_minarea=None)
    _, nearest = KDTree(mesh.vertices).query(light.vertices)
    return {
        "vertices": np.array(light.vertices, dtype=np.float32),
        "faces": np.array(light.faces, dtype=np.int32),
        "colors": np.ascontiguousarray(colors[nearest]),
    }
