"""Labels from geometry alone, whichever renderer makes the frames."""

import functools
from typing import NamedTuple

import numpy as np

from synth_core.backend import CPU, Buffer
from synth_renderers.cameras import Views
from synth_renderers.kernels import cpu_labels
from synth_renderers.kernels.labels import Flow, Geometry, Hits, Probes, Sought, shows_point
from synth_renderers.stage import Stage, frames_last

IMAGE_TYPES = {"silhouette": np.uint8, "parts": np.uint8, "instances": np.uint8, "depth": np.float32}


class Probed(NamedTuple):
    """What is at some pixels (F, Q) of each frame."""

    depth_m: np.ndarray
    parts: np.ndarray
    instances: np.ndarray


def store_flow(flow: np.ndarray, stored: np.ndarray) -> None:
    """Round what `Labels.flow` gave into a contiguous float16 array of its shape."""
    cpu_labels.round_flow(flow.reshape(-1).view(np.int32), stored.reshape(-1).view(np.uint16))


def still_motions(views: Views, pairs: np.ndarray) -> np.ndarray:
    """`Flow.motions`, for (P, 2) pairs of the views."""
    pixels_from_world = np.concatenate([views.projections, views.T_camera_world[:, 3:]], 1)
    motions = pixels_from_world[pairs[:, 1]] @ np.linalg.inv(pixels_from_world[pairs[:, 0]])
    return frames_last(motions[:, :3])


class Labels:
    """What is at the centre of each pixel, at some moments. Images are worked out when first asked for."""

    def __init__(self, stage: Stage, t_s: np.ndarray) -> None:
        self._stage = stage
        self.views, self.poses = stage.camera.views(t_s), stage.cast.poses(t_s)
        self._shape = len(t_s), self.views.height, self.views.width
        self._geometry = Geometry(
            boxes=stage.view_boxes(self.views),
            lens=stage.lens,
            rows=self.views.height,
            columns=self.views.width,
            vertices=stage.project_vertices(self.poses, self.views),
            corners=stage.corners,
            vertex_parts=stage.cast.parts,
            vertex_instances=stage.cast.instances,
        )

    def _blank_hits(self, shape: tuple[int, ...]) -> Hits:
        zeros = CPU.zeros
        w = CPU.empty(shape, np.float32)
        return Hits(self._geometry, zeros(shape, np.int64), w, zeros(shape, np.uint8), zeros(shape, np.uint8))

    @functools.cached_property
    def _images(self) -> Hits:
        hits = self._blank_hits(self._shape)
        cpu_labels.label(hits)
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
        return (self.instances == 1).astype(np.uint8)

    @property
    def depth(self) -> Buffer:
        """z, in metres; 0 at a pixel that sees no ray."""
        return self._where_lit(1 / self._images.w)

    def probe(self, pixels: np.ndarray) -> Probed:
        """What the images would show at whole pixels (F, Q, 2) inside them. It does not need the images."""
        frames, count, _ = pixels.shape
        if "_images" in vars(self):
            index, hits = (np.arange(frames)[:, None], pixels[..., 1], pixels[..., 0]), self._images
            return Probed(1 / hits.w[index], hits.parts[index], hits.instances[index])
        job = Probes(self._blank_hits((frames, 1, count)), pixels.astype(np.int32, order="C"))
        cpu_labels.probe(job)
        return Probed(1 / job.hits.w[:, 0], job.hits.parts[:, 0], job.hits.instances[:, 0])

    def sees(self, sought: Sought) -> np.ndarray:
        """(F, Q) uint8: whether each point is seen."""
        shown = self.probe(sought.pixels)
        found = shown.instances, shown.parts, shown.depth_m
        return shows_point.py_func(found, sought.instance, sought.own_parts, sought.least_depths_m).astype(np.uint8)

    def person_boxes(self) -> np.ndarray:
        """(P, F, 4): left, top, right and bottom of each person's surface that is in view, hidden or not; else NaN."""
        boxes = np.empty((len(self.poses.people), self._shape[0], 4), np.float32)
        for person, own in enumerate(boxes):
            cpu_labels.box_person(self._geometry, *self._stage.cast.runs_of(person), own)
        return boxes

    def flow(self, pairs: np.ndarray) -> tuple[Buffer, Buffer]:
        """For (P, 2) pairs of frames: flow (P, H, W, 2) float32 on the first one's grid, and where it stays visible."""
        rows, columns, count, lit = self.views.height, self.views.width, len(pairs), self._stage.lit
        job = Flow(
            hits=self._images,
            pairs=pairs.astype(np.int32, order="C"),
            motions=still_motions(self.views, pairs),
            targets=CPU.empty((1, 3, rows * columns), np.float32),
            seen=CPU.empty((count, rows * columns), np.float32),
            first_landed=CPU.zeros((1, rows, columns), np.int32),
            next_landed=CPU.empty((1, rows * columns), np.int32),
            flow=CPU.empty((count, rows * columns, 2), np.float32),
        )
        cpu_labels.flow(job)
        flow = job.flow.reshape(count, rows, columns, 2)
        valid = job.seen.astype(np.uint8).reshape(count, rows, columns)
        return (flow, valid) if lit is None else (flow * lit[..., None], valid * lit)
