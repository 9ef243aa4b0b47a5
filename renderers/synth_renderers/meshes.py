"""A scene as plain textured meshes, for renderers that bring their own rasteriser or ray tracer."""

import numpy as np

from synth_renderers.box_faces import BoxFaces
from synth_renderers.cameras import Views
from synth_renderers.kernels import cpu
from synth_renderers.scene import Scene
from synth_renderers.stage import Stage

QUAD_UV = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)  # v counts from an image's top row.
QUAD_FACES = np.array([[0, 1, 2], [0, 2, 3]], np.int32)
_OPENGL_AXES = np.diag([1.0, -1, -1, 1])


def opengl_poses(views: Views) -> np.ndarray:
    """T_world_camera, for a camera that looks along -z with y up."""
    return np.linalg.inv(views.T_camera_world) @ _OPENGL_AXES


class Triangles:
    """A scene as textured triangles, for your own renderer.

    The people and meshes are one mesh, with `faces` (T, 3), `uv` (T, 3, 2) and a gray `albedo`. The faces of the room
    and its props are `quads` (Q, 4, 3), each with an image in `quad_albedos`. v counts from an image's top row.
    Where `quad_glows` is set, as for the sky and screens, that image is the radiance at the clip's start.
    """

    def __init__(self, scene: Scene) -> None:
        self._stage = Stage(scene, scene.cameras[0])
        cast, box_faces = self._stage.cast, BoxFaces(scene)
        rectangles = box_faces.rectangles
        self.faces, self.uv, self.albedo = cast.faces, cast.uv, cast.albedo()
        self.quads = (rectangles[:, :1] + QUAD_UV @ rectangles[:, 1:]).astype(np.float32)
        self.quad_albedos = [box_faces.first_image(face) for face in range(len(rectangles))]
        self.quad_glows = [box_faces.glows(face) for face in range(len(rectangles))]

    def posed(self, t_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mesh's vertices and normals in the world at these moments, each (N, V, 3)."""
        stage = self._stage
        vertices, normals = np.empty((2, len(t_s), *stage.cast.rest.shape), np.float32)
        cpu.world_vertices(stage.skinning(stage.cast.poses(t_s), stage.camera.views(t_s)), vertices, normals)
        return vertices, normals
