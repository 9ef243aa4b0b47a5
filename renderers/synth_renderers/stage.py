"""A scene's geometry, and its projection into any views: what rendering and labelling share."""

from collections.abc import Callable

import numpy as np
from numpy import float32 as f32

from synth_core.backend import CPU, Buffer
from synth_core.lanes import LANES
from synth_motions.body import POSE_FEATURES
from synth_renderers.boxes import box_rectangles
from synth_renderers.cameras import Camera, Views
from synth_renderers.cast import Cast, CastPoses
from synth_renderers.kernels import cpu, lens
from synth_renderers.kernels.boxes import EXTENT_SIZE, FACES, VIEW_SIZE, BoxViews
from synth_renderers.kernels.mesh import Skinning
from synth_renderers.lens_tables import lens_table
from synth_renderers.scene import Scene

_WIDEST_MARGIN_PX = 32.0
_SKIN_FIELDS = ("rest", "normals", "bones", "weights")


def frames_last(matrices: np.ndarray, frames: int | None = None) -> np.ndarray:
    """Matrices (N, ..., 3, 4) as the `affine` rule reads them, (... * 12, N). The last is repeated up to `frames`."""
    columns = matrices.mT.reshape(len(matrices), -1).astype(np.float32)
    return np.ascontiguousarray(_padded(columns.T, frames or len(matrices)))


def _padded(array: np.ndarray, frames: int) -> np.ndarray:
    return array[:, np.arange(frames).clip(max=array.shape[1] - 1)]


class Stage:
    """A scene's geometry, as one camera's lens sees it."""

    def __init__(self, scene: Scene, camera: Camera) -> None:
        self.scene, self.camera = scene, camera
        self.cast, self.boxes = Cast(scene), scene.boxes
        self.corners = np.ascontiguousarray(self.cast.corners)
        self.skin = {name: np.ascontiguousarray(getattr(self.cast, name)) for name in _SKIN_FIELDS}
        self.rectangles = box_rectangles(self.boxes).reshape(-1, 3).astype(np.float32, order="C")
        self.lights = np.ascontiguousarray(scene.lighting.table)
        directions = scene.people[0].body.model.pose_directions if scene.people else None
        # SMPL's pose blend shapes (3 V, 207), if the body model has any
        self._pose_directions = (
            None if directions is None else np.ascontiguousarray(directions.reshape(-1, POSE_FEATURES))
        )

        self.lit: Buffer = None  # (H, W) uint8, if some pixels see no ray
        self._bounds_px = (0.0, camera.width - 1.0, 0.0, camera.height - 1.0)
        self._margin_px = 1.0
        pinhole_pixels = np.zeros((0, 0), np.float32)
        if not camera.lens.is_pinhole:
            table = lens_table(camera.lens, camera.width, camera.height)
            pinhole_pixels = table.pinhole_pixels.reshape(camera.height, -1)
            self.lit = None if table.lit.all() else table.lit.astype(np.uint8, order="C")
            self._bounds_px = table.bounds_px
            self._margin_px = float(np.clip(table.largest_footprint_px, 1, _WIDEST_MARGIN_PX))
        self.lens = lens.from_host(camera.lens, np.ascontiguousarray(pinhole_pixels))

    def _pose_offsets(self, poses: CastPoses, frames: int) -> Buffer:
        """SMPL's pose blend shapes (3 V, N) for the people's vertices, or no rows if the model has none."""
        people = self.scene.people
        if self._pose_directions is None:
            return CPU.empty((0, frames), np.float32)
        features = [np.ascontiguousarray(_padded(of_person, frames)) for of_person in poses.pose_features()]
        offsets = [self._pose_directions @ of_person for of_person in features]
        first_rows = 3 * self.cast.first_vertices[: len(people)]
        if len(people) == 1:
            return offsets[0]
        joined = CPU.zeros((int(first_rows[-1]) + len(offsets[-1]), frames), np.float32)  # A skirt has none.
        for first, person_offsets in zip(first_rows.tolist(), offsets):
            joined[first : first + len(person_offsets)] = person_offsets
        return joined

    def skinning(self, poses: CastPoses, views: Views) -> Skinning:
        """The job that poses, lights and projects every vertex."""
        frames = -(-len(poses.transforms) // LANES) * LANES
        return Skinning(
            **self.skin,
            lights=self.lights,
            pose_offsets=self._pose_offsets(poses, frames),
            transforms=frames_last(poses.transforms, frames),
            projections=frames_last(views.projections, frames),
            lens=self.lens,
            vertices=CPU.empty((frames, 4 * len(self.cast.rest)), np.float32),
        )

    def project_vertices(self, poses: CastPoses, views: Views) -> Buffer:
        """x, y, w and shade of every vertex, as (N or more, 4 V)."""
        job = self.skinning(poses, views)
        cpu.project_vertices(job)
        return job.vertices

    def boxes_in_view(self, views: Views) -> np.ndarray:
        """The numbers of the room, and of each prop whose bounding sphere reaches into one of the views."""
        left, right, top, bottom = self._bounds_px + self._margin_px * np.array([-1, 1, -1, 1])
        sides = np.array([[1, 0, -left], [-1, 0, right], [0, 1, -top], [0, -1, bottom]]) @ views.projections
        sides /= np.linalg.norm(sides[..., :3], axis=2, keepdims=True)
        insets_m = sides[..., :3] @ self.boxes[:, :3].T + sides[..., 3:]
        in_view = (insets_m > -np.linalg.norm(self.boxes[:, 3:6], axis=1)).all(1).any(0)
        in_view[0] = True
        return np.flatnonzero(in_view)

    def box_views(self, projections: Buffer, order: Buffer, empty: Callable[..., Buffer]) -> BoxViews:
        """The job that finds the faces of some boxes in some views. `empty` makes the arrays that it fills."""
        left, right, top, bottom = self._bounds_px
        return BoxViews(
            rectangles=self.rectangles,
            projections=projections,
            order=order,
            left=f32(left - self._margin_px),
            right=f32(right + self._margin_px),
            top=f32(top - self._margin_px),
            bottom=f32(bottom + self._margin_px),
            margin_px=f32(self._margin_px),
            aperture=f32(self.camera.aperture),
            faces=empty((*order.shape, FACES, VIEW_SIZE), np.float32),
            extents=empty((*order.shape, EXTENT_SIZE), np.float32),
        )

    def view_boxes(self, views: Views) -> BoxViews:
        """The faces of each box that can be seen, in each view."""
        numbers = self.boxes_in_view(views)
        distances_m = np.linalg.norm(views.positions[:, None] - self.boxes[numbers, :3], axis=2)
        distances_m[:, 0] = np.inf  # The room is behind everything.
        order = numbers[np.argsort(-distances_m, axis=1)].astype(np.int32, order="C")
        job = self.box_views(frames_last(views.projections), order, CPU.empty)
        cpu.view_boxes(job)
        return job
