"""A scene as plain textured meshes, for the renderers that bring their own rasteriser or ray tracer."""

import numpy as np

from synth_core.backend import CPU
from synth_motions.body import Poses
from synth_renderers.cameras import Views
from synth_renderers.clothing import body_uv, paint_outfit
from synth_renderers.kernels import cpu
from synth_renderers.scene import Scene, box_rectangles
from synth_renderers.stage import Stage
from synth_renderers.textures import paint_surfaces

QUAD_UV = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)  # v counts from an image's top row.
QUAD_FACES = np.array([[0, 1, 2], [0, 2, 3]], np.int32)
_OPENGL_AXES = np.diag([1.0, -1, -1, 1])


def opengl_poses(views: Views) -> np.ndarray:
    """T_world_camera, for a camera that looks along -z with y up."""
    return np.linalg.inv(views.T_camera_world) @ _OPENGL_AXES


class Meshes:
    def __init__(self, scene: Scene) -> None:
        body, rectangles = scene.performance.body, box_rectangles(scene.boxes)
        self.quads = (rectangles[:, :1] + QUAD_UV @ rectangles[:, 1:]).astype(np.float32)  # (6 B, 4, 3)
        self.quad_albedos = paint_surfaces(scene)
        self.body_albedo = paint_outfit(body.model, scene.looks.outfit)
        self.body_faces = body.model.faces
        self.corner_uv = body_uv(body.model).swapaxes(1, 2).reshape(-1, 2)  # for each corner of each face
        self._stage = Stage(body, scene.boxes, CPU)

    def skin(self, poses: Poses, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """The body's vertices and normals in the world, each (N, V, 3)."""
        points, normals = np.empty((2, len(poses.joints), *self._stage.body.vertices.shape), np.float32)
        cpu.world_vertices(self._stage.skinning(poses, views), points, normals)
        return points, normals
