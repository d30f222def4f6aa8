"""A Genesis scene's visual meshes and link poses, for a browser to draw."""

from dataclasses import dataclass
from typing import Any

import fast_simplification
import numpy as np
import torch
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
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
    links = [link for body in _bodies(scene) for link in body.links]
    poses = link_poses(scene)[0].numpy()
    floor, drawn = None, []
    for index, link in enumerate(links):
        for geom in filter(lambda geom: len(geom.init_vfaces), link.vgeoms):
            height = _floor_height(geom, poses[index]) if link.is_fixed else None
            if height is None:
                drawn.append((index, geom))
            else:
                floor = height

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


def _floor_height(geom: Any, link_pose: np.ndarray) -> float | None:
    """If the mesh is a wide level sheet, whether from `morphs.Plane` or from a file."""
    vertices = np.asarray(geom.init_vverts)
    for pos, quat in ((geom.init_pos, geom.init_quat), (link_pose[:3], link_pose[3:])):
        vertices = Rotation.from_quat(np.roll(quat, -1)).apply(vertices.copy()) + pos
    width, depth, thickness = np.ptp(vertices, axis=0)
    return float(vertices[:, 2].max()) if min(width, depth) > 10 and thickness < 0.05 else None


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
