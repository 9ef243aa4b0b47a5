"""People's shadows and reflections on the floor. Capsules stand in for their limbs."""

import numpy as np

from synth_core.backend import Backend
from synth_core.joints import JOINT, LIMB_ENDS, LIMB_STARTS
from synth_core.projection import project
from synth_motions.body import Poses
from synth_renderers.boxes import box_rectangles
from synth_renderers.cameras import Views
from synth_renderers.cast import Cast
from synth_renderers.kernels import cpu
from synth_renderers.kernels.shading import Capsules, Floor
from synth_renderers.scene import Scene

# The limbs, the feet, the two halves of the torso, and the head.
_CAPSULE_STARTS = [*LIMB_STARTS, *(JOINT[n] for n in ("left_ankle", "right_ankle", "pelvis", "spine2", "neck"))]
_CAPSULE_ENDS = [*LIMB_ENDS, *(JOINT[n] for n in ("left_foot", "right_foot", "spine2", "neck", "head"))]
_CAPSULE_RADII_M = np.array([0.11, 0.11, 0.08, 0.08, 0.07, 0.07, 0.06, 0.06, 0.08, 0.08, 0.2, 0.2, 0.14])
_LEAST_PENUMBRA_PER_M = 0.06
_CONTACT_HEIGHT_M = 0.2  # added to every height, so that a soft shadow is soft at the feet too
_REFLECTION_BLUR_PER_M = 0.06  # No floor is a perfect mirror.
_RECTANGLE_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
_NEAREST_M = 0.05
_FADE_IN_M = 0.3  # A reflection fades out over this depth as it nears the camera's plane, so that it does not pop.
_FAR_PX = 1e9
_MIRROR = np.array([1, -1, 1])
_SIDEWAYS = np.array([[1, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1]], np.float32)


def _extents(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Left, right, top and bottom (..., 4), from two corners (..., 2)."""
    return np.stack([low[..., 0], high[..., 0], low[..., 1], high[..., 1]], axis=-1)


def _extent_in_image(corners: np.ndarray, views: Views) -> np.ndarray:
    """(N, 4), in the pinhole's pixels, of world points (N, P, 3). Empty for no points."""
    points = views.to_camera(corners)
    pixels, in_front = project(points, views.K), (points[..., 2] > _NEAREST_M).all(1, keepdims=True)
    low = np.where(in_front, pixels.min(1, initial=_FAR_PX) - 1, -_FAR_PX)
    high = np.where(in_front, pixels.max(1, initial=-_FAR_PX) + 1, _FAR_PX)
    return _extents(low, high)


def _capsules(joints: np.ndarray, radii: np.ndarray, opacities: np.ndarray) -> Capsules:
    """Flat capsules between joints (N, P, 24, 2), with radii and opacities (N, P, C)."""
    starts, ends = joints[:, :, _CAPSULE_STARTS], joints[:, :, _CAPSULE_ENDS]
    low = (np.minimum(starts, ends) - radii[..., None]).min(2)
    high = (np.maximum(starts, ends) + radii[..., None]).max(2)
    return Capsules(
        starts=starts,
        axes=ends - starts,
        per_length2=1 / (((ends - starts) ** 2).sum(-1) + 1e-9),
        per_radius2=radii**-2,
        opacities=opacities,
        extents=_extents(low, high),
    )


def _mean_radiances(scene: Scene, cast: Cast, cast_albedo: np.ndarray) -> np.ndarray:
    """(P,): each person's mean albedo, times the light that reaches them from the sides at the start."""
    rows, columns = cast_albedo.shape
    u, v = cast.uv[:, 0].clip(0, 0.999).T
    face_albedos = cast_albedo[(v * rows).astype(int), (u * columns).astype(int)]
    a, b, c = cast.rest[cast.faces.T]
    face_areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    face_instances = cast.instances[cast.faces[:, 0]]
    radiances = []
    for instance, person in enumerate(scene.people, 1):
        albedo = np.average(face_albedos, weights=face_areas * (face_instances == instance))
        pelvis = person.poses(np.zeros(1)).joints[0, :1].astype(np.float32)
        levels = np.empty(len(_SIDEWAYS), np.float32)
        cpu.light_points(scene.lighting.table, pelvis.repeat(len(_SIDEWAYS), 0), _SIDEWAYS, levels)
        radiances.append(albedo * levels.mean())
    return np.array(radiances)


class FloorEffects:
    """Works out the shadows and reflections of one scene, for any views."""

    def __init__(self, scene: Scene, cast: Cast, cast_albedo: np.ndarray, backend: Backend) -> None:
        self._lighting, self._gloss, self._backend = scene.lighting, scene.floor_gloss, backend
        floor = box_rectangles(scene.boxes)[0]
        self._corner, self._size_m = floor[0], np.linalg.norm(floor[1:], axis=1)
        self._axes = floor[1:] / self._size_m[:, None]
        self._radiances = _mean_radiances(scene, cast, cast_albedo) if self._gloss > 0 else np.zeros(0)

    def _shadows(self, joints: np.ndarray) -> Capsules:
        """In metres along the floor's edges. A wider penumbra spreads the same shade, so it is fainter."""
        lighting = self._lighting
        lamp = lighting.lamps[0, :3] if joints.size else np.array([0, 1, 0])
        heights_m = joints[..., 1].clip(0)
        on_floor = (joints - heights_m[..., None] * lamp / lamp[1] - self._corner) @ self._axes.T
        capsule_heights_m = heights_m[:, :, _CAPSULE_STARTS]
        hard_radii_m = _CAPSULE_RADII_M + _LEAST_PENUMBRA_PER_M * capsule_heights_m
        radii_m = hard_radii_m + lighting.shadow_softness * (capsule_heights_m + _CONTACT_HEIGHT_M)
        return _capsules(on_floor, radii_m, lighting.shadow_depth * hard_radii_m / radii_m)

    def _reflections(self, joints: np.ndarray, views: Views) -> Capsules:
        """In the pinhole's pixels: the people mirrored in the floor, more blurred and fainter with height."""
        frames, people, count, _ = joints.shape
        points = views.to_camera((joints * _MIRROR).reshape(frames, people * count, 3))
        points[..., 2] = points[..., 2].clip(_NEAREST_M)
        pixels = project(points, views.K).reshape(frames, people, count, 2)
        depths_m = points[..., 2].reshape(frames, people, count)
        nearer_end_m = np.minimum(depths_m[:, :, _CAPSULE_STARTS], depths_m[:, :, _CAPSULE_ENDS])
        radii_m = _CAPSULE_RADII_M + _REFLECTION_BLUR_PER_M * joints[:, :, _CAPSULE_STARTS, 1].clip(0)
        radii_px = radii_m * views.K[:, :1, :1] / nearer_end_m
        in_front = ((nearer_end_m - _NEAREST_M) / _FADE_IN_M).clip(0, 1)
        return _capsules(pixels, radii_px, self._gloss * in_front * _CAPSULE_RADII_M / radii_m)

    def in_views(self, people: list[Poses], views: Views) -> Floor:
        """What the floor shows of these people."""

        def floats(array: np.ndarray) -> np.ndarray:
            return self._backend.put(np.ascontiguousarray(array, np.float32))

        frames = len(views.zoom)
        nobody = np.zeros((frames, 0, len(JOINT), 3))
        joints = np.stack([poses.joints for poses in people], 1) if people else nobody
        has_shadows = self._lighting.shadow_depth > 0 and len(self._lighting.lamps) > 0
        shadows = self._shadows(joints if has_shadows else nobody)
        reflections = self._reflections(joints if self._gloss > 0 else nobody, views)
        low, high = shadows.extents[:, :, None, ::2], shadows.extents[:, :, None, 1::2]
        shadow_corners = np.where(_RECTANGLE_CORNERS, high, low) @ self._axes + self._corner
        shadows_in_image = _extent_in_image(shadow_corners.reshape(frames, -1, 3), views)
        return Floor(
            shadows=Capsules(*map(floats, shadows)),
            reflections=Capsules(*map(floats, reflections)),
            reflected_radiances=floats(self._radiances),
            in_image=floats(np.concatenate([shadows_in_image[:, None], reflections.extents], 1)),
            size_m=floats(self._size_m),
        )
