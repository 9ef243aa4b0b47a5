"""The pyrender renderer: OpenGL with no screen, on EGL or OSMesa. Its frames have 8 bits, and no shadows."""

import ctypes
import functools
import os
from typing import Any

import numpy as np

from synth_core.color import linear_to_srgb
from synth_core.errors import SynthError
from synth_motions.rotations import unit
from synth_renderers.cameras import Camera
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.meshes import QUAD_FACES, QUAD_UV, Triangles, opengl_poses
from synth_renderers.scene import Scene

_HEADROOM = 2.0  # Its output ends at 1, so the scene is lit this many times too dimly.
_RADIANCE_OF_CODE = (_HEADROOM * (np.arange(256) / 255) ** 2.2).astype(np.float32)
_FAR_M = 1000.0


@functools.cache
def import_pyrender() -> Any:
    """The pyrender module, once it is known to work with no screen."""
    os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    os.environ.setdefault("EGL_PLATFORM", "surfaceless")
    import torch._dynamo  # noqa: F401 (It loads Triton, whose LLVM crashes the process if Mesa's came first.)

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
    """Films a scene with a pinhole camera."""

    def __init__(self, scene: Scene, camera: Camera) -> None:
        self._gl = gl = import_pyrender()
        self._triangles = triangles = Triangles(scene)
        self._source = camera
        self._lighting = lighting = scene.lighting
        self._scene = gl.Scene(bg_color=[0, 0, 0, 1], ambient_light=np.full(3, 0.85 * lighting.ambient / _HEADROOM))
        for *place, strength in lighting.lamps:
            self._scene.add_node(
                gl.Node(light=gl.PointLight(intensity=np.pi * strength / _HEADROOM), translation=place)
            )
        for corners, albedo, glows in zip(triangles.quads, triangles.quad_albedos, triangles.quad_glows):
            normal = unit(np.cross(corners[1] - corners[0], corners[3] - corners[0]))
            material = self._glowing_material(albedo) if glows else self._material(albedo)
            self._scene.add(self._mesh(corners, np.tile(normal, (4, 1)), QUAD_UV, QUAD_FACES, material))
        # OpenGL gives a vertex one uv, so those on seams are doubled.
        unique, faces = np.unique(
            np.c_[triangles.faces.ravel(), triangles.uv.reshape(-1, 2)], axis=0, return_inverse=True
        )
        self._copies, self._uv, self._faces = unique[:, 0].astype(int), unique[:, 1:], faces.reshape(-1, 3)
        self._skin = self._material(triangles.albedo)
        self._camera = self._scene.add(gl.IntrinsicsCamera(1, 1, 0, 0, NEAR_M, _FAR_M))
        self._renderer = gl.OffscreenRenderer(camera.width, camera.height)

    def _texture(self, image: np.ndarray, channels: str) -> Any:
        gl, codes = self._gl, np.round(255 * linear_to_srgb(image[::-1].clip(0, 1))).astype(np.uint8)
        sampler = gl.Sampler(wrapS=gl.GLTF.CLAMP_TO_EDGE, wrapT=gl.GLTF.CLAMP_TO_EDGE)
        planes = [np.full_like(codes, 255) if channel == "A" else codes for channel in channels]
        return gl.Texture(sampler=sampler, source=np.dstack(planes), source_channels=channels)

    def _material(self, albedo: np.ndarray) -> Any:
        texture = self._texture(albedo, "RGBA")
        return self._gl.MetallicRoughnessMaterial(baseColorTexture=texture, metallicFactor=0.0, roughnessFactor=1.0)

    def _glowing_material(self, radiance: np.ndarray) -> Any:
        """Black metal, which reflects nothing. pyrender scales what it emits by its base colour's factor."""
        return self._gl.MetallicRoughnessMaterial(
            baseColorTexture=self._texture(np.zeros((4, 4), np.float32), "RGBA"),
            emissiveTexture=self._texture(radiance / _HEADROOM, "RGB"),
            emissiveFactor=np.ones(3),
            metallicFactor=1.0,
            roughnessFactor=1.0,
        )

    def _mesh(self, points: np.ndarray, normals: np.ndarray, uv: np.ndarray, faces: np.ndarray, material: Any) -> Any:
        return self._gl.Mesh([self._gl.Primitive(points, normals, texcoord_0=uv, indices=faces, material=material)])

    def render(self, t_s: np.ndarray) -> np.ndarray:
        """Linear radiance (N, H, W) at these moments."""
        views, intrinsics = self._source.views(t_s), self._camera.camera
        frames = np.empty((len(t_s), views.height, views.width), np.float32)
        for frame, points, normals, K, pose in zip(frames, *self._triangles.posed(t_s), views.K, opengl_poses(views)):
            intrinsics.fx, intrinsics.fy = K[0, 0], K[1, 1]
            intrinsics.cx, intrinsics.cy = K[:2, 2] + 0.5  # OpenGL counts from a pixel's corner.
            self._scene.set_pose(self._camera, pose)
            mesh = self._mesh(points[self._copies], normals[self._copies], self._uv, self._faces, self._skin)
            node = self._scene.add(mesh)
            frame[:] = _RADIANCE_OF_CODE[self._renderer.render(self._scene)[0][..., 0]]
            self._scene.remove_node(node)
        return frames * self._lighting.gain(t_s)[:, None, None]

    def close(self) -> None:
        """Free the OpenGL context."""
        self._renderer.delete()
