"""A made-up trial in the layout of CMU's own ASF and AMC files, with its bones worked out apart from the reader."""

import numpy as np

FRAMES = 40
ROUNDING_NOISE = 4e-16  # CMU's files are full of such near-zeros.

# name: parent, direction at rest, length, axis in degrees, degrees of freedom. The legs rest 20 degrees apart.
BONES = {
    "lowerback": ("root", (0.02, 1, -0.05), 2.1, (0, 0, 0), "xyz"),
    "upperback": ("lowerback", (0.01, 1, 0.02), 2.0, (0, 0, 0), "xyz"),
    "thorax": ("upperback", (0, 1, 0.04), 2.0, (0, 0, 0), "xyz"),
    "lowerneck": ("thorax", (0, 1, 0.1), 1.6, (0, 0, 0), "xyz"),
    "upperneck": ("lowerneck", (0, 1, -0.1), 1.6, (0, 0, 0), "xyz"),
    "head": ("upperneck", (0, 1, -0.03), 1.7, (0, 0, 0), "xyz"),
}
for s, x in (("l", 1), ("r", -1)):
    leg = (x * np.sin(np.radians(20)), -np.cos(np.radians(20)), 0)
    BONES |= {
        f"{s}hipjoint": ("root", (x * 0.6, -0.7, 0.35), 2.5, (0, 0, 0), ""),
        f"{s}femur": (f"{s}hipjoint", leg, 7.1, (0, 0, x * 20), "xyz"),
        f"{s}tibia": (f"{s}femur", leg, 7.6, (0, 0, x * 20), "x"),
        f"{s}foot": (f"{s}tibia", (x * 0.08, -0.22, 0.97), 2.2, (-90, ROUNDING_NOISE, x * 20), "xz"),
        f"{s}toes": (f"{s}foot", (0, ROUNDING_NOISE, 1), 1.1, (-90, ROUNDING_NOISE, x * 20), "x"),
        f"{s}clavicle": ("thorax", (x * 0.95, 0.3, -0.05), 3.5, (0, 0, 0), "yz"),
        f"{s}humerus": (f"{s}clavicle", (x, ROUNDING_NOISE, 0), 5.0, (180, -x * 30, -x * 90), "xyz"),
        f"{s}radius": (f"{s}humerus", (x, ROUNDING_NOISE, 0), 3.4, (180, -x * 30, -x * 90), "x"),
        f"{s}wrist": (f"{s}radius", (x, 0, 0), 1.7, (ROUNDING_NOISE, x * 90, x * 90), "y"),
        f"{s}hand": (f"{s}wrist", (x, 0, 0), 0.7, (ROUNDING_NOISE, x * 90, x * 90), "xz"),
        f"{s}fingers": (f"{s}hand", (x, 0, 0), 0.5, (ROUNDING_NOISE, x * 90, x * 90), "x"),
        f"{s}thumb": (f"{s}wrist", (x, 0, 1), 0.8, (-90, x * 45, ROUNDING_NOISE), "xz"),
    }


def numbers(values):
    """Six digits, and exponents of three, as old Windows programs print them."""
    return " ".join(f"{value:.6g}".replace("e-", "e-0") for value in values)


def unit(vector):
    return np.array(vector) / np.linalg.norm(vector)


def root_position(frame):
    return np.array([3 + 0.05 * frame, 17.0, -8 + 0.2 * frame])


def angles_deg(name, frame):
    """A bone's angle about each axis that it is free to turn about."""
    if name.endswith("clavicle"):
        return {"y": -ROUNDING_NOISE, "z": ROUNDING_NOISE}
    free = "xyz" if name == "root" else BONES[name][4]
    phases = np.random.default_rng(list(name.encode())).uniform(0, 6, 3)
    size_deg = 40 if name[1:] in ("humerus", "radius", "wrist", "tibia") else 12
    return {axis: size_deg * np.sin(0.05 * frame + phase) for axis, phase in zip(free, phases)}


def asf_text():
    lines = ["# A made-up skeleton", "# ------------------", ":version 1.10", ":name VICON"]
    lines += [":units", "  mass 1.0", "  length 0.45", "  angle deg", ":documentation", "   Two lines of", "   text"]
    lines += [":root", "   order TX TY TZ RX RY RZ", "   axis XYZ", "   position 0 0 0  ", "   orientation 0 0 0 "]
    lines.append(":bonedata")
    for number, (name, (_, direction, length, axis_deg, free)) in enumerate(BONES.items(), 1):
        lines += ["  begin", f"     id {number} ", f"     name {name}", f"     direction {numbers(unit(direction))}  "]
        lines += [f"     length {length} ", f"     axis {numbers(axis_deg)}   XYZ"]
        if free:
            lines += ["    dof " + " ".join(f"r{axis}" for axis in free), "    limits (-160.0 20.0)"]
            lines += ["           (-70.0 70.0)"] * (len(free) - 1)
        lines.append("  end")
    lines += [":hierarchy", "  begin"]
    for parent in ("root", *BONES):
        if children := [name for name, bone in BONES.items() if bone[0] == parent]:
            lines.append(f"    {parent} {' '.join(children)}")
    return "\r\n".join([*lines, "  end", ""])


def amc_text():
    """Frames list the bones in another order than the skeleton does, and leave out those that cannot turn."""
    lines = [r"#!OML:ASF F:\Capture day 1\Session 1\Actor.ASF", ":FULLY-SPECIFIED", ":DEGREES"]
    for frame in range(FRAMES):
        lines += [str(frame + 1), f"root {numbers([*root_position(frame), *angles_deg('root', frame).values()])}"]
        lines += [f"{name} {numbers(angles_deg(name, frame).values())}" for name in sorted(BONES) if BONES[name][4]]
    return "\r\n".join([*lines, ""])


def matrix(x=0, y=0, z=0):
    """Turn about x, then y, then z."""
    (sx, sy, sz), (cx, cy, cz) = np.sin(np.radians([x, y, z])), np.cos(np.radians([x, y, z]))
    about_x = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_z = np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
    return about_z @ about_y @ about_x


def bone_ends(frame):
    """Where each bone ends, by Acclaim's rule: it turns within its own axes, and carries its children along."""
    turns, ends = {"root": matrix(**angles_deg("root", frame))}, {"root": root_position(frame)}
    for name, (parent, direction, length, axis_deg, _) in BONES.items():
        axes = matrix(*axis_deg)
        turns[name] = turns[parent] @ axes @ matrix(**angles_deg(name, frame)) @ axes.T
        ends[name] = ends[parent] + turns[name] @ unit(direction) * length
    return ends
