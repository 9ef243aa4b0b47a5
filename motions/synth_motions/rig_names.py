"""Finding the head and the limb joints of a rig by their names."""

import re

from synth_core.errors import SynthError
from synth_core.joints import JOINT

# Surest first: "LeftShoulder" is the upper arm only in a rig that has no "LeftArm".
_ALIASES = {
    "hip": ("upleg", "upperleg", "thigh", "thighbend", "femur", "hip", "leg"),
    "knee": ("lowerleg", "lowleg", "shin", "calf", "tibia", "knee", "leg"),
    "ankle": ("ankle", "foot"),
    "shoulder": ("upperarm", "uparm", "arm", "shldr", "shldrbend", "humerus", "shoulder"),
    "elbow": ("forearm", "forearmbend", "lowerarm", "lowarm", "radius", "elbow"),
    "wrist": ("wrist", "hand"),
    # Blender's Rigify numbers its spine all the way up.
    "head": ("head", "spine006"),
}
_LONGEST_FIRST = sorted({alias for aliases in _ALIASES.values() for alias in aliases}, key=len, reverse=True)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")  # capitals, a word in camel case, or a number
_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
REQUIRED = ["head"] + [f"{side}_{joint}" for side in ("left", "right") for joint in _ALIASES if joint != "head"]


def _side_and_alias(name: str) -> tuple[str, str]:
    """`mixamorig:LeftForeArm`, `forearm.L` and `Bip01 L Forearm` all give ("left", "forearm")."""
    without_namespace = name.rpartition(":")[2]
    words = [word.lower() for word in _WORD.findall(without_namespace)]
    side = next((_SIDES[word] for word in reversed(words) if word in _SIDES), "")
    rest = "".join(word for word in words if word not in _SIDES)
    if not side and (glued := re.search("left|right", rest)):
        side = glued[0]
    return side, next((alias for alias in _LONGEST_FIRST if rest.endswith(alias)), "")


def find_joints(names: list[str], mapping: dict[str, str]) -> dict[str, int]:
    """Map SMPL's joint names to indices into `names`. `mapping` overrides the guesses, where the rig has its names."""
    first_with: dict[tuple[str, str], int] = {}
    for index, name in enumerate(names):
        first_with.setdefault(_side_and_alias(name), index)
    found: dict[str, int] = {}
    for joint in REQUIRED:
        side, _, kind = joint.rpartition("_")
        candidates = [first_with[side, alias] for alias in _ALIASES[kind] if (side, alias) in first_with]
        if candidates:
            found[joint] = candidates[0]
    found |= {joint: names.index(name) for joint, name in mapping.items() if name in names and joint in JOINT}
    if missing := [joint for joint in REQUIRED if joint not in found]:
        raise SynthError(
            f"its rig is unknown: no joint was found for {', '.join(missing)}. Name them in the config, as in "
            f"--set motion.joints.{missing[0]}=NAME. Its joints are {', '.join(filter(None, names))}"
        )
    return found
