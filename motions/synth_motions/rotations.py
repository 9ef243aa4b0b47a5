"""The few rotation helpers that SciPy lacks. Quaternions are (x, y, z, w)."""

import functools

import numpy as np
from scipy.spatial.transform import Rotation

_NUDGE = np.array([0.3, 0.5, 0.8])  # It settles the arc between exact opposites.


def lengths(vectors: np.ndarray) -> np.ndarray:
    """The lengths along the last axis. For short vectors, it is far quicker than `np.linalg.norm`."""
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    """The vectors scaled to length 1 along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(lengths(vectors), 1e-12)[..., None]


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Cross products along the last axis. `np.cross` spends several times as long on its arguments."""
    x1, y1, z1 = first[..., 0], first[..., 1], first[..., 2]
    x2, y2, z2 = second[..., 0], second[..., 1], second[..., 2]
    return np.stack([y1 * z2 - z1 * y2, z1 * x2 - x1 * z2, x1 * y2 - y1 * x2], axis=-1)


def shortest_arc_quats(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The unit quaternions, free of twist, that take each `source` direction into its `target`."""
    source, target = unit(source), unit(target)
    halfway = unit(source + target + 1e-9 * cross(source, _NUDGE))
    cosine = np.einsum("...i,...i", source, halfway)[..., None]
    return unit(np.concatenate([cross(source, halfway), cosine], -1))


def shortest_arc(source: np.ndarray, target: np.ndarray) -> Rotation:
    """`shortest_arc_quats`, as SciPy's rotations."""
    return Rotation.from_quat(shortest_arc_quats(source, target))


def euler_to_matrix(axes: str, *angles_rad: np.ndarray) -> np.ndarray:
    """Rotations (..., 3, 3) about moving axes such as "YXZ", one angle (...) for each. SciPy is far slower."""
    factors = []
    for axis, angle in zip(map("XYZ".index, axes), angles_rad):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        factor = np.zeros((*np.shape(angle), 3, 3))
        factor[..., axis, axis] = 1
        factor[..., first, first] = factor[..., second, second] = np.cos(angle)
        factor[..., second, first] = np.sin(angle)
        factor[..., first, second] = -factor[..., second, first]
        factors.append(factor)
    return functools.reduce(np.matmul, factors)


def quat_to_matrix(quats: np.ndarray) -> np.ndarray:
    """Quaternions (..., 4), of any length, to rotation matrices (..., 3, 3)."""
    return Rotation.from_quat(quats.reshape(-1, 4)).as_matrix().reshape(*quats.shape[:-1], 3, 3)


def matrix_to_quat(matrices: np.ndarray) -> np.ndarray:
    """Rotation matrices (..., 3, 3) to unit quaternions (..., 4). SciPy's checks take several times as long."""
    rotations = matrices.reshape(-1, 3, 3)
    trace = np.trace(rotations, axis1=1, axis2=2)
    # This matrix is 4 q q^T, so each row is a multiple of q. The one with the largest diagonal is the most exact.
    products = np.empty((len(rotations), 4, 4))
    products[:, :3, :3] = rotations + rotations.mT + (1 - trace)[:, None, None] * np.eye(3)
    products[:, 3, :3] = products[:, :3, 3] = (rotations - rotations.mT)[:, [2, 0, 1], [1, 2, 0]]
    products[:, 3, 3] = 1 + trace
    best_rows = products[np.arange(len(products)), products.diagonal(axis1=1, axis2=2).argmax(1)]
    return unit(best_rows).reshape(*matrices.shape[:-2], 4)


def matrix_to_rotvec(matrices: np.ndarray) -> np.ndarray:
    """Rotation matrices (..., 3, 3) to axis-angle vectors (..., 3)."""
    return Rotation.from_quat(matrix_to_quat(matrices).reshape(-1, 4)).as_rotvec().reshape(matrices.shape[:-1])


def angle_between_deg(quats_a: np.ndarray, quats_b: np.ndarray) -> np.ndarray:
    """The angle of the rotation that takes each unit quaternion of `quats_a` to its partner in `quats_b`."""
    half_angle_cosine = np.abs(np.einsum("...i,...i", quats_a, quats_b)).clip(0, 1)
    return np.degrees(2 * np.arccos(half_angle_cosine))


def same_hemisphere(quats: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each quaternion or its negative, which is the same rotation, whichever is nearer to `reference`."""
    return np.where((quats * reference).sum(-1, keepdims=True) < 0, -quats, quats)


def yawed(quats: np.ndarray, yaw_rad: np.ndarray | float) -> np.ndarray:
    """Quaternions (..., 4) followed by a rotation about +y. Their signs stay steady if the yaw does."""
    x, y, z, w = np.moveaxis(quats, -1, 0)
    sin, cos = np.sin(yaw_rad / 2), np.cos(yaw_rad / 2)
    return np.stack([cos * x + sin * z, cos * y + sin * w, cos * z - sin * x, cos * w - sin * y], axis=-1)
