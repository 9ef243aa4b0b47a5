"""How well clips keep to the floor, judged on the whole skinned mesh and with contacts found from the source.

For the table in docs/motions.md: `python tests/floor_measures.py MOTIONS`.
"""

import sys
import time

import numpy as np
from scipy import ndimage

from synth_core.draws import Draws
from synth_core.joints import JOINT, LIMB_AXES, LIMB_STARTS, limb_vectors
from synth_motions.body_files import load_body_model
from synth_motions.config import MotionConfig, SplitConfig
from synth_motions.library import open_library
from synth_motions.retarget import retarget
from synth_motions.rotations import quat_to_matrix, unit
from synth_motions.skinning import skin_points
from synth_motions.stick_figure import stick_points

CLIP_S = 16 / 15
HZ = 30
HEELS_AND_TOES = [[2, 3], [8, 9]]  # among the stick figure's points


def floats(lowest_m):
    """Whether the body stays over 5 cm up for longer than a jump of that height takes, with 0.2 s to spare."""
    runs, _ = ndimage.label(lowest_m > 0.05)
    stays = [lowest_m[run] for run in ndimage.find_objects(runs)]
    return any(len(stay) / HZ > np.sqrt(8 * stay.max() / 9.81) + 0.2 for stay in stays)


def source_contacts(motion, frames):
    """(N - 1, 2): whether a heel or toe of each foot is within 3 cm of the figure's bottom, and under 0.4 m/s."""
    points_m = 0.85 * (motion.hips[frames, None] + stick_points(motion.quats[frames]))
    is_low = points_m[..., 1] < points_m[..., 1].min(1, keepdims=True) + 0.03
    is_slow = np.linalg.norm(np.diff(points_m, axis=0), axis=-1) * HZ < 0.4
    return (is_low[1:] & is_low[:-1] & is_slow)[:, HEELS_AND_TOES].any(-1)


def measure(excerpt, body, clip_s=CLIP_S):
    """The lowest vertex's heights, the planted feet's speeds, the worst limb's error and the pelvis's accelerations."""
    motion = excerpt.motion
    first_frame = np.ceil(excerpt.start_s * motion.fps)
    frames = (first_frame + np.arange(int(clip_s * HZ)) * round(motion.fps / HZ)).astype(int)
    started_s = time.process_time()
    animation = retarget(excerpt, body, clip_s, 0)
    cost_s = time.process_time() - started_s
    poses = animation.poses(body, frames / motion.fps - excerpt.start_s)
    rest = [array.astype(np.float32) for array in (body.vertices, body.model.weights, body.joints)]
    skin = skin_points(*rest, poses.rotations.astype(np.float32), poses.joints.astype(np.float32))
    slides_m_s, steps = [], np.arange(len(frames) - 1)
    for side, is_planted in zip(("left", "right"), source_contacts(motion, frames).T):
        foot = skin[:, np.isin(body.model.parts, [JOINT[f"{side}_ankle"], JOINT[f"{side}_foot"]])]
        contact = (foot[1:, :, 1] + foot[:-1, :, 1]).argmin(1)
        moves_m = foot[steps + 1, contact] - foot[steps, contact]
        slides_m_s += list(np.linalg.norm(moves_m[is_planted][:, ::2], axis=1) * HZ)
    source_limbs = (quat_to_matrix(motion.quats[frames][:, LIMB_STARTS]) @ LIMB_AXES[..., None])[..., 0]
    cosines = (unit(limb_vectors(poses.joints)) * source_limbs).sum(-1)
    pelvis_m = animation.positions_at(np.arange(0, clip_s, 1 / 240))
    return {
        "lowest_m": skin[..., 1].min(1),
        "slides_m_s": slides_m_s,
        "limb_deg": np.degrees(np.arccos(cosines.min().clip(max=1))),
        "pelvis_m_s2": np.linalg.norm(np.diff(pelvis_m, 2, axis=0), axis=1).max() * 240**2,
        "cost_s": cost_s,
    }


def summary(library, split, count):
    """The measures over `count` clips, each on another body."""
    clips, off_floor = [], []
    for index in range(count):
        body = load_body_model().shaped(np.random.default_rng(index).standard_normal(10).clip(-2, 2))
        excerpt = library.draw(split, Draws(index))
        clips.append(clip := measure(excerpt, body))
        if floats(clip["lowest_m"]) or clip["lowest_m"].min() < -0.02:
            off_floor.append(f"{excerpt.id} {clip['lowest_m'].min():.2f} to {clip['lowest_m'].max():.2f} m")
    return {
        "off_floor_share": len(off_floor) / count,
        "slide_p90_m_s": np.percentile(np.concatenate([clip["slides_m_s"] for clip in clips]), 90),
        "limb_deg": max(clip["limb_deg"] for clip in clips),
        "pelvis_m_s2": np.percentile([clip["pelvis_m_s2"] for clip in clips], [50, 95, 100]),
        "retarget_ms": 1000 * np.median([clip["cost_s"] for clip in clips]),
        "off_floor": off_floor[:8],
    }


if __name__ == "__main__":
    for grounded in False, True:
        config = MotionConfig(source=sys.argv[1], gestures=0, mixed_arms=0, grounded=grounded)
        library = open_library(config, SplitConfig(), CLIP_S)
        for split, count in ("train", 300), ("test", 150):
            print(f"{grounded=} {split}:", summary(library, split, count))
