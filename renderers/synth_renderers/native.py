"""The native renderer: linear radiance, straight through any lens, with no OpenGL."""

import functools
import math

import numpy as np

from synth_core.backend import Backend, Buffer, to_numpy
from synth_core.tiles import tile_grid
from synth_renderers.bisection import frames_with_cast, line_weights, rounds_of_spans, tile_extents, tiles_of_boxes
from synth_renderers.cameras import Camera, Views
from synth_renderers.cast import Cast, CastPoses
from synth_renderers.floor_effects import FloorEffects
from synth_renderers.frame_rates import Moments
from synth_renderers.kernels import cpu, cpu_cast, cpu_room, shading, steps
from synth_renderers.kernels.boxes import BoxViews
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.looks import STEADY_STATE
from synth_renderers.optics import blur_sigma_px
from synth_renderers.scene import Scene
from synth_renderers.stage import Stage, run_kernels
from synth_renderers.textures import Pyramids

# The boxes' thin lines lose events sooner than the cast's outlines do, and cost far less to draw.
_BOXES_TOLERANCE_SHARE = 0.4
_TOLERANCE_PER_BLUR_PX, _MOST_HIDING_BLUR_PX = 1.0, 1.5
# A pixel is smooth if its samples' depths lie within this many pixels' widths: a slope of about 60 degrees.
_SMOOTH_DEPTH_PX = 1.2
_BITS_PER_LOG_UNIT = 2**23 / math.log(2)  # of a float32


def _face_records(cast: Cast) -> np.ndarray:
    """`Shot.faces`."""
    records = np.zeros((len(cast.faces), 2, 4), np.int32)
    uv = np.round(cast.uv.clip(0, 1) * shading.UV_STEPS).astype(np.uint16, order="C")
    records[:, 0, :3], records[:, 0, 3] = cast.faces, cast.face_surfaces
    records[:, 1, :3] = uv.view(np.int32)[..., 0]
    return records.reshape(-1)


class NativeRenderer:
    """Films a scene with one of its cameras.

    With a `tolerance`, in log radiance, it leaves out the samples and frames that would change less.
    """

    def __init__(self, scene: Scene, camera: Camera, backend: Backend, tolerance: float = 0.0) -> None:
        self.tolerance = tolerance
        # Blur hides the cast's detail from the sensor, and the drawing is tested before it.
        hiding_blur_px = min(blur_sigma_px(scene, camera), _MOST_HIDING_BLUR_PX)
        self._cast_tolerance = tolerance * (1 + _TOLERANCE_PER_BLUR_PX * hiding_blur_px)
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
        self._lamps = [number for number, glow in self._glows.items() if glow.flicker_depth > 0]
        self._scratch: tuple[Buffer, ...] = ()
        self._last_s: float | None = None
        self._last_frame: Buffer = None
        self._last_tiles: Buffer = None
        self._empty_room = np.empty((0, 0), np.float32)
        self._empty_room_projection = np.zeros((3, 4))

    def render(self, t_s: np.ndarray) -> Buffer:
        """Linear radiance (N, H, W) float32 at these moments."""
        views = self._camera.views(t_s)
        shot = self._shot(views, self._view_boxes(views), t_s, np.ones(len(t_s), bool))
        shot.tiles[:] = 1
        self._draw(shot, views, np.arange(len(t_s)))
        return self._as_lit(shot.frames)

    def render_in_steps(self, moments: Moments) -> tuple[Buffer, Buffer]:
        """As `render`, but each tile is drawn only as often as it needs. Gives the mask of the drawn tiles too.

        The anchors include the first and the last frame. They are drawn whole, as is one midway between each two.
        """
        t_s, anchors = moments.t_us / 1e6, moments.anchors
        views, gains = self._camera.views(t_s), self._scene.lighting.gain(t_s)
        boxes, rounds = self._view_boxes(views), list(rounds_of_spans(anchors))
        # A lamp may flicker in step with the bisection and so go unseen. Its tiles are drawn in every frame.
        lamp_tiles = tiles_of_boxes(boxes, self._lamps, self._tile_extents) if self._lamps else np.zeros(1, np.uint8)
        has_cast, goes_on = frames_with_cast(moments, rounds) | lamp_tiles.any(), self._last_s == t_s[0]
        has_cast[0] = not goes_on  # The last block's last frame is not drawn again.
        shot = self._shot(views, boxes, t_s, has_cast)
        shot.tiles[:] = self._backend.put(lamp_tiles)
        shot.tiles[anchors] = 1
        if goes_on:
            shot.frames[0], shot.tiles[0] = self._last_frame, self._last_tiles
        self._draw(shot, views, anchors[1:] if goes_on else anchors)
        for depth, spans in enumerate(rounds):
            middles = spans[:, steps.MIDDLE]
            if depth == 0:
                shot.tiles[middles] = 1
            self._draw(shot, views, middles)
            job = steps.Bisection(
                frames=shot.frames,
                tiles=shot.tiles,
                spans=self._backend.put(spans),
                weights=self._backend.put(line_weights(spans, t_s, gains)),
                gains=shot.gains,
                vertex_rows=shot.vertex_rows,
                cast_tolerance=np.float32(self._cast_tolerance),
                boxes_tolerance=np.float32(_BOXES_TOLERANCE_SHARE * self.tolerance),
            )
            run_kernels(self._backend, job, cpu.bisect, bisect=len(spans) * math.prod(shot.tiles.shape[1:]))
        self._last_s, self._last_frame, self._last_tiles = t_s[-1], shot.frames[-1] + 0, shot.tiles[-1]  # + 0 copies
        return self._as_lit(shot.frames), shot.tiles

    def close(self) -> None:
        """Free its scratch memory."""
        self._scratch = ()

    def _as_lit(self, frames: Buffer) -> Buffer:
        if self._stage.lit is not None:
            frames *= self._stage.lit
        return frames

    @functools.cached_property
    def _tile_extents(self) -> tuple[np.ndarray, np.ndarray]:
        return tile_extents(self._camera)

    def _view_boxes(self, views: Views) -> BoxViews:
        boxes = self._stage.view_boxes(views)
        self._pyramids.paint_what_shows(boxes)
        return boxes

    def _draw(self, shot: shading.Shot, views: Views, frames: np.ndarray) -> None:
        """Draw the set tiles of some of the shot's frames."""
        shot = shot._replace(drawn=self._backend.put(frames.astype(np.int32)))
        if self._backend.name == "cuda":
            self._render_on_gpu(shot)
        else:
            self._render_on_cpu(shot, views)

    def _render_on_cpu(self, shot: shading.Shot, views: Views) -> None:
        _, rows, columns = shot.frames.shape
        if not self._scratch:
            self._scratch = cpu_room.make_scratch(columns), cpu_cast.make_scratch(rows, columns, self._sample_offsets)
        for_room, for_cast = self._scratch
        projections, no_rows = views.projections, self._empty_room[:0]
        is_still = len(projections) > 2 and (projections == projections[0]).all()
        if is_still and (projections[0] != self._empty_room_projection).any():
            without_people = shot._replace(
                floor=self._floor.in_views([], views[:1]),
                gains=np.ones(1, np.float32),
                frames=self._backend.empty((1, rows, columns), np.float32),
                drawn=np.zeros(1, np.int32),
                tiles=np.ones_like(shot.tiles[:1]),
            )
            cpu_room.render_room(without_people, for_room, no_rows)
            self._empty_room, self._empty_room_projection = without_people.frames[0], projections[0]
        cpu_room.render_room(shot, for_room, self._empty_room if is_still else no_rows)
        cpu_cast.render_cast(shot, for_cast)

    def _render_on_gpu(self, shot: shading.Shot) -> None:
        from synth_core.cuda_backend import launch
        from synth_renderers.kernels import gpu

        frames, rows, columns = shape = tuple(shot.frames.shape)
        if not self._scratch or len(self._scratch[0]) < frames:
            keys = self._backend.zeros((*shape, shading.SAMPLES), np.int32)
            self._scratch = keys, self._backend.zeros(shape, np.uint8)
        job = gpu.Sampled(shot, *self._scratch)
        launch(gpu.draw_samples, len(shot.drawn) * shot.corners.shape[1], job)
        launch(gpu.shade, len(shot.drawn) * rows * columns, job)

    def _depth_steps(self, poses: CastPoses, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """A key's depth steps span the cast. They count the bits of w, which spaces them about evenly in log depth."""
        depths_m = views.to_camera(poses.centres)[..., 2]
        nearest_m = (depths_m - poses.radii_m).min(1).clip(NEAR_M)
        farthest_m = (depths_m + poses.radii_m).max(1).clip(1.01 * nearest_m)
        nearest_bits, farthest_bits = ((1 / z).astype(np.float32).view(np.int32) for z in (nearest_m, farthest_m))
        shifts = np.ceil(np.log2(nearest_bits - farthest_bits)) - (31 - self._face_bits)
        return farthest_bits, shifts.clip(0).astype(np.int32)

    def _box_states(self, t_s: np.ndarray) -> np.ndarray:
        """`Shot.box_states`."""
        states = np.full((len(t_s), len(self._stage.boxes), len(STEADY_STATE)), STEADY_STATE, np.float32)
        for number, glow in self._glows.items():
            states[:, number] = glow.states(t_s)
        return states

    def _shot(self, views: Views, boxes: BoxViews, t_s: np.ndarray, has_cast: np.ndarray) -> shading.Shot:
        def floats(array: np.ndarray) -> Buffer:
            return self._backend.put(array.astype(np.float32))

        poses, K, positions = self._stage.cast.poses(t_s), views.K, views.positions
        pixels_m = np.linalg.norm(poses.centres - positions[:, None], axis=2) / K[:, :1, 0]
        texels_per_pixel = pixels_m * self._camera.aperture / self._texels_m
        up_in_pixels = (views.T_camera_world[:, None, :3, 1] @ np.linalg.inv(K))[:, 0]
        farthest_bits, depth_shifts = self._depth_steps(poses, views)
        smooth_bits = _SMOOTH_DEPTH_PX / K[:, 0, 0] * _BITS_PER_LOG_UNIT if self.tolerance else 0
        _, glowing_slots = np.nonzero(np.isin(to_numpy(boxes.order), list(self._glows)))
        return shading.Shot(
            lens=self._stage.lens,
            boxes=boxes,
            floor=self._floor.in_views(poses.people, views),
            box_states=floats(self._box_states(t_s)),
            glowing_slots=self._backend.put(glowing_slots.reshape(len(t_s), -1).astype(np.int32)),
            texels=self._pyramids.texels,
            textures=self._pyramids.textures,
            vertices=self._stage.project_vertices(poses[has_cast], views[has_cast]),
            vertex_rows=self._backend.put(np.where(has_cast, has_cast.cumsum() - 1, steps.NO_FRAME).astype(np.int32)),
            corners=self._stage.corners,
            faces=self._faces,
            face_bits=np.int32(self._face_bits),
            sample_offsets=self._sample_offsets,
            gains=floats(self._scene.lighting.gain(t_s)),
            texture_levels=floats(np.log2(np.maximum(texels_per_pixel, 1))),
            floor_forms=floats(-up_in_pixels / positions[:, 1:2]),
            farthest_bits=self._backend.put(farthest_bits),
            depth_shifts=self._backend.put(depth_shifts),
            smooth_steps=floats(smooth_bits / 2**depth_shifts),
            frames=self._backend.empty((len(t_s), views.height, views.width), np.float32),
            drawn=None,
            tiles=self._backend.zeros((len(t_s), *tile_grid(views.height, views.width)), np.uint8),
        )
