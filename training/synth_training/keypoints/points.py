"""The body's points: SMPL's 24 joints, and then the landmarks. Every skeleton's `indices` count in this order."""

import numpy as np

from synth_core.joints import JOINT_NAMES
from synth_motions.landmarks import LANDMARK_NAMES

POINT_NAMES = JOINT_NAMES + LANDMARK_NAMES
POINTS, JOINTS = len(POINT_NAMES), len(JOINT_NAMES)


def _counterpart(name: str) -> str:
    return name.replace("left", "right") if "left" in name else name.replace("right", "left")


OTHER_SIDE = np.array([POINT_NAMES.index(_counterpart(name)) for name in POINT_NAMES])
