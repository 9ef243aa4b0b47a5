"""The native renderer: linear radiance, with no OpenGL."""

import functools
from dataclasses import replace

import numpy as np

from synth_core.backend import Backend, Buffer
from synth_core.joints import JOINT, LIMB_ENDS, LIMB_STARTS
from synth_motions.body import BodyModel, Poses
from synth_renderers.cameras import Views
from synth_renderers.clothing import BODY_TEXEL_M, body_uv, paint_outfit
from synth_renderers.kernels import cpu, shading
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.scene import Scene, box_rectangles
from synth_renderers.stage import Stage
from synth_renderers.textures import Pyramids

# The capsules that stand in for the body in its shadow: limbs, feet, the two halves of the torso, and the head.
_CAPSULE_STARTS = [*LIMB_STARTS, *(JOINT[n] for n in ("left_ankle", "right_ankle", "pelvis", "spine2", "neck"))]
_CAPSULE_ENDS = [*LIMB_ENDS, *(JOINT[n] for n in ("left_foot", "right_foot", "spine2", "neck", "head"))]
_CAPSULE_RADII_M = np.array([0.11, 0.11, 0.08, 0.08, 0.07, 0.07, 0.06, 0.06, 0.08, 0.08, 0.2, 0.2, 0.14])
_PENUMBRA_PER_M = 0.06
_SKIN_REACH_M = 0.5  # No vertex is further from the nearest joint.


@functools.lru_cache(maxsize=2)
def _face_records(model: BodyModel) -> np.ndarray:
    records = np.zeros((len(model.faces), 2, 4), np.int32)
    uv = np.round(body_uv(model).clip(0, 1).swapaxes(1, 2) * shading.UV_STEPS).astype(np.uint16, order="C")
    records[:, 0, :3], records[:, 1, :3] = model.faces, uv.view(np.int32)[..., 0]
    return records.reshape(-1)


class NativeRenderer:
    def __init__(self, scene: Scene, backend: Backend) -> None:
        self._scene = scene
        self._backend = backend
        body, looks = scene.performance.body, scene.looks
        self._stage = Stage(body, scene.boxes, backend, looks.lighting.table)
        self._pyramids = Pyramids(scene, paint_outfit(body.model, looks.outfit), backend)
        self._faces, self._face_bits = backend.put(_face_records(body.model)), len(body.model.faces).bit_length()
        offsets = shading.SAMPLE_OFFSETS * scene.aperture
        self._sample_offsets = backend.put(np.hstack([offsets, offsets + [[1], [0]]]).astype(np.float32))
        self._floor = box_rectangles(scene.boxes)[0]
        self._floor_m = np.linalg.norm(self._floor[1:], axis=1)
        self._scratch: tuple[Buffer, ...] = ()
        self._backdrop = np.empty((0, 0), np.float32)
        self._backdrop_projection = np.zeros((3, 4))

    def render(self, poses: Poses, views: Views, gains: np.ndarray) -> Buffer:
        shot = self._shot(poses, views, gains)
        if self._backend.name == "cuda":
            self._render_on_gpu(shot)
        else:
            self._render_on_cpu(shot, poses, views)
        return shot.frames

    def close(self) -> None:
        self._scratch = ()

    def _render_on_cpu(self, shot: shading.Shot, poses: Poses, views: Views) -> None:
        _, rows, columns = shot.frames.shape
        self._scratch = self._scratch or cpu.make_scratch(rows, columns)
        projections, no_backdrop = views.projections, self._backdrop[:0]
        is_still = len(projections) > 2 and (projections == projections[0]).all()
        if is_still and (projections[0] != self._backdrop_projection).any():
            empty = self._shot(poses[:1], views[:1], np.ones(1))._replace(shadow_depth=np.float32(0))
            cpu.render_room(empty, self._scratch, no_backdrop)
            self._backdrop, self._backdrop_projection = empty.frames[0], projections[0]
        cpu.render_room(shot, self._scratch, self._backdrop if is_still else no_backdrop)
        cpu.render_body(shot, self._scratch)

    def _render_on_gpu(self, shot: shading.Shot) -> None:
        from synth_core.cuda_backend import launch
        from synth_renderers.kernels import gpu

        frames, rows, columns = shape = tuple(shot.frames.shape)
        if not self._scratch or len(self._scratch[0]) < frames:
            self._scratch = (
                self._backend.zeros((*shape, shading.SAMPLES), np.int32),
                self._backend.zeros(shape, np.uint8),
            )
        job = gpu.Sampled(shot, *self._scratch)
        launch(gpu.draw_samples, frames * shot.corners.shape[1], job)
        launch(gpu.shade, frames * rows * columns, job)

    def _shot(self, poses: Poses, views: Views, gains: np.ndarray) -> shading.Shot:
        scene, put = self._scene, self._backend.put
        views = replace(views, bend=0.0)
        pixel_m = np.linalg.norm(poses.joints[:, 0] - views.positions, axis=1) / views.K[:, 0, 0]
        body_level = np.log2(np.maximum(pixel_m * scene.aperture / BODY_TEXEL_M, 1))
        up_in_pixels = (views.T_camera_world[:, None, :3, 1] @ np.linalg.inv(views.K))[:, 0]
        floor_form = -up_in_pixels / views.positions[:, 1:2]
        shadows, bounds = self._shadows(poses, views)
        depths_m = views.to_camera(poses.joints)[..., 2].clip(NEAR_M)
        farthest_w = 1 / (depths_m.max(1) + _SKIN_REACH_M)
        steps_per_w = 2 ** (31 - self._face_bits) / (1 / (depths_m.min(1) - _SKIN_REACH_M).clip(NEAR_M) - farthest_w)
        per_frame = np.column_stack([gains, body_level, floor_form, bounds, farthest_w, steps_per_w])
        self._pyramids.paint_what_shows(boxes := self._stage.view_boxes(views, scene.aperture))
        return shading.Shot(
            boxes=boxes,
            texels=self._pyramids.texels,
            textures=self._pyramids.textures,
            vertices=self._stage.project_body(poses, views),
            corners=self._stage.model["corners"],
            faces=self._faces,
            face_bits=np.int32(self._face_bits),
            sample_offsets=self._sample_offsets,
            per_frame=put(per_frame.astype(np.float32)),
            shadows=put(shadows.astype(np.float32)),
            floor_m=put(self._floor_m.astype(np.float32)),
            shadow_depth=np.float32(scene.looks.lighting.shadow_depth),
            frames=self._backend.empty((len(gains), views.height, views.width), np.float32),
        )

    def _shadows(self, poses: Poses, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """The capsules on the floor (N, C, 6), and their bounds in the image and on the floor (N, 8)."""
        lighting = self._scene.looks.lighting
        if lighting.shadow_depth == 0:
            return np.zeros((len(poses.joints), 0, 6)), np.tile([1.0, -1], (len(poses.joints), 4))
        lamp, floor_axes = lighting.lamps[0, :3], self._floor[1:] / self._floor_m[:, None]
        heights_m = poses.joints[..., 1].clip(0)
        cast = poses.joints - heights_m[..., None] * lamp / lamp[1]
        cast = (cast - self._floor[0]) @ floor_axes.T
        starts, axes = cast[:, _CAPSULE_STARTS], cast[:, _CAPSULE_ENDS] - cast[:, _CAPSULE_STARTS]
        radii_m = _CAPSULE_RADII_M + _PENUMBRA_PER_M * heights_m[:, _CAPSULE_STARTS]
        capsules = np.dstack([starts, axes, 1 / ((axes**2).sum(2) + 1e-9), radii_m**-2])
        low = (np.minimum(starts, starts + axes) - radii_m[..., None]).min(1)
        high = (np.maximum(starts, starts + axes) + radii_m[..., None]).max(1)
        corners = np.where([[0, 0], [0, 1], [1, 0], [1, 1]], high[:, None], low[:, None]) @ floor_axes + self._floor[0]
        corners = views.to_camera(corners)
        pixels, in_front = views.to_pixels(corners), (corners[..., 2] > 0).all(1, keepdims=True)
        first, last = np.where(in_front, pixels.min(1) - 1, -1e9), np.where(in_front, pixels.max(1) + 1, 1e9)
        return capsules, np.hstack([np.dstack(pair).reshape(-1, 4) for pair in ((first, last), (low, high))])
