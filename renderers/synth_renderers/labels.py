"""Labels from geometry alone, whichever renderer makes the frames."""

import numpy as np

from synth_core.backend import Backend, Buffer, to_numpy
from synth_core.joints import JOINT, PARENTS
from synth_motions.body import Body, Poses
from synth_renderers.cameras import Views
from synth_renderers.kernels import cpu
from synth_renderers.kernels.labels import Flow, Geometry
from synth_renderers.stage import Stage, frames_last, lens_of, run_kernels

_TORSO = [JOINT[n] for n in JOINT if n.endswith(("pelvis", "hip", "collar", "neck")) or n.startswith("spine")]


def _covering_parts() -> np.ndarray:
    """(24, 25): the values of `parts` that count as a joint's own skin."""
    own = np.eye(len(PARENTS), dtype=bool)
    own[np.arange(1, len(PARENTS)), PARENTS[1:]] = own[PARENTS[1:], np.arange(1, len(PARENTS))] = True
    own[np.ix_(_TORSO, _TORSO)] = True
    return np.pad(own, ((0, 0), (1, 0)))


class Labels:
    """What is at the centre of each pixel, in each of the given frames."""

    def __init__(self, body: Body, boxes: np.ndarray, poses: Poses, views: Views, backend: Backend) -> None:
        stage = Stage(body, boxes, backend)
        self._backend, self._poses, self._views = backend, poses, views
        shape = len(poses.joints), views.height, views.width
        self._geometry = Geometry(
            boxes=stage.view_boxes(views, margin_px=max(shape[1:]) / 4 if views.bend else 0),
            lens=lens_of(views),
            vertices=stage.project_body(poses, views),
            corners=stage.model["corners"],
            vertex_parts=stage.model["parts"],
            keys=backend.zeros(shape, np.int64),
            w=backend.empty(shape, np.float32),
            parts=backend.zeros(shape, np.uint8),
        )
        triangles = shape[0] * len(body.model.faces)
        run_kernels(backend, self._geometry, cpu.label, draw_centres=triangles, label=int(np.prod(shape)))

    @property
    def parts(self) -> Buffer:
        return self._geometry.parts

    @property
    def silhouette(self) -> Buffer:
        return self._backend.cast(self.parts > 0, np.uint8)

    @property
    def depth(self) -> Buffer:
        """z, in metres."""
        return 1 / self._geometry.w

    @property
    def joints_visible(self) -> np.ndarray:
        """(F, 24): the joint is in the image, and its pixel shows its own part or a neighbour."""
        joints = self._views.to_camera(self._poses.joints)
        inside = self._views.in_image(joints)
        x, y = np.where(inside[..., None], np.round(self._views.to_pixels(joints)), 0).astype(int).transpose(2, 0, 1)
        shown = to_numpy(
            self.parts[tuple(map(self._backend.put, np.broadcast_arrays(np.arange(len(x))[:, None], y, x)))]
        )
        return (inside & _covering_parts()[np.arange(len(PARENTS)), shown]).astype(np.uint8)

    def flow(self, pairs: np.ndarray) -> tuple[Buffer, Buffer]:
        """For (P, 2) pairs of frames: flow (P, H, W, 2) float32 on the first one's grid, and where it stays visible."""
        backend, views = self._backend, self._views
        rows, columns, count = views.height, views.width, len(pairs)
        to_pixels = np.concatenate([views.projections, views.T_camera_world[:, 3:]], 1)
        motions = to_pixels[pairs[:, 1]] @ np.linalg.inv(to_pixels[pairs[:, 0]])
        job = Flow(
            geometry=self._geometry,
            pairs=backend.put(pairs.astype(np.int32)),
            motions=backend.put(frames_last(motions[:, :3])),
            targets=backend.empty((count, 3, rows * columns), np.float32),
            seen=backend.empty((count, rows * columns), np.float32),
            first_landed=backend.zeros((count, rows, columns), np.int32),
            next_landed=backend.empty((count, rows * columns), np.int32),
            flow=backend.empty((count, rows * columns, 2), np.float32),
        )
        triangles = count * self._geometry.corners.shape[1]
        run_kernels(backend, job, cpu.flow, follow=count * rows * columns, hide_behind_body=triangles)
        return job.flow.reshape(count, rows, columns, 2), backend.cast(job.seen, np.uint8).reshape(count, rows, columns)
