"""A view: a camera in the real one's place that aims at the pelvis. A body looks the same in it, wherever they are."""

import numpy as np


def view_towards(rays: np.ndarray) -> np.ndarray:
    """R_camera_view (..., 3, 3) for rays (..., 3): the shortest rotation from the optical axis to each."""
    x, y, z = np.moveaxis(rays / np.linalg.norm(rays, axis=-1, keepdims=True), -1, 0)
    k = 1 / (1 + z)
    rows = [[1 - k * x * x, -k * x * y, x], [-k * x * y, 1 - k * y * y, y], [-x, -y, z]]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))
