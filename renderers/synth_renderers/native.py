"""The native renderer: linear radiance, straight through any lens, with no OpenGL."""

import numpy as np

from synth_core.backend import Backend, Buffer, to_numpy
from synth_renderers.cameras import Camera, Views
from synth_renderers.cast import Cast, CastPoses
from synth_renderers.floor_effects import FloorEffects
from synth_renderers.kernels import cpu, shading
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.looks import STEADY_STATE
from synth_renderers.scene import Scene
from synth_renderers.stage import Stage
from synth_renderers.textures import Pyramids


def _face_records(cast: Cast) -> np.ndarray:
    """`Shot.faces`."""
    records = np.zeros((len(cast.faces), 2, 4), np.int32)
    uv = np.round(cast.uv.clip(0, 1) * shading.UV_STEPS).astype(np.uint16, order="C")
    records[:, 0, :3], records[:, 0, 3] = cast.faces, cast.face_surfaces
    records[:, 1, :3] = uv.view(np.int32)[..., 0]
    return records.reshape(-1)


class NativeRenderer:
    """Films a scene with one of its cameras."""

    def __init__(self, scene: Scene, camera: Camera, backend: Backend) -> None:
        self._scene, self._camera, self._backend = scene, camera, backend
        self._stage = Stage(scene, camera, backend)
        cast = self._stage.cast
        cast_albedo = cast.albedo()
        self._pyramids = Pyramids(scene, cast_albedo, backend)
        self._faces = backend.put(_face_records(cast))
        self._face_bits = len(cast.faces).bit_length()
        self._texels_m = np.array([surface.texel_m for surface in cast.surfaces])
        offsets = shading.SAMPLE_OFFSETS * camera.aperture
        self._sample_offsets = backend.put(np.hstack([offsets, offsets + [[1], [0]]]).astype(np.float32))
        self._floor = FloorEffects(scene, cast, cast_albedo, backend)
        self._glows = {number: box.glow for number, box in enumerate(scene.props, 1) if box.glow}
        self._scratch: tuple[Buffer, ...] = ()
        self._empty_room = np.empty((0, 0), np.float32)
        self._empty_room_projection = np.zeros((3, 4))

    def render(self, t_s: np.ndarray) -> Buffer:
        """Linear radiance (N, H, W) float32 at these moments."""
        views = self._camera.views(t_s)
        shot = self._shot(self._stage.cast.poses(t_s), views, t_s)
        if self._backend.name == "cuda":
            self._render_on_gpu(shot)
        else:
            self._render_on_cpu(shot, views)
        return shot.frames if self._stage.lit is None else shot.frames * self._stage.lit

    def close(self) -> None:
        """Free its scratch memory."""
        self._scratch = ()

    def _render_on_cpu(self, shot: shading.Shot, views: Views) -> None:
        _, rows, columns = shot.frames.shape
        self._scratch = self._scratch or cpu.make_scratch(rows, columns)
        projections, no_rows = views.projections, self._empty_room[:0]
        is_still = len(projections) > 2 and (projections == projections[0]).all()
        if is_still and (projections[0] != self._empty_room_projection).any():
            without_people = shot._replace(
                floor=self._floor.in_views([], views[:1]),
                gains=np.ones(1, np.float32),
                frames=self._backend.empty((1, rows, columns), np.float32),
            )
            cpu.render_room(without_people, self._scratch, no_rows)
            self._empty_room, self._empty_room_projection = without_people.frames[0], projections[0]
        cpu.render_room(shot, self._scratch, self._empty_room if is_still else no_rows)
        cpu.render_cast(shot, self._scratch)

    def _render_on_gpu(self, shot: shading.Shot) -> None:
        from synth_core.cuda_backend import launch
        from synth_renderers.kernels import gpu

        frames, rows, columns = shape = tuple(shot.frames.shape)
        if not self._scratch or len(self._scratch[0]) < frames:
            keys = self._backend.zeros((*shape, shading.SAMPLES), np.int32)
            self._scratch = keys, self._backend.zeros(shape, np.uint8)
        job = gpu.Sampled(shot, *self._scratch)
        launch(gpu.draw_samples, frames * shot.corners.shape[1], job)
        launch(gpu.shade, frames * rows * columns, job)

    def _depth_steps(self, poses: CastPoses, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """A key's depth steps span the cast. They count the bits of w, which spaces them about evenly in log depth."""
        depths_m = views.to_camera(poses.centres)[..., 2]
        nearest_m = (depths_m - poses.radii_m).min(1).clip(NEAR_M)
        farthest_m = (depths_m + poses.radii_m).max(1).clip(1.01 * nearest_m)
        nearest_bits, farthest_bits = ((1 / z).astype(np.float32).view(np.int32) for z in (nearest_m, farthest_m))
        return farthest_bits, 2 ** (31 - self._face_bits) / (nearest_bits - farthest_bits)

    def _box_states(self, t_s: np.ndarray) -> np.ndarray:
        """`Shot.box_states`."""
        states = np.full((len(t_s), len(self._stage.boxes), len(STEADY_STATE)), STEADY_STATE, np.float32)
        for number, glow in self._glows.items():
            states[:, number] = glow.states(t_s)
        return states

    def _shot(self, poses: CastPoses, views: Views, t_s: np.ndarray) -> shading.Shot:
        def floats(array: np.ndarray) -> Buffer:
            return self._backend.put(array.astype(np.float32))

        K, positions = views.K, views.positions
        pixels_m = np.linalg.norm(poses.centres - positions[:, None], axis=2) / K[:, :1, 0]
        texels_per_pixel = pixels_m * self._camera.aperture / self._texels_m
        up_in_pixels = (views.T_camera_world[:, None, :3, 1] @ np.linalg.inv(K))[:, 0]
        farthest_bits, steps_per_bit = self._depth_steps(poses, views)
        boxes = self._stage.view_boxes(views)
        self._pyramids.paint_what_shows(boxes)
        _, glowing_slots = np.nonzero(np.isin(to_numpy(boxes.order), list(self._glows)))
        return shading.Shot(
            lens=self._stage.lens,
            boxes=boxes,
            floor=self._floor.in_views(poses.people, views),
            box_states=floats(self._box_states(t_s)),
            glowing_slots=self._backend.put(glowing_slots.reshape(len(t_s), -1).astype(np.int32)),
            texels=self._pyramids.texels,
            textures=self._pyramids.textures,
            vertices=self._stage.project_vertices(poses, views),
            corners=self._stage.corners,
            faces=self._faces,
            face_bits=np.int32(self._face_bits),
            sample_offsets=self._sample_offsets,
            gains=floats(self._scene.lighting.gain(t_s)),
            texture_levels=floats(np.log2(np.maximum(texels_per_pixel, 1))),
            floor_forms=floats(-up_in_pixels / positions[:, 1:2]),
            farthest_bits=self._backend.put(farthest_bits),
            steps_per_bit=floats(steps_per_bit),
            frames=self._backend.empty((len(t_s), views.height, views.width), np.float32),
        )
