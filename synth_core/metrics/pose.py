"""EventHPE's metrics. Its paper and its code define four of them differently, and published numbers follow the code.

Plain names are the code's, and `_paper` marks the text's. Points are (..., P, 3) in metres; a true joint may be NaN.
"""

from typing import NamedTuple

import numpy as np
import roma
import torch

from synth_core.backend import Buffer, to_numpy
from synth_core.joints import HIPS, JOINT


class _Definition(NamedTuple):
    root_joints: list[int]  # whose midpoint counts as the pelvis
    aligns_scale: bool
    head_share: float  # of the neck-to-head bone, within which a joint is correct


_DEFINITIONS = {"": _Definition(HIPS, True, 1.0), "_paper": _Definition([JOINT["pelvis"]], False, 0.5)}


def _mean_where(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(-1) / known.sum(-1)


def _distance_mm(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    return 1000 * _mean_where(np.linalg.norm(predicted - true, axis=-1), ~np.isnan(true[..., 0]))


def _aligned(points: np.ndarray, predicted: np.ndarray, true: np.ndarray, with_scale: bool) -> np.ndarray:
    """`points` under the rotation, shift and perhaps scale that best lay the `predicted` joints on the `true` ones."""
    known = ~np.isnan(true[..., 0])
    weights = known | ~known.any(-1, keepdims=True)  # The fit needs some weight, even where its result is not used.
    arrays = np.broadcast_arrays(predicted, true)
    source, target = (torch.tensor(np.nan_to_num(array), dtype=torch.float64) for array in arrays)
    fit = roma.rigid_points_registration(source, target, torch.tensor(weights).double(), with_scale)
    rotation, shift = fit[0].numpy(), fit[1].numpy()
    scale = fit[2].numpy()[..., None, None] if with_scale else 1
    aligned = scale * points @ rotation.mT + shift[..., None, :]
    # A prediction that is all one point has no scale, and lands on the true joints' centre.
    centre = np.average(target.numpy(), -2, np.broadcast_to(weights[..., None], target.shape), keepdims=True)
    return np.where(np.isfinite(scale), aligned, centre)


def joint_errors(predicted: Buffer, true: Buffer) -> dict[str, np.ndarray]:
    """MPJPE, PA-MPJPE, PEL-MPJPE and PCKh for SMPL's joints (..., 24, 3), with a value for each leading index."""
    predicted, true = to_numpy(predicted), to_numpy(true)
    errors = {"mpjpe_mm": _distance_mm(predicted, true)}
    head_bone_m = np.linalg.norm(true[..., [JOINT["head"]], :] - true[..., [JOINT["neck"]], :], axis=-1)
    for suffix, definition in _DEFINITIONS.items():
        aligned = _aligned(predicted, predicted, true, definition.aligns_scale)
        about_root = predicted - predicted[..., definition.root_joints, :].mean(-2, keepdims=True)
        true_about_root = true - true[..., definition.root_joints, :].mean(-2, keepdims=True)
        distances_m = np.linalg.norm(about_root - true_about_root, axis=-1)
        correct = distances_m < definition.head_share * head_bone_m
        errors[f"pa_mpjpe{suffix}_mm"] = _distance_mm(aligned, true)
        errors[f"pel_mpjpe{suffix}_mm"] = _distance_mm(about_root, true_about_root)
        errors[f"pckh{suffix}_percent"] = 100 * _mean_where(correct, ~np.isnan(distances_m + head_bone_m))
    return errors


def vertex_errors(
    predicted: Buffer, true: Buffer, predicted_joints: Buffer, true_joints: Buffer
) -> dict[str, np.ndarray]:
    """The mean error of vertices (..., V, 3), after the joints' best alignment and with none."""
    predicted, true = to_numpy(predicted), to_numpy(true)
    aligned = _aligned(predicted, to_numpy(predicted_joints), to_numpy(true_joints), with_scale=True)
    return {"pve_mm": _distance_mm(aligned, true), "pve_paper_mm": _distance_mm(predicted, true)}
