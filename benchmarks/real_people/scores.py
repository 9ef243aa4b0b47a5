"""The errors of predictions, and whether one network's are really lower than another's."""

from typing import Any

import numpy as np

from benchmarks.real_people import poses
from benchmarks.real_people.crops import HALF_SIDE_PER_SIZE
from benchmarks.real_people.examples import Examples

Scores = dict[str, Any]
"""Single figures, and under `samples` the errors that each real figure is the mean of, in groups of equal weight."""

_DHP19_PERSON_SIZE_PX = 160  # Errors on our own clips are given at this size, however large the person was.
_BLOCK_FRAMES = 5  # Neighbouring frames err alike, so they are resampled together.
_RESAMPLINGS = 4000


def _mean_of_groups(groups: list[list[float]]) -> float:
    return float(np.mean([np.mean(group) for group in groups]))


def surface_scores(on_real: Examples, real: Examples, on_held_out: Examples, held_out: Examples) -> Scores:
    """Distances in pixels, as the mean over joints, then over recordings."""
    recordings = np.unique(real["recording"]).tolist()
    frames_of_recordings = [real["recording"] == name for name in recordings]

    def mean_over_recordings(values: np.ndarray) -> np.ndarray:
        return np.mean([values[frames].mean(axis=0) for frames in frames_of_recordings], axis=0)

    def frame_errors_px(misses: np.ndarray) -> list[list[float]]:
        errors_px = np.linalg.norm(misses, axis=2).mean(axis=1) * real["half_side_px"]
        return [errors_px[frames].tolist() for frames in frames_of_recordings]

    misses = on_real["joints"] - real["joints"]
    samples = {
        "real": frame_errors_px(misses),
        # DHP19's markers are not quite where our landmarks are. One offset a joint serves all recordings.
        "real_no_offset": frame_errors_px(misses - mean_over_recordings(misses)),
    }
    mean_pose_errors_px = frame_errors_px(mean_over_recordings(real["joints"]) - real["joints"])
    held_out_errors = np.linalg.norm(on_held_out["joints"] - held_out["joints"], axis=2)[held_out["in_view"]]
    return {
        **{name: _mean_of_groups(groups) for name, groups in samples.items()},
        "mean_pose": _mean_of_groups(mean_pose_errors_px),
        **{name: float(np.mean(errors_px)) for name, errors_px in zip(recordings, samples["real"])},
        "synthetic": float(held_out_errors.mean() * HALF_SIDE_PER_SIZE * _DHP19_PERSON_SIZE_PX),
        "samples": samples,
    }


def clip_angles_deg(directions: np.ndarray, truth: Examples) -> list[float]:
    """Each clip's mean angle to its true limbs that are in view, by the better of the outline's two readings."""
    directions = directions / np.linalg.norm(directions, axis=2, keepdims=True)
    readings = np.stack([directions, poses.other_reading(directions)])
    cosines = (readings * truth["directions"]).sum(axis=3)
    angles_deg = np.degrees(np.arccos(cosines.clip(-1, 1)))
    limb_in_view = truth["in_view"][:, poses.LIMB_STARTS] & truth["in_view"][:, poses.LIMB_ENDS]
    limbs_of_clips = [limb_in_view & (truth["sequence"] == clip)[:, None] for clip in np.unique(truth["sequence"])]
    return [float(angles_deg[:, limbs].mean(axis=1).min()) for limbs in limbs_of_clips if limbs.any()]


def mask_scores(on_real: Examples, real: Examples, on_held_out: Examples, held_out: Examples) -> Scores:
    """Angles in degrees, as the mean over limbs and frames, then over clips."""
    angles_deg = clip_angles_deg(on_real["directions"], real)
    mean_pose = np.broadcast_to(real["directions"].mean(axis=0), real["directions"].shape)
    return {
        "real": float(np.mean(angles_deg)),
        "mean_pose": float(np.mean(clip_angles_deg(mean_pose, real))),
        "synthetic": float(np.mean(clip_angles_deg(on_held_out["directions"], held_out))),
        "samples": {"real": [angles_deg]},
    }


def paired_interval(differences: list[np.ndarray], in_blocks: bool) -> tuple[float, float, float]:
    """The mean over groups of each group's mean difference, and the ends of its 95% bootstrap interval.

    Each group is resampled alone: by single values, or `in_blocks` of neighbours that wrap round its end.
    """
    random = np.random.default_rng(0)
    block = _BLOCK_FRAMES if in_blocks else 1
    resampled_means = []
    for group in differences:
        starts = random.integers(len(group), size=(_RESAMPLINGS, max(1, len(group) // block), 1))
        resampled_means.append(group[(starts + np.arange(block)) % len(group)].mean(axis=(1, 2)))
    ends: np.ndarray = np.percentile(np.mean(resampled_means, axis=0), [2.5, 97.5])
    return float(np.mean([group.mean() for group in differences])), float(ends[0]), float(ends[1])
