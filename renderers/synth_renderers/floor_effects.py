"""People's shadows and reflections on the floor. Capsules stand in for their limbs."""

import numpy as np

from synth_core.joints import JOINT, LIMB_ENDS, LIMB_STARTS
from synth_core.projection import project
from synth_motions.body import Poses
from synth_renderers.boxes import box_rectangles
from synth_renderers.cameras import Views
from synth_renderers.cast import Cast
from synth_renderers.kernels import cpu
from synth_renderers.kernels.capsules import FADE_IN_M, FloorLook, reflection_size, shadow_size
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.kernels.shading import Capsules, Floor
from synth_renderers.scene import Scene

# The limbs, the feet, the two halves of the torso, and the head.
CAPSULE_STARTS = [*LIMB_STARTS, *(JOINT[n] for n in ("left_ankle", "right_ankle", "pelvis", "spine2", "neck"))]
CAPSULE_ENDS = [*LIMB_ENDS, *(JOINT[n] for n in ("left_foot", "right_foot", "spine2", "neck", "head"))]
CAPSULE_RADII_M = np.array([0.11, 0.11, 0.08, 0.08, 0.07, 0.07, 0.06, 0.06, 0.08, 0.08, 0.2, 0.2, 0.14])
_RECTANGLE_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
_FAR_PX = 1e9
_MIRROR = np.array([1, -1, 1])
_SIDEWAYS = np.array([[1, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1]], np.float32)


def _extents(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Left, right, top and bottom (..., 4), from two corners (..., 2)."""
    return np.stack([low[..., 0], high[..., 0], low[..., 1], high[..., 1]], axis=-1)


def _extent_in_image(corners: np.ndarray, views: Views) -> np.ndarray:
    """(N, 4), in the pinhole's pixels, of world points (N, P, 3). Empty for no points."""
    points = views.to_camera(corners)
    pixels, in_front = project(points, views.K), (points[..., 2] > NEAR_M).all(1, keepdims=True)
    low = np.where(in_front, pixels.min(1, initial=_FAR_PX) - 1, -_FAR_PX)
    high = np.where(in_front, pixels.max(1, initial=-_FAR_PX) + 1, _FAR_PX)
    return _extents(low, high)


def _capsules(joints: np.ndarray, radii: np.ndarray, opacities: np.ndarray) -> Capsules:
    """Flat capsules between joints (N, P, 24, 2), with radii and opacities (N, P, C)."""
    starts, ends = joints[:, :, CAPSULE_STARTS], joints[:, :, CAPSULE_ENDS]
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

    def __init__(self, scene: Scene, cast: Cast, cast_albedo: np.ndarray) -> None:
        self._lighting, self._gloss = scene.lighting, scene.floor_gloss
        self.look = FloorLook(scene.lighting.shadow_depth, scene.lighting.shadow_softness, scene.floor_gloss)
        self.has_shadows = self._lighting.shadow_depth > 0 and len(self._lighting.lamps) > 0
        floor = box_rectangles(scene.boxes)[0]
        self.corner, self.size_m = floor[0], np.linalg.norm(floor[1:], axis=1)
        self.axes = floor[1:] / self.size_m[:, None]
        self.radiances = _mean_radiances(scene, cast, cast_albedo) if self._gloss > 0 else np.zeros(0)

    def _shadows(self, joints: np.ndarray) -> Capsules:
        """In metres along the floor's edges."""
        lamp = self._lighting.lamps[0, :3] if joints.size else np.array([0, 1, 0])
        heights_m = joints[..., 1].clip(0)
        on_floor = (joints - heights_m[..., None] * lamp / lamp[1] - self.corner) @ self.axes.T
        return _capsules(on_floor, *shadow_size.py_func(self.look, CAPSULE_RADII_M, heights_m[:, :, CAPSULE_STARTS]))

    def _reflections(self, joints: np.ndarray, views: Views) -> Capsules:
        """In the pinhole's pixels: the people mirrored in the floor."""
        frames, people, count, _ = joints.shape
        points = views.to_camera((joints * _MIRROR).reshape(frames, people * count, 3))
        points[..., 2] = points[..., 2].clip(NEAR_M)
        pixels = project(points, views.K).reshape(frames, people, count, 2)
        depths_m = points[..., 2].reshape(frames, people, count)
        nearer_end_m = np.minimum(depths_m[:, :, CAPSULE_STARTS], depths_m[:, :, CAPSULE_ENDS])
        in_front = ((nearer_end_m - NEAR_M) / FADE_IN_M).clip(0, 1)
        heights_m = joints[:, :, CAPSULE_STARTS, 1].clip(0)
        radii_m, opacities = reflection_size.py_func(self.look, CAPSULE_RADII_M, heights_m, in_front)
        return _capsules(pixels, radii_m * views.K[:, :1, :1] / nearer_end_m, opacities)

    def in_views(self, people: list[Poses], views: Views) -> Floor:
        """What the floor shows of these people."""

        def floats(array: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(array, np.float32)

        frames = len(views.zoom)
        nobody = np.zeros((frames, 0, len(JOINT), 3))
        joints = np.stack([poses.joints for poses in people], 1) if people else nobody
        shadows = self._shadows(joints if self.has_shadows else nobody)
        reflections = self._reflections(joints if self._gloss > 0 else nobody, views)
        low, high = shadows.extents[:, :, None, ::2], shadows.extents[:, :, None, 1::2]
        shadow_corners = np.where(_RECTANGLE_CORNERS, high, low) @ self.axes + self.corner
        shadows_in_image = _extent_in_image(shadow_corners.reshape(frames, -1, 3), views)
        return Floor(
            shadows=Capsules(*map(floats, shadows)),
            reflections=Capsules(*map(floats, reflections)),
            reflected_radiances=floats(self.radiances),
            in_image=floats(np.concatenate([shadows_in_image[:, None], reflections.extents], 1)),
            size_m=floats(self.size_m),
        )
