"""Whether a motion is one that a person could make. Lengths are in leg lengths."""

import numpy as np

from synth_core.joints import JOINT
from synth_motions.floor import GRAVITY_LEGS_S2, lowest_heights
from synth_motions.motion import Motion, segments_of
from synth_motions.posture import knee_flexion_sines, sampled_frames, torso_direction
from synth_motions.stick_figure import stick_joints
from synth_motions.up_axis import AXES, lies_on_floor

_UPRIGHT_COSINE = 0.5  # A torso within 60 degrees of vertical is upright.
_LEAST_UPRIGHT_SHARE = 0.1
_BACKWARD_KNEE_SINE = -0.35  # 20 degrees
_MOST_BACKWARD_SHARE = 0.2

_SAMPLE_HZ = 60
_FLOOR_PERCENTILE = 10
_CLEARANCE = 0.06
_LOWEST_JUMP = 0.13  # A bounce on the toes can seem this far off the floor.
_FEWEST_FLIGHT_SAMPLES = 6
_LEAST_RISE = 0.03
_MOST_MISFIT = 0.08  # of a parabola to a flight, against the flight's own spread
# A rate that is off by two gives 4 g or 0.25 g. A child's short legs give 1.5 g.
_SLOWEST_FALL_G, _FASTEST_FALL_G = 0.4, 2.4
# Rough shares of the body's mass, lumped at the joints.
_MASS_SHARES = {"pelvis": 0.25, "neck": 0.25, "head": 0.08} | {
    f"{side}_{joint}": share
    for side in ("left", "right")
    for joint, share in (
        ("hip", 0.05),
        ("knee", 0.08),
        ("ankle", 0.03),
        ("shoulder", 0.014),
        ("elbow", 0.025),
        ("wrist", 0.011),
    )
}


def _joints(motion: Motion, frames: np.ndarray) -> np.ndarray:
    return stick_joints(motion.quats[frames]) + motion.hips[frames, None]


def _fall_g(motion: Motion, frames: np.ndarray) -> float | None:
    """How fast the centre of mass falls in these frames, if it rises and falls in a parabola."""
    joints = _joints(motion, frames)
    heights = sum(share * joints[:, JOINT[name], 1] for name, share in _MASS_SHARES.items())
    t_s = (frames - frames[0]) / motion.fps
    peaks_midway = 0.2 < np.argmax(heights) / len(frames) < 0.8
    if not peaks_midway or np.ptp(heights) < _LEAST_RISE:
        return None
    parabola = np.polyfit(t_s, heights, 2)
    if np.std(heights - np.polyval(parabola, t_s)) > _MOST_MISFIT * np.std(heights):
        return None  # They step onto something, or swing from it.
    return -2 * parabola[0] / GRAVITY_LEGS_S2


def free_falls_g(motion: Motion) -> list[float]:
    """The downward acceleration in each of a motion's jumps, over that of gravity."""
    step = max(1, round(motion.fps / _SAMPLE_HZ))
    frames = motion.kept_frames[::step]
    lowest = lowest_heights(motion, frames)
    floor = np.percentile(lowest, _FLOOR_PERCENTILE)
    is_clear = lowest > floor + _CLEARANCE
    is_high = lowest > floor + _LOWEST_JUMP
    runs = (frames[start:stop] for start, stop in segments_of(is_clear) if is_high[start:stop].any())
    flights = (run for run in runs if len(run) >= _FEWEST_FLIGHT_SAMPLES and (np.diff(run) == step).all())
    return [fall for flight in flights if (fall := _fall_g(motion, flight)) is not None]


def wrong_gravity_g(motion: Motion) -> float | None:
    """How fast the person falls, over gravity, if that is far from 1."""
    falls = free_falls_g(motion)
    if falls and np.median(falls) > _FASTEST_FALL_G:
        return float(np.median(falls))
    # A touch of the floor only slows a fall, so the fastest is the freest.
    return max(falls) if falls and max(falls) < _SLOWEST_FALL_G else None


def implausibilities(motion: Motion) -> list[str]:
    """Each way in which a motion is unlike a person's, with the setting that would mend it."""
    kept = motion.kept_frames
    joints = _joints(motion, kept[sampled_frames(len(kept))])
    found = []
    upright_share = np.mean(torso_direction(joints)[:, 1] > _UPRIGHT_COSINE)
    if upright_share < _LEAST_UPRIGHT_SHARE and not lies_on_floor(joints, AXES["y"]):
        found.append("the person is neither upright nor on the floor; if they should be, set motion.up_axis")
    backward_share = (knee_flexion_sines(joints) < _BACKWARD_KNEE_SINE).mean(0).max()
    if backward_share > _MOST_BACKWARD_SHARE:
        found.append(
            f"a knee bends backwards in {backward_share:.0%} of its frames; "
            "name the right joints in motion.joints, or leave it out with motion.exclude"
        )
    if fall_g := wrong_gravity_g(motion):
        found.append(
            f"its jumps fall at {fall_g:.2g} g; if it was recorded at about {motion.fps / np.sqrt(fall_g):.0f} frames "
            f"a second and not {motion.fps:g}, set motion.fps"
        )
    return found
