"""A body and boxes on a backend, and their projection into any views: what rendering and labelling share."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from synth_core.backend import Backend, Buffer
from synth_core.lanes import LANES
from synth_motions.body import POSE_FEATURES, Body, BodyModel, Poses
from synth_renderers.cameras import Views
from synth_renderers.kernels import cpu
from synth_renderers.kernels.boxes import FACES, VIEW_SIZE, BoxViews
from synth_renderers.kernels.mesh import Skinning
from synth_renderers.kernels.optics import Lens
from synth_renderers.scene import box_rectangles


def run_kernels(backend: Backend, job: Any, on_cpu: Callable[[Any], None], **items_by_gpu_kernel: int) -> None:
    """One CPU loop, or the CUDA kernels that do the same work, in order."""
    if backend.name == "cpu":
        on_cpu(job)
        return
    from synth_core.cuda_backend import launch
    from synth_renderers.kernels import gpu

    for name, items in items_by_gpu_kernel.items():
        launch(getattr(gpu, name), items, job)


def frames_last(matrices: np.ndarray) -> np.ndarray:
    """(N, ..., 3, 4) to (... * 12, N), as the `affine` rule reads it."""
    return np.ascontiguousarray(matrices.swapaxes(-1, -2).reshape(len(matrices), -1).T, np.float32)


def lens_of(views: Views) -> Lens:
    return Lens(*np.float32([(views.width - 1) / 2, (views.height - 1) / 2, views.bend]))  # type: ignore[misc,arg-type]


@functools.lru_cache(maxsize=4)
def _model_buffers(model: BodyModel, backend: Backend) -> dict[str, Buffer]:
    """What every person of one model shares."""
    joints = np.argsort(-np.abs(model.weights), axis=1)[:, : np.count_nonzero(model.weights, axis=1).max()]
    directions = np.zeros((0, POSE_FEATURES), np.float32) if model.pose_directions is None else model.pose_directions
    arrays = {
        "joints": joints.astype(np.int32),
        "weights": np.take_along_axis(model.weights, joints, 1),
        "normals": model.normals,
        "pose_directions": directions.reshape(-1, POSE_FEATURES),
        "corners": np.pad(model.faces, ((0, -len(model.faces) % LANES), (0, 0))).T,
        "parts": model.parts.astype(np.uint8),
    }
    return {name: backend.put(array) for name, array in arrays.items()}


class Stage:
    def __init__(self, body: Body, boxes: np.ndarray, backend: Backend, lights: np.ndarray | None = None) -> None:
        self.backend = backend
        self.body = body
        self.model = _model_buffers(body.model, backend)
        self._boxes = boxes
        self._rest = backend.put(body.vertices)
        self._rectangles = backend.put(box_rectangles(boxes).reshape(-1, 3).astype(np.float32))
        self._lights = backend.put(np.zeros((1, 4), np.float32) if lights is None else lights)

    def skinning(self, poses: Poses, views: Views) -> Skinning:
        frames = np.arange(-(-len(poses.joints) // LANES) * LANES).clip(max=len(poses.joints) - 1)
        poses, backend, model = poses[frames], self.backend, self.model
        shifts = poses.joints[..., None] - poses.rotations @ self.body.joints[..., None]
        pose_offsets = backend.empty((0, len(frames)), np.float32)
        if len(model["pose_directions"]):
            features = (poses.local_rotations() - np.eye(3)).reshape(len(frames), -1).T.astype(np.float32)
            pose_offsets = model["pose_directions"] @ backend.put(features)
        return Skinning(
            *(self._rest, model["normals"], model["joints"], model["weights"], self._lights, pose_offsets),
            transforms=backend.put(frames_last(np.concatenate([poses.rotations, shifts], -1))),
            projections=backend.put(frames_last(views.projections[frames])),
            lens=lens_of(views),
            vertices=backend.empty((len(frames), 4 * len(self._rest)), np.float32),
        )

    def project_body(self, poses: Poses, views: Views) -> Buffer:
        job = self.skinning(poses, views)
        run_kernels(self.backend, job, cpu.project_vertices, project_vertices=len(job.vertices) * len(self._rest))
        return job.vertices

    def view_boxes(self, views: Views, aperture: float = 1.0, margin_px: float = 0.0) -> BoxViews:
        """`margin_px` also keeps faces that lie this far outside the pinhole image."""
        distances = np.linalg.norm(views.positions[:, None] - self._boxes[:, :3], axis=2)
        distances[:, 0] = np.inf
        frames, boxes = distances.shape
        job = BoxViews(
            rectangles=self._rectangles,
            projections=self.backend.put(frames_last(views.projections)),
            order=self.backend.put(np.argsort(-distances, axis=1).astype(np.int32)),
            margin=np.float32(1 + margin_px),
            width=views.width,
            height=views.height,
            aperture=np.float32(aperture),
            faces=self.backend.empty((frames, boxes, FACES, VIEW_SIZE), np.float32),
            extents=self.backend.empty((frames, boxes, 5), np.float32),
        )
        run_kernels(self.backend, job, cpu.view_boxes, view_boxes=frames * boxes)
        return job
