"""The pyrender renderer: OpenGL with no screen, on EGL or OSMesa. Its frames have 8 bits, and no shadows."""

import ctypes
import functools
import os
from typing import Any

import numpy as np

from synth_core.color import linear_to_srgb
from synth_core.errors import SynthError
from synth_motions.body import Poses
from synth_motions.rotations import unit
from synth_renderers.cameras import Views
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.meshes import QUAD_FACES, QUAD_UV, Meshes, opengl_poses
from synth_renderers.scene import Scene

_HEADROOM = 2.0  # Its output ends at 1, so the scene is lit this many times too dimly.
_RADIANCE_OF_CODE = (_HEADROOM * (np.arange(256) / 255) ** 2.2).astype(np.float32)
_FAR_M = 1000.0


@functools.cache
def import_pyrender() -> Any:
    os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    os.environ.setdefault("EGL_PLATFORM", "surfaceless")
    try:
        import pyrender
        from OpenGL.arrays.ctypesparameters import CtypesParameterHandler

        # pyrender pins a PyOpenGL that does not know this type by the name that it has from Python 3.12 on.
        CtypesParameterHandler().register([type(ctypes.byref(ctypes.c_int()))])
        pyrender.OffscreenRenderer(8, 8).delete()
    except Exception as error:  # OpenGL's loaders raise all kinds.
        raise SynthError(
            f"--renderer pyrender cannot start ({error}). It needs the `pyrender` extra (pip install '.[pyrender]') "
            "and EGL (on Debian: apt install libegl1 libgl1 libglu1-mesa libgl1-mesa-dri)."
        ) from None
    return pyrender


class PyrenderRenderer:
    def __init__(self, scene: Scene) -> None:
        self._gl = gl = import_pyrender()
        self._meshes = meshes = Meshes(scene)
        lighting = scene.looks.lighting
        self._scene = gl.Scene(bg_color=[0, 0, 0, 1], ambient_light=np.full(3, 0.85 * lighting.ambient / _HEADROOM))
        for *place, strength in lighting.lamps:
            self._scene.add_node(
                gl.Node(light=gl.PointLight(intensity=np.pi * strength / _HEADROOM), translation=place)
            )
        for corners, albedo in zip(meshes.quads, meshes.quad_albedos):
            normal = unit(np.cross(corners[1] - corners[0], corners[3] - corners[0]))
            self._scene.add(self._mesh(corners, np.tile(normal, (4, 1)), QUAD_UV, QUAD_FACES, self._material(albedo)))
        # OpenGL gives a vertex one uv, so those on seams are doubled.
        unique, faces = np.unique(np.c_[meshes.body_faces.ravel(), meshes.corner_uv], axis=0, return_inverse=True)
        self._copies, self._uv, self._faces = unique[:, 0].astype(int), unique[:, 1:], faces.reshape(-1, 3)
        self._skin = self._material(meshes.body_albedo)
        self._camera = self._scene.add(gl.IntrinsicsCamera(1, 1, 0, 0, NEAR_M, _FAR_M))
        camera = scene.camera.pinhole()
        self._renderer = gl.OffscreenRenderer(camera.width, camera.height)

    def _material(self, albedo: np.ndarray) -> Any:
        gl, codes = self._gl, np.round(255 * linear_to_srgb(albedo[::-1])).astype(np.uint8)
        sampler = gl.Sampler(wrapS=gl.GLTF.CLAMP_TO_EDGE, wrapT=gl.GLTF.CLAMP_TO_EDGE)
        texture = gl.Texture(
            sampler=sampler, source=np.dstack([codes] * 3 + [np.full_like(codes, 255)]), source_channels="RGBA"
        )
        return gl.MetallicRoughnessMaterial(baseColorTexture=texture, metallicFactor=0.0, roughnessFactor=1.0)

    def _mesh(self, points: np.ndarray, normals: np.ndarray, uv: np.ndarray, faces: np.ndarray, material: Any) -> Any:
        return self._gl.Mesh([self._gl.Primitive(points, normals, texcoord_0=uv, indices=faces, material=material)])

    def render(self, poses: Poses, views: Views, gains: np.ndarray) -> np.ndarray:
        frames, lens = np.empty((len(gains), views.height, views.width), np.float32), self._camera.camera
        for frame, points, normals, K, pose in zip(
            frames, *self._meshes.skin(poses, views), views.K, opengl_poses(views)
        ):
            lens.fx, lens.fy, lens.cx, lens.cy = K[0, 0], K[1, 1], K[0, 2] + 0.5, K[1, 2] + 0.5
            self._scene.set_pose(self._camera, pose)
            body = self._scene.add(
                self._mesh(points[self._copies], normals[self._copies], self._uv, self._faces, self._skin)
            )
            frame[:] = _RADIANCE_OF_CODE[self._renderer.render(self._scene)[0][..., 0]]
            self._scene.remove_node(body)
        return frames * gains[:, None, None].astype(np.float32)

    def close(self) -> None:
        self._renderer.delete()
