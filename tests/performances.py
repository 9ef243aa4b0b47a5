"""Built-in motions, written on rigs of many kinds and as SMPL parameters. The motion itself is the right answer."""

import functools

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.joints import JOINT, JOINT_NAMES, PARENTS
from synth_motions.config import MotionConfig
from synth_motions.loading import load_motion
from synth_motions.procedural import procedural_motion
from synth_motions.sources import list_sources

FPS, FRAMES, LEG_M = 30, 48, 0.84
_LEFT_BONES_M = {
    "pelvis": (0, 0, 0), "spine1": (0, 0.14, 0), "spine2": (0, 0.13, 0), "spine3": (0, 0.13, 0), "neck": (0, 0.16, 0),
    "head": (0, 0.1, 0), "hip": (0.09, 0, 0), "knee": (0, -0.42, 0), "ankle": (0, -0.42, 0), "foot": (0, -0.06, 0.14),
    "collar": (0.03, 0.11, 0), "shoulder": (0.14, 0, 0), "elbow": (0.28, 0, 0), "wrist": (0.25, 0, 0),
    "hand": (0.08, 0, 0),
}  # fmt: skip
_LEFT_TIPS_M = {"head": (0, 0.15, 0), "foot": (0, 0, 0.06), "hand": (0.05, 0, 0)}


def _on_its_side(table, name):
    return np.multiply(table[name.split("_")[-1]], [-1 if "right" in name else 1, 1, 1])


OFFSETS_M = np.array([_on_its_side(_LEFT_BONES_M, name) for name in JOINT_NAMES])
TIPS_M = {JOINT[name]: _on_its_side(_LEFT_TIPS_M, name) for name in JOINT_NAMES if JOINT[name] not in PARENTS}
NO_TURN = Rotation.identity()
Y_TO = {
    "y": NO_TURN,
    **{up: Rotation.from_euler("x", deg, degrees=True) for up, deg in (("z", 90), ("-y", 180), ("-z", -90))},
    **{up: Rotation.from_euler("z", deg, degrees=True) for up, deg in (("x", -90), ("-x", 90))},
}


@functools.cache
def performance(action="walk"):
    """Each part's rotation in the world (N, 24, 3, 3), and the path of the hips (N, 3) in metres."""
    motion = procedural_motion(f"procedural_{action}_01", 3)
    frames = (np.arange(FRAMES) * motion.fps / FPS).round().astype(int)
    rotations = Rotation.from_quat(motion.quats[frames].reshape(-1, 4)).as_matrix().reshape(-1, 24, 3, 3)
    return rotations, motion.hips[frames] * LEG_M


def local_rotations(world):
    return np.concatenate([world[:, :1], world[:, PARENTS[1:]].mT @ world[:, 1:]], axis=1)


def axes_along_bones(axis):
    """Joints' axes (24, 3, 3) in the T-pose as a rig from FBX has them: this one runs along each joint's bone."""
    children = {parent: child for child, parent in reversed(list(enumerate(PARENTS)))} | {0: JOINT["spine1"]}
    bones = [TIPS_M[joint] if joint in TIPS_M else OFFSETS_M[children[joint]] for joint in range(24)]
    along = np.eye(3)["xyz".index(axis)]
    return np.array([Rotation.align_vectors([bone], [along])[0].as_matrix() for bone in bones])


def bvh_text(world, hips_m, names=JOINT_NAMES, axes=None, turn=NO_TURN, fps=FPS):
    """`axes` are the joints' own in the T-pose, and `turn` takes the Y-up world into the file's."""
    axes = np.tile(np.eye(3), (24, 1, 1)) if axes is None else axes
    local = local_rotations(turn.as_matrix() @ world @ axes)
    columns = [100 * turn.apply(hips_m)]

    def offset(joint, vector_m):
        return "OFFSET {:.5f} {:.5f} {:.5f}".format(*100 * vector_m @ axes[joint])

    def block(joint):
        columns.append(Rotation.from_matrix(local[:, joint]).as_euler("ZXY", degrees=True, suppress_warnings=True))
        channels = "3" if joint else "6 Xposition Yposition Zposition"
        lines = [f"{'JOINT' if joint else 'ROOT'} {names[joint]}", "{", offset(PARENTS[joint], OFFSETS_M[joint])]
        lines.append(f"CHANNELS {channels} Zrotation Xrotation Yrotation")
        lines += [line for child in np.flatnonzero(joint == PARENTS) for line in block(child)]
        return [*lines, *(["End Site", "{", offset(joint, TIPS_M[joint]), "}"] if joint in TIPS_M else []), "}"]

    lines = ["HIERARCHY", *block(0), "MOTION", f"Frames: {len(world)}", f"Frame Time: {1 / fps:.7f}"]
    return "\n".join([*lines, *(" ".join(f"{value:.4f}" for value in row) for row in np.hstack(columns)), ""])


def smpl_parameters(world, hips_m, turn=NO_TURN):
    """Axis-angle poses (N, 72) and translations (N, 3)."""
    local = local_rotations(turn.as_matrix() @ world)
    poses = Rotation.from_matrix(local.reshape(-1, 3, 3)).as_rotvec().reshape(len(world), 72)
    return poses, turn.apply(hips_m * 0.78 / LEG_M + world[:, 0] @ [0, 0.09, 0]) + [0, 0.23, -0.03]


def read(path, **settings):
    config = MotionConfig(source=str(path), **settings)
    (source,) = list_sources(config)
    return load_motion(source, config)


def errors_deg(motion, world):
    """(N, 24): how far each part is from its true rotation, whichever way the person was turned about the vertical."""
    own = Rotation.from_quat(motion.quats.reshape(-1, 4)).as_matrix().reshape(-1, 24, 3, 3)
    between = (own @ world.mT).mean((0, 1))
    heading = Rotation.from_euler("y", np.arctan2(between[0, 2] - between[2, 0], between[0, 0] + between[2, 2]))
    residual = own.mT @ heading.as_matrix() @ world
    return np.degrees(Rotation.from_matrix(residual.reshape(-1, 3, 3)).magnitude()).reshape(-1, 24)
