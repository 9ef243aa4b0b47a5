"""Arithmetic on unit quaternions (x, y, z, w), many times quicker than SciPy's for the long tracks of a motion file.

Every function takes one quaternion (4,) or a track (N, 4), and vectors (3,) or (N, 3), in any mix.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike

IDENTITY = np.array([0.0, 0, 0, 1])
_CONJUGATION = np.array([-1, -1, -1, 1])


def _from_components(*components: np.ndarray) -> np.ndarray:
    """Each component stays contiguous, which the next operation reads fastest."""
    return np.array(components).T


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    x1, y1, z1, w1 = first.T
    x2, y2, z2, w2 = second.T
    return _from_components(
        w1 * x2 + x1 * w2 + y1 * z2 - z1 * y2,
        w1 * y2 + y1 * w2 + z1 * x2 - x1 * z2,
        w1 * z2 + z1 * w2 + x1 * y2 - y1 * x2,
        w1 * w2 - x1 * x2 - y1 * y2 - z1 * z2,
    )


def product(*factors: np.ndarray) -> np.ndarray:
    """The rotations composed as their matrices would be: the last one acts first."""
    return functools.reduce(_product, factors)


def inverse(quats: np.ndarray) -> np.ndarray:
    """The rotations that undo these."""
    return quats * _CONJUGATION


def rotate(quats: np.ndarray, vectors: ArrayLike) -> np.ndarray:
    """The vectors, rotated: with u = (x, y, z) and t = 2 u x v, that is v + w t + u x t."""
    x, y, z, w = quats.T
    vx, vy, vz = np.asarray(vectors).T
    tx, ty, tz = 2 * (y * vz - z * vy), 2 * (z * vx - x * vz), 2 * (x * vy - y * vx)
    return _from_components(vx + w * tx + y * tz - z * ty, vy + w * ty + z * tx - x * tz, vz + w * tz + x * ty - y * tx)


def about_axis(axis: str, angles_rad: np.ndarray) -> np.ndarray:
    """Rotations about "x", "y" or "z"."""
    components = np.zeros((4, *np.shape(angles_rad)))
    components["xyz".index(axis)] = np.sin(angles_rad / 2)
    components[3] = np.cos(angles_rad / 2)
    return components.T


def from_euler(order: str, angles_rad: np.ndarray) -> np.ndarray:
    """Rotations from an angle (A,) or a track (A, N) for each axis. As in SciPy, "xyz" are fixed and "XYZ" move."""
    factors = [about_axis(axis, angle) for axis, angle in zip(order.lower(), angles_rad, strict=True)]
    return product(*(factors if order.isupper() else factors[::-1]))


def chain(local: list[np.ndarray], parents: np.ndarray) -> list[np.ndarray]:
    """Each joint's rotation in the world, from its rotation against its parent. Parents come first."""
    world: list[np.ndarray] = []
    for rotation, parent in zip(local, parents):
        world.append(rotation if parent < 0 else product(world[parent], rotation))
    return world


def stack_tracks(tracks: list[np.ndarray]) -> np.ndarray:
    """J tracks to (N, J, 4). One quaternion stands for a track that never changes."""
    return np.stack(np.broadcast_arrays(*tracks), axis=1)
