"""Labels from geometry alone, whichever renderer makes the frames."""

import functools
from typing import NamedTuple

import numpy as np

from synth_core.backend import CPU, Buffer, to_numpy
from synth_renderers.kernels import cpu_labels
from synth_renderers.kernels.labels import Flow, Geometry, Hits, Probes
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.stage import Stage, frames_last, run_kernels


class Probed(NamedTuple):
    """What is at some pixels (F, Q) of each frame."""

    depth_m: np.ndarray
    parts: np.ndarray
    instances: np.ndarray


def _exits(inside: np.ndarray, outside: np.ndarray, far_corner: np.ndarray) -> np.ndarray:
    """Where each line from a pixel (E, 2) inside the image to one outside it leaves the image."""
    steps = outside - inside
    shares = np.divide(outside.clip(-0.5, far_corner) - inside, steps, out=np.ones_like(steps), where=steps != 0)
    return inside + shares.min(1, keepdims=True) * steps


def _boxes_in_view(vertices: np.ndarray, faces: np.ndarray, width: int, height: int) -> np.ndarray:
    """The boxes (F, 4) of one surface, from its vertices' x, y and w (F, V, 4)."""
    x, y, w = (np.ascontiguousarray(vertices[..., channel]) for channel in range(3))
    in_front = (w > 0) & (w < 1 / NEAR_M)
    in_view = in_front & (x > -0.5) & (x < width - 0.5) & (y > -0.5) & (y < height - 0.5)
    lows = np.column_stack([values.min(1, where=in_view, initial=np.inf) for values in (x, y)])
    highs = np.column_stack([values.max(1, where=in_view, initial=-np.inf) for values in (x, y)])
    # Of someone who is cut off, the box goes on to where the edges of their triangles leave the image.
    cut_frames = np.flatnonzero(in_view.any(1) & ~in_view.all(1))
    if len(cut_frames):
        starts, ends = faces.ravel().astype(np.intp), faces[:, [2, 0, 1]].ravel().astype(np.intp)
    for frame in cut_frames:
        leaving = np.flatnonzero(in_view[frame].take(starts) & (in_front[frame] & ~in_view[frame]).take(ends))
        pixels = vertices[frame, :, :2]
        exits = _exits(pixels[starts[leaving]], pixels[ends[leaving]], np.array([width, height], np.float32) - 0.5)
        lows[frame] = np.minimum(lows[frame], exits.min(0, initial=np.inf))
        highs[frame] = np.maximum(highs[frame], exits.max(0, initial=-np.inf))
    return np.where(in_view.any(1, keepdims=True), np.hstack([lows, highs]), np.nan)


def store_flow(flow: Buffer, stored: Buffer) -> None:
    """Round what `Labels.flow` gave into a contiguous float16 buffer of its shape."""
    if isinstance(stored, np.ndarray):
        cpu_labels.round_flow(flow.reshape(-1).view(np.int32), stored.reshape(-1).view(np.uint16))
    else:
        stored[:] = flow


class Labels:
    """What is at the centre of each pixel, at some moments. Images are worked out when first asked for."""

    def __init__(self, stage: Stage, t_s: np.ndarray) -> None:
        self._stage, self._backend = stage, stage.backend
        self.views, self.poses = stage.camera.views(t_s), stage.cast.poses(t_s)
        self._shape = len(t_s), self.views.height, self.views.width
        self._triangles = len(t_s) * stage.corners.shape[1]
        self._geometry = Geometry(
            boxes=stage.view_boxes(self.views),
            lens=stage.lens,
            rows=self.views.height,
            columns=self.views.width,
            vertices=stage.project_vertices(self.poses, self.views),
            corners=stage.corners,
            vertex_parts=self._backend.put(stage.cast.parts),
            vertex_instances=self._backend.put(stage.cast.instances),
        )

    def _blank_hits(self, shape: tuple[int, ...]) -> Hits:
        zeros = self._backend.zeros
        w = self._backend.empty(shape, np.float32)
        return Hits(self._geometry, zeros(shape, np.int64), w, zeros(shape, np.uint8), zeros(shape, np.uint8))

    @functools.cached_property
    def _images(self) -> Hits:
        hits = self._blank_hits(self._shape)
        run_kernels(
            self._backend, hits, cpu_labels.label, draw_centres=self._triangles, label=int(np.prod(self._shape))
        )
        return hits

    def _where_lit(self, images: Buffer) -> Buffer:
        return images if self._stage.lit is None else images * self._stage.lit

    @property
    def parts(self) -> Buffer:
        """On every person, 1 + the joint that moves that skin most."""
        return self._where_lit(self._images.parts)

    @property
    def instances(self) -> Buffer:
        """0 for the place, 1 for the main person, and 2 and up for the others."""
        return self._where_lit(self._images.instances)

    @property
    def silhouette(self) -> Buffer:
        """1 on the main person."""
        return self._backend.cast(self.instances == 1, np.uint8)

    @property
    def depth(self) -> Buffer:
        """z, in metres; 0 at a pixel that sees no ray."""
        return self._where_lit(1 / self._images.w)

    def probe(self, pixels: np.ndarray) -> Probed:
        """What the images would show at whole pixels (F, Q, 2) inside them. It does not need the images."""
        frames, count, _ = pixels.shape
        if "_images" in vars(self):
            places = np.broadcast_arrays(np.arange(frames)[:, None], pixels[..., 1], pixels[..., 0])
            index, hits = tuple(map(self._backend.put, places)), self._images
            return Probed(1 / to_numpy(hits.w[index]), to_numpy(hits.parts[index]), to_numpy(hits.instances[index]))
        job = Probes(self._blank_hits((frames, 1, count)), self._backend.put(pixels.astype(np.int32)))
        run_kernels(self._backend, job, cpu_labels.probe, draw_probes=self._triangles, label_probes=frames * count)
        w, parts, instances = (to_numpy(values)[:, 0] for values in (job.hits.w, job.hits.parts, job.hits.instances))
        return Probed(1 / w, parts, instances)

    def person_boxes(self) -> np.ndarray:
        """(P, F, 4): left, top, right and bottom of each person's surface that is in view, hidden or not; else NaN."""
        frames, height, width = self._shape
        cast, vertices = self._stage.cast, to_numpy(self._geometry.vertices)[:frames].reshape(frames, -1, 4)
        boxes = np.empty((len(self.poses.people), frames, 4), np.float32)
        for person, box in enumerate(boxes):
            first, last = cast.first_vertices[person : person + 2]
            box[:] = _boxes_in_view(vertices[:, first:last], cast.surfaces[person].faces, width, height)
        return boxes

    def flow(self, pairs: np.ndarray) -> tuple[Buffer, Buffer]:
        """For (P, 2) pairs of frames: flow (P, H, W, 2) float32 on the first one's grid, and where it stays visible."""
        backend, views = self._backend, self.views
        rows, columns, count = views.height, views.width, len(pairs)
        pixels_from_world = np.concatenate([views.projections, views.T_camera_world[:, 3:]], 1)
        motions = pixels_from_world[pairs[:, 1]] @ np.linalg.inv(pixels_from_world[pairs[:, 0]])
        lit, slots = self._stage.lit, 1 if backend is CPU else count
        job = Flow(
            hits=self._images,
            pairs=backend.put(pairs.astype(np.int32)),
            motions=backend.put(frames_last(motions[:, :3])),
            targets=backend.empty((slots, 3, rows * columns), np.float32),
            seen=backend.empty((count, rows * columns), np.float32),
            first_landed=backend.zeros((slots, rows, columns), np.int32),
            next_landed=backend.empty((slots, rows * columns), np.int32),
            flow=backend.empty((count, rows * columns, 2), np.float32),
        )
        triangles = count * self._stage.corners.shape[1]
        run_kernels(backend, job, cpu_labels.flow, follow=count * rows * columns, hide_behind_faces=triangles)
        flow = job.flow.reshape(count, rows, columns, 2)
        valid = backend.cast(job.seen, np.uint8).reshape(count, rows, columns)
        return (flow, valid) if lit is None else (flow * lit[..., None], valid * lit)
