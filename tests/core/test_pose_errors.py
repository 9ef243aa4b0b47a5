import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from synth_core.metrics.pose import joint_errors, vertex_errors
from synth_motions.body_files import load_body_model

BODY = load_body_model().shaped(np.zeros(10))
TRUE, TURN = BODY.joints, Rotation.from_rotvec([0.3, -1, 0.5])


def test_a_shift_counts_only_without_alignment():
    errors = joint_errors(TRUE + [0.03, 0, 0.04], TRUE)
    assert errors.pop("mpjpe_mm") == pytest.approx(50)
    assert errors == pytest.approx({name: 100 * name.endswith("percent") for name in errors}, abs=1e-6)


def test_only_the_code_s_procrustes_scales_and_neither_reflects():
    errors = joint_errors(TURN.apply(1.1 * TRUE), TRUE)
    assert errors["pa_mpjpe_mm"] == pytest.approx(0, abs=1e-6)
    assert errors["pa_mpjpe_paper_mm"] == pytest.approx(100 * np.linalg.norm(TRUE - TRUE.mean(0), axis=1).mean())
    cloud = np.random.default_rng(0).normal(size=(24, 3))
    assert joint_errors(cloud * [-1, 1, 1], cloud)["pa_mpjpe_mm"] > 500


def test_the_code_s_pelvis_is_between_the_hips():
    errors = joint_errors(TRUE + 0.024 * np.eye(24, 3, -0)[:, :1] * [1, 0, 0], TRUE)
    assert (errors["pel_mpjpe_mm"], errors["pel_mpjpe_paper_mm"]) == pytest.approx((1, 23))


def test_the_code_s_pckh_allows_the_whole_head_bone():
    predicted = TRUE.copy()
    predicted[18:, 2] += 0.75 * np.linalg.norm(TRUE[15] - TRUE[12])
    errors = joint_errors(predicted, TRUE)
    assert (errors["pckh_percent"], errors["pckh_paper_percent"]) == (100, 75)


def test_the_code_s_pve_is_aligned():
    errors = vertex_errors(BODY.vertices + [0, 0.2, 0], BODY.vertices, TRUE + [0, 0.2, 0], TRUE)
    assert errors == pytest.approx({"pve_mm": 0, "pve_paper_mm": 200}, abs=1e-3)


def test_unknown_joints_are_left_out():
    true, predicted = TRUE.copy(), TRUE + [0.01, 0, 0]
    true[12], predicted[12] = np.nan, 9
    errors = joint_errors(predicted, true)
    assert errors["mpjpe_mm"] == pytest.approx(10) and errors["pa_mpjpe_mm"] < 1e-6 and np.isnan(errors["pckh_percent"])
