import numpy as np
from scipy.spatial.transform import Rotation

from synth_motions.rotations import matrix_to_quat


def test_matrices_give_scipy_s_quaternions():
    half_turns = Rotation.from_rotvec(np.pi * np.vstack([np.eye(3), np.full(3, 3**-0.5), np.zeros(3)]))
    rotations = Rotation.concatenate([Rotation.random(500, rng=0), half_turns])
    agreement = (matrix_to_quat(rotations.as_matrix()) * rotations.as_quat()).sum(1)
    np.testing.assert_allclose(np.abs(agreement), 1, atol=1e-14)
