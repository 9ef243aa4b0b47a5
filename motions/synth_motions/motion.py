"""A motion that has been freed of its file's rig, units and axes."""

from dataclasses import dataclass, replace

import numpy as np

from synth_core.errors import SynthError
from synth_core.joints import JOINT, LIMB_STARTS, MIRRORED
from synth_core.keyframes import with_steady_signs
from synth_motions.rotations import angle_between_deg

FLOOR_AXES = [0, 2]  # x and z

# Fingers and toes flip all the time in optical mocap and hardly show, so they do not condemn a frame.
_SCREENED = [*LIMB_STARTS, *(JOINT[n] for n in ("pelvis", "spine3", "head", "left_ankle", "right_ankle"))]
_WRISTS = [JOINT["left_wrist"], JOINT["right_wrist"]]
_FASTEST_ROTATION_DEG_S = 2400.0
_SMALLEST_FLIP_DEG = 40.0
_FASTEST_TRAVEL_LEGS_S = 20.0
_WRIST_ALLOWANCE = 1.5  # Wrists do move faster than the rest.
_OUT_AND_BACK_SHARE_OF_FLIP = 0.25
_T_POSE_JUMP_DEG = 10.0  # A first step that is this much more than three times the next ones leaves a T-pose.


@dataclass(frozen=True)
class Motion:
    """The rotations of SMPL's 24 parts and the path of the hips, frame by frame, for a body of any size."""

    fps: float
    quats: np.ndarray  # (N, 24, 4) float32: rotates each part from the T-pose into the Y-up world
    hips: np.ndarray  # (N, 3) float32: the midpoint of the hips, in leg lengths
    segments: np.ndarray  # (S, 2): first and last frame of each stretch that passed screening
    from_smpl: bool = False  # The T-pose is SMPL's own, and not the one with exactly straight limbs.
    warnings: tuple[str, ...] = ()  # what is doubtful about it, each with the setting that would settle it

    @property
    def kept_frames(self) -> np.ndarray:
        """The numbers of the frames that passed screening."""
        return np.concatenate([np.arange(first, last + 1) for first, last in self.segments])

    def around(self, start_s: float, length_s: float, margin_s: float) -> tuple["Motion", float]:
        """The frames of one clean stretch, with as much of the margins as is clean, and its start among them."""
        start_frame = start_s * self.fps
        first, last = self.segments[np.searchsorted(self.segments[:, 0], start_frame + 1e-6, "right") - 1]
        margin_frames = round(margin_s * self.fps)
        first = max(first, int(start_frame) - margin_frames)
        last = min(last, int(start_frame + length_s * self.fps) + margin_frames)
        frames, whole = slice(first, last + 1), np.array([[0, last - first]])
        part = replace(self, quats=self.quats[frames], hips=self.hips[frames], segments=whole)
        return part, max(0.0, (start_frame - first) / self.fps)

    def mirrored(self) -> "Motion":
        """The same motion with left and right swapped."""
        quats = self.quats[:, MIRRORED] * np.array([1, -1, -1, 1], np.float32)
        return replace(self, quats=quats, hips=self.hips * np.array([-1, 1, 1], np.float32))


def flip_threshold_deg(fps: float) -> float:
    """A part that rotates further than this from one frame to the next has flipped."""
    return max(_SMALLEST_FLIP_DEG, _FASTEST_ROTATION_DEG_S / fps)


def segments_of(is_clean: np.ndarray) -> np.ndarray:
    """The first and last frame (S, 2) of each run of clean steps, given whether each of the N - 1 steps is clean."""
    edges = np.diff(np.pad(is_clean, 1).astype(int))
    return np.stack([np.flatnonzero(edges == 1), np.flatnonzero(edges == -1)], axis=1)


def screened_motion(
    fps: float, quats: np.ndarray, hips: np.ndarray, dropouts: np.ndarray | None = None, from_smpl: bool = False
) -> Motion:
    """Cut a trial wherever it jumps in a way that no body can."""
    if not 1 <= fps <= 10_000:
        raise SynthError(f"its frame rate of {fps:g} is not plausible; set motion.fps to the true rate")
    if len(quats) < 2:
        raise SynthError("it has fewer than two frames")
    if not (np.isfinite(quats).all() and np.abs(hips).max() < 1e6):
        raise SynthError("it holds numbers that are not finite, or absurdly large")
    step_deg = angle_between_deg(quats[:-1], quats[1:])
    flip_deg = flip_threshold_deg(fps)
    core_deg = step_deg[:, _SCREENED].max(1)
    is_cut = (core_deg > flip_deg) | (step_deg[:, _WRISTS].max(1) > _WRIST_ALLOWANCE * flip_deg)
    is_cut |= np.linalg.norm(np.diff(hips, axis=0), axis=1) * fps > _FASTEST_TRAVEL_LEGS_S
    # A smaller flip gives itself away by coming straight back.
    out_and_back_deg = np.minimum(step_deg[:-1], step_deg[1:]) - angle_between_deg(quats[:-2], quats[2:])
    is_bad_frame = np.pad(out_and_back_deg[:, _SCREENED].max(1) > _OUT_AND_BACK_SHARE_OF_FLIP * flip_deg, 1)
    # A leading T-pose, which converters add, is one frame unlike those that follow.
    is_bad_frame[0] = core_deg[0] > _T_POSE_JUMP_DEG + 3 * core_deg[1:4].max(initial=0)
    if dropouts is not None:
        is_bad_frame |= dropouts
    segments = segments_of(~(is_cut | is_bad_frame[:-1] | is_bad_frame[1:]))
    if not len(segments):
        raise SynthError("every frame is a dropout or a flip")
    return Motion(float(fps), with_steady_signs(quats).astype(np.float32), hips.astype(np.float32), segments, from_smpl)
