import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from synth_motions import quaternions
from synth_motions.rotations import matrix_to_quat


def test_matrices_give_scipy_s_quaternions():
    half_turns = Rotation.from_rotvec(np.pi * np.vstack([np.eye(3), np.full(3, 3**-0.5), np.zeros(3)]))
    rotations = Rotation.concatenate([Rotation.random(500, rng=0), half_turns])
    agreement = (matrix_to_quat(rotations.as_matrix()) * rotations.as_quat()).sum(1)
    np.testing.assert_allclose(np.abs(agreement), 1, atol=1e-14)


@pytest.mark.parametrize("order", ["xyz", "zxy", "YXZ", "XZX", "y"])
def test_euler_angles_give_scipy_s_quaternions(order):
    angles_rad = np.random.default_rng(0).uniform(-7, 7, (len(order), 50))
    expected = Rotation.from_euler(order, angles_rad.T).as_quat()
    np.testing.assert_allclose(quaternions.from_euler(order, angles_rad), expected, atol=1e-14)


@pytest.mark.parametrize("counts", [(None, None), (4, None), (None, 4), (3, 3)])
def test_quaternion_arithmetic_agrees_with_scipy_for_single_ones_and_tracks(counts):
    first, second = (Rotation.random(count, rng=seed) for seed, count in enumerate(counts))
    found = quaternions.product(first.as_quat(), quaternions.inverse(second.as_quat()))
    np.testing.assert_allclose(found, (first * second.inv()).as_quat(), atol=1e-14)
    vectors = second.as_rotvec()
    np.testing.assert_allclose(quaternions.rotate(first.as_quat(), vectors), first.apply(vectors), atol=1e-14)
