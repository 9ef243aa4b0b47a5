"""EventHPE's metrics. Its paper and its code define four of them differently, and published numbers follow the code.

Plain names are the code's, and `_paper` marks the text's. Points are (..., P, 3) in metres; a true joint may be NaN.
"""

import numpy as np

from synth_core.joints import HIPS, JOINT


def _mean(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(-1) / known.sum(-1)


def _distance_mm(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    distances = np.linalg.norm(predicted - true, axis=-1)
    return 1000 * _mean(distances, ~np.isnan(true[..., 0]))


def _procrustes(predicted: np.ndarray, true: np.ndarray, points: np.ndarray, with_scale: bool) -> np.ndarray:
    """`points` under the rotation, shift and perhaps scale that best lay `predicted` on `true`. Never a reflection."""
    known = ~np.isnan(true[..., :1])
    centres = [
        np.where(known, side, 0).sum(-2, keepdims=True) / known.sum(-2, keepdims=True).clip(1)
        for side in (predicted, true)
    ]
    source, target = (np.where(known, side - centre, 0) for side, centre in zip((predicted, true), centres))
    U, strengths, Vt = np.linalg.svd(source.swapaxes(-1, -2) @ target)
    signs = np.ones_like(strengths)
    signs[..., 2] = np.sign(np.linalg.det(U @ Vt))
    scale = (strengths * signs).sum(-1) / (source**2).sum((-1, -2)).clip(1e-12) if with_scale else np.ones(U.shape[:-2])
    return scale[..., None, None] * (points - centres[0]) @ (U * signs[..., None, :]) @ Vt + centres[1]


def joint_errors(predicted: np.ndarray, true: np.ndarray) -> dict[str, np.ndarray]:
    """For SMPL's 24 joints, one value for each leading index."""
    errors = {"mpjpe_mm": _distance_mm(predicted, true)}
    head_bone_m = np.linalg.norm(true[..., [JOINT["head"]], :] - true[..., [JOINT["neck"]], :], axis=-1)
    for suffix, root, with_scale, head_share in (("", HIPS, True, 1.0), ("_paper", [JOINT["pelvis"]], False, 0.5)):
        own, wanted = (side - side[..., root, :].mean(-2, keepdims=True) for side in (predicted, true))
        distances = np.linalg.norm(own - wanted, axis=-1)
        errors[f"pa_mpjpe{suffix}_mm"] = _distance_mm(_procrustes(predicted, true, predicted, with_scale), true)
        errors[f"pel_mpjpe{suffix}_mm"] = _distance_mm(own, wanted)
        errors[f"pckh{suffix}_percent"] = 100 * _mean(
            distances < head_share * head_bone_m, ~np.isnan(distances + head_bone_m)
        )
    return errors


def vertex_errors(
    predicted: np.ndarray, true: np.ndarray, predicted_joints: np.ndarray, true_joints: np.ndarray
) -> dict[str, np.ndarray]:
    aligned = _procrustes(predicted_joints, true_joints, predicted, with_scale=True)
    return {"pve_mm": _distance_mm(aligned, true), "pve_paper_mm": _distance_mm(predicted, true)}
