"""The native renderer on the CPU: linear radiance, straight through any lens, with no OpenGL."""

import numpy as np

from synth_core.backend import CPU, Buffer
from synth_core.tiles import tile_grid
from synth_renderers.bisection import line_weights, rounds_of_spans
from synth_renderers.cameras import Camera, Views
from synth_renderers.cast import CastPoses
from synth_renderers.frame_rates import Moments
from synth_renderers.kernels import cpu, cpu_cast, cpu_room, shading, steps
from synth_renderers.kernels.boxes import BoxViews
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.native_setup import NativeSetup
from synth_renderers.scene import Scene
from synth_renderers.stage import Stage
from synth_renderers.textures import Pyramids


class NativeRenderer:
    """Films a scene with one of its cameras.

    With a `tolerance`, in log radiance, it leaves out the samples and frames that would change less.
    """

    def __init__(self, scene: Scene, camera: Camera, tolerance: float = 0.0) -> None:
        self.tolerance = tolerance
        self._scene, self._camera, self._stage = scene, camera, Stage(scene, camera)
        self._setup = NativeSetup(self._stage, tolerance)
        self._pyramids = Pyramids(scene, self._setup.cast_albedo)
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
        lamp_tiles, has_cast = self._setup.always_drawn(moments, rounds, boxes)
        goes_on = self._last_s == t_s[0]
        has_cast[0] = not goes_on  # The last block's last frame is not drawn again.
        shot = self._shot(views, boxes, t_s, has_cast)
        shot.tiles[:] = lamp_tiles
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
                spans=np.ascontiguousarray(spans),
                weights=np.ascontiguousarray(line_weights(spans, t_s, gains)),
                gains=shot.gains,
                vertex_rows=shot.vertex_rows,
                cast_tolerance=self._setup.cast_tolerance,
                boxes_tolerance=self._setup.boxes_tolerance,
            )
            cpu.bisect(job)
        self._last_s, self._last_frame, self._last_tiles = t_s[-1], shot.frames[-1].copy(), shot.tiles[-1]
        return self._as_lit(shot.frames), shot.tiles

    def close(self) -> None:
        """Free its scratch memory."""
        self._scratch = ()

    def _as_lit(self, frames: Buffer) -> Buffer:
        if self._stage.lit is not None:
            frames *= self._stage.lit
        return frames

    def _view_boxes(self, views: Views) -> BoxViews:
        boxes = self._stage.view_boxes(views)
        self._pyramids.paint_what_shows(boxes)
        return boxes

    def _draw(self, shot: shading.Shot, views: Views, frames: np.ndarray) -> None:
        """Draw the set tiles of some of the shot's frames."""
        shot = shot._replace(drawn=frames.astype(np.int32))
        _, rows, columns = shot.frames.shape
        if not self._scratch:
            self._scratch = cpu_room.make_scratch(columns), cpu_cast.make_scratch(rows, columns, shot.sample_offsets)
        for_room, for_cast = self._scratch
        projections, no_rows = views.projections, self._empty_room[:0]
        is_still = len(projections) > 2 and (projections == projections[0]).all()
        if is_still and (projections[0] != self._empty_room_projection).any():
            without_people = shot._replace(
                floor=self._setup.floor.in_views([], views[:1]),
                gains=np.ones(1, np.float32),
                frames=CPU.empty((1, rows, columns), np.float32),
                drawn=np.zeros(1, np.int32),
                tiles=np.ones_like(shot.tiles[:1]),
            )
            cpu_room.render_room(without_people, for_room, no_rows)
            self._empty_room, self._empty_room_projection = without_people.frames[0], projections[0]
        cpu_room.render_room(shot, for_room, self._empty_room if is_still else no_rows)
        cpu_cast.render_cast(shot, for_cast)

    def _depth_steps(self, poses: CastPoses, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """A key's depth steps span the cast. They count the bits of w, which spaces them about evenly in log depth."""
        depths_m = views.to_camera(poses.centres)[..., 2]
        nearest_m = (depths_m - poses.radii_m).min(1).clip(NEAR_M)
        farthest_m = (depths_m + poses.radii_m).max(1).clip(1.01 * nearest_m)
        nearest_bits, farthest_bits = ((1 / z).astype(np.float32).view(np.int32) for z in (nearest_m, farthest_m))
        shifts = np.ceil(np.log2(nearest_bits - farthest_bits)) - (31 - self._setup.face_bits)
        return farthest_bits, shifts.clip(0).astype(np.int32)

    def _shot(self, views: Views, boxes: BoxViews, t_s: np.ndarray, has_cast: np.ndarray) -> shading.Shot:
        def floats(array: np.ndarray) -> Buffer:
            return np.ascontiguousarray(array, np.float32)

        poses, K, positions = self._stage.cast.poses(t_s), views.K, views.positions
        pixels_m = np.linalg.norm(poses.centres - positions[:, None], axis=2) / K[:, :1, 0]
        texels_per_pixel = pixels_m * self._camera.aperture / self._setup.texels_m
        up_in_pixels = (views.T_camera_world[:, None, :3, 1] @ np.linalg.inv(K))[:, 0]
        farthest_bits, depth_shifts = self._depth_steps(poses, views)
        _, glowing_slots = np.nonzero(np.isin(boxes.order, list(self._setup.glows)))
        return shading.Shot(
            lens=self._stage.lens,
            boxes=boxes,
            floor=self._setup.floor.in_views(poses.people, views),
            box_states=self._setup.box_states(t_s),
            glowing_slots=glowing_slots.reshape(len(t_s), -1).astype(np.int32, order="C"),
            texels=self._pyramids.texels,
            textures=self._pyramids.textures,
            vertices=self._stage.project_vertices(poses[has_cast], views[has_cast]),
            vertex_rows=np.where(has_cast, has_cast.cumsum() - 1, steps.NO_FRAME).astype(np.int32),
            corners=self._stage.corners,
            faces=self._setup.faces,
            face_bits=np.int32(self._setup.face_bits),
            sample_offsets=self._setup.sample_offsets,
            gains=floats(self._scene.lighting.gain(t_s)),
            texture_levels=floats(np.log2(np.maximum(texels_per_pixel, 1))),
            floor_forms=floats(-up_in_pixels / positions[:, 1:2]),
            farthest_bits=farthest_bits,
            depth_shifts=depth_shifts,
            smooth_steps=floats(self._setup.smooth_bits(K[:, 0, 0]) / 2**depth_shifts),
            frames=CPU.empty((len(t_s), views.height, views.width), np.float32),
            drawn=None,
            tiles=CPU.zeros((len(t_s), *tile_grid(views.height, views.width)), np.uint8),
        )
