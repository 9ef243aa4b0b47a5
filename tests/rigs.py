"""One made-up performance, written as BVH and ASF/AMC, with its joints worked out apart from the readers."""

import numpy as np
from scipy.spatial.transform import Rotation

# name: parent, offset in metres. A T-pose that faces +z.
BONES = {"Hips": (None, (0, 0, 0)), "Spine": ("Hips", (0, 0.12, 0)), "Chest": ("Spine", (0, 0.25, 0))}
BONES |= {"Neck": ("Chest", (0, 0.15, 0)), "Head": ("Neck", (0, 0.1, 0))}
for side, x in (("Left", 1), ("Right", -1)):
    chain = {"Shoulder": (0.04, 0.1, 0), "Arm": (0.14, 0, 0), "ForeArm": (0.28, 0, 0), "Hand": (0.25, 0, 0)}
    legs = {"UpLeg": (0.09, -0.06, 0), "Leg": (0, -0.42, 0), "Foot": (0, -0.42, 0), "Toe": (0, -0.06, 0.14)}
    for parent, bones in (("Chest", chain), ("Hips", legs)):
        for name, offset in bones.items():
            BONES[side + name], parent = (parent, (x * offset[0], *offset[1:])), side + name
LIMBS = [
    (side + a, side + b)
    for a, b in (("UpLeg", "Leg"), ("Leg", "Foot"), ("Arm", "ForeArm"), ("ForeArm", "Hand"))
    for side in ("Left", "Right")
]
FPS, FRAMES = 60, 150
T_S = np.arange(FRAMES) / FPS
ROOT_M = np.stack([0.3 * np.sin(T_S), 0.96 + 0 * T_S, 0.8 * T_S], 1)


def local_rotations():
    rng, sizes = np.random.default_rng(3), {name: 0.5 if "Arm" in name else 0.15 for name in BONES}
    return {
        n: Rotation.from_rotvec(sizes[n] * np.sin(np.outer(T_S, rng.uniform(2, 5, 3)) + rng.uniform(0, 6, 3)))
        for n in BONES
    }


def world():
    turns, places = {}, {}
    for (name, (parent, offset)), local in zip(BONES.items(), local_rotations().values()):
        turns[name] = turns[parent] * local if parent else local
        places[name] = places[parent] + turns[parent].apply(offset) if parent else ROOT_M
    return turns, places


def limb_directions():
    places = world()[1]
    return np.stack([places[end] - places[start] for start, end in LIMBS], 1)


def bvh_text(rename=lambda name: name, order="ZXY", scale=100.0, z_up=False, t_pose_first=False):
    basis, local, columns = Rotation.from_euler("x", 90 * z_up, degrees=True), local_rotations(), []

    def joint(name):
        parent, offset = BONES[name]
        channels = [f"{axis}position" for axis in "XYZ"] * (parent is None) + [f"{axis}rotation" for axis in order]
        columns.extend(
            [scale * basis.apply(ROOT_M)] * (parent is None)
            + [(basis * local[name] * basis.inv()).as_euler(order, degrees=True)]
        )
        lines = [
            f"{'JOINT' if parent else 'ROOT'} {rename(name)}",
            "{",
            "OFFSET {:f} {:f} {:f}".format(*scale * basis.apply(offset)),
        ]
        lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
        children = [line for child in BONES if BONES[child][0] == name for line in joint(child)]
        return [*lines, *(children or ["End Site", "{", "OFFSET 0 0 0", "}"]), "}"]

    hierarchy, rows = joint("Hips"), np.hstack(columns)
    rows = np.vstack([np.r_[rows[0, :3], 0 * rows[0, 3:]], rows]) if t_pose_first else rows
    motion = [
        "MOTION",
        f"Frames: {len(rows)}",
        f"Frame Time: {1 / FPS:.6f}",
        *(" ".join(f"{v:.4f}" for v in row) for row in rows),
    ]
    return "\n".join(["HIERARCHY", *hierarchy, *motion, ""])


_ASF_NAMES = {"Spine": "lowerback", "Chest": "thorax", "Neck": "lowerneck", "Head": "head"} | {
    side + ours: side[0].lower() + theirs
    for side in ("Left", "Right")
    for ours, theirs in zip(
        ("Shoulder", "Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot", "Toe"),
        ("clavicle", "humerus", "radius", "hand", "femur", "tibia", "foot", "toes"),
    )
}


def asf_amc_text():
    """Each joint is a bone of no length, reached by a rigid bone, and has axes of its own."""
    rng, local, names = np.random.default_rng(0), local_rotations(), _ASF_NAMES | {"Hips": "root"}
    bones, hierarchy, tracks = (
        [],
        {},
        {"root": np.hstack([ROOT_M / 0.056444, local["Hips"].as_euler("xyz", degrees=True)])},
    )
    for name, (parent, offset) in list(BONES.items())[1:]:
        axes_deg, length = rng.uniform(-40, 40, 3).round(), np.linalg.norm(offset)
        x, y, z = axes_deg
        direction = " ".join(f"{value / length:f}" for value in offset)
        bones.append(
            f"begin\nname to{names[name]}\ndirection {direction}\nlength {length / 0.056444:f}\naxis 0 0 0 XYZ\nend"
        )
        bones.append(f"begin\nname {names[name]}\ndirection 0 1 0\nlength 0\naxis {x} {y} {z} XYZ\ndof rx ry rz\nend")
        hierarchy.setdefault(names[parent], []).append(f"to{names[name]}")
        hierarchy[f"to{names[name]}"] = [names[name]]
        axes = Rotation.from_euler("xyz", axes_deg, degrees=True)
        tracks[names[name]] = (axes.inv() * local[name] * axes).as_euler("xyz", degrees=True)
    root = ":units\nangle deg\n:root\norder TX TY TZ RX RY RZ\naxis XYZ\nposition 0 0 0\norientation 0 0 0"
    links = [f"{parent} {' '.join(children)}" for parent, children in hierarchy.items()]
    asf = "\n".join([root, ":bonedata", *bones, ":hierarchy", "begin", *links, "end", ""])
    frames = [
        [str(f + 1), *(f"{n} {' '.join(f'{v:.4f}' for v in track[f])}" for n, track in tracks.items())]
        for f in range(FRAMES)
    ]
    return asf, "\n".join([":FULLY-SPECIFIED", ":DEGREES", *(line for frame in frames for line in frame), ""])


def amass_arrays(fps=120.0, seed=0):
    """A short sway in AMASS's layout."""
    phases = np.random.default_rng(seed).uniform(0, 6, 156)
    poses = 0.2 * np.sin(np.arange(20)[:, None] / 50 + phases)
    return {"trans": np.zeros((20, 3)), "poses": poses, "mocap_framerate": fps}
