"""Writing a body's motion as BVH, in metres."""

import warnings
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.files import written_atomically
from synth_core.joints import JOINT_NAMES, PARENTS

_ROTATION_ORDER = "ZXY"
_END_SITE_SHARE = 0.5  # A chain's last bone goes on as the one before it, for this much of that one's length.


def _offset_line(offset_m: np.ndarray) -> str:
    return "OFFSET " + " ".join(f"{value:.6f}" for value in offset_m)


def _block(title: str, lines: list[str]) -> list[str]:
    return [title, "{", *(f"\t{line}" for line in lines), "}"]


def _hierarchy(rest_joints: np.ndarray, joint: int) -> tuple[list[str], list[int]]:
    """The lines for a joint and all below it, and those joints in the order of their channels."""
    is_root = joint == 0
    offset_m = np.zeros(3) if is_root else rest_joints[joint] - rest_joints[PARENTS[joint]]
    channels = [f"{axis}position" for axis in "XYZ" if is_root] + [f"{axis}rotation" for axis in _ROTATION_ORDER]
    lines, order = [_offset_line(offset_m), f"CHANNELS {len(channels)} {' '.join(channels)}"], [joint]
    children = [child for child, parent in enumerate(PARENTS) if parent == joint]
    for child in children:
        child_lines, child_order = _hierarchy(rest_joints, child)
        lines += child_lines
        order += child_order
    if not children:
        lines += _block("End Site", [_offset_line(_END_SITE_SHARE * offset_m)])
    return _block(f"{'ROOT' if is_root else 'JOINT'} {JOINT_NAMES[joint]}", lines), order


def write_bvh(path: Path, rest_joints: np.ndarray, pose: np.ndarray, pelvis: np.ndarray, fps: float) -> None:
    """Write SMPL's axis-angle `pose` (N, 24, 3) and the `pelvis`'s place (N, 3), in a frame whose y is up."""
    hierarchy, order = _hierarchy(rest_joints, 0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # The angles still give the right rotation.
        angles_deg = Rotation.from_rotvec(pose[:, order].reshape(-1, 3)).as_euler(_ROTATION_ORDER, degrees=True)
    # A jump of 360 degrees would be a spin to a program that blends between frames.
    angles_deg = np.unwrap(angles_deg.reshape(len(pose), -1), period=360, axis=0)
    header = ["HIERARCHY", *hierarchy, "MOTION", f"Frames: {len(pose)}", f"Frame Time: {1 / fps:.8f}"]
    with written_atomically(path) as partial:
        np.savetxt(partial, np.hstack([pelvis, angles_deg]), "%.5f", header="\n".join(header), comments="")
