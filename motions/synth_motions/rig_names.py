"""Finding the head and the limb joints of a rig by their names."""

import re

# Surest first: "LeftShoulder" is the upper arm only in a rig that has no "LeftArm".
_ALIASES = {
    "hip": ("upleg", "upperleg", "thigh", "thighbend", "femur", "hip", "leg"),
    "knee": ("lowerleg", "lowleg", "loleg", "shin", "calf", "tibia", "knee", "leg"),
    "ankle": ("ankle", "foot"),
    "shoulder": ("upperarm", "uparm", "arm", "shldr", "shldrbend", "humerus", "shoulder"),
    "elbow": ("forearm", "forearmbend", "lowerarm", "lowarm", "loarm", "radius", "elbow"),
    "wrist": ("wrist", "hand"),
    # Blender's Rigify numbers its spine all the way up.
    "head": ("head", "spine006"),
}
_LONGEST_FIRST = sorted({alias for aliases in _ALIASES.values() for alias in aliases}, key=len, reverse=True)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")  # capitals, a word in camel case, or a number
_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
LIMB_JOINTS = [f"{side}_{joint}" for side in ("left", "right") for joint in _ALIASES if joint != "head"]


def _side_and_alias(name: str) -> tuple[str, str]:
    """`mixamorig:LeftForeArm`, `forearm01.L`, `lforearm` and `Bip01 L Forearm` all give ("left", "forearm")."""
    without_namespace = name.rpartition(":")[2]
    words = [word.lower() for word in _WORD.findall(without_namespace)]
    side = next((_SIDES[word] for word in reversed(words) if word in _SIDES), "")
    rest = "".join(word for word in words if word not in _SIDES)
    unnumbered = rest.rstrip("0123456789")
    alias = next((alias for alias in _LONGEST_FIRST if rest.endswith(alias) or unnumbered.endswith(alias)), "")
    if not side and (glued := re.search("left|right", rest)):
        side = glued[0]
    if not side and alias and unnumbered[1:] == alias:
        side = _SIDES.get(rest[0], "")
    return side, alias


def joints_by_name(names: list[str]) -> dict[str, int]:
    """Indices into `names` for those of the head and `LIMB_JOINTS` that have a known name."""
    first_with: dict[tuple[str, str], int] = {}
    for index, name in enumerate(names):
        if not name.startswith("__"):  # MakeHuman's exporter names its connecting bones so.
            first_with.setdefault(_side_and_alias(name), index)
    found: dict[str, int] = {}
    for joint in ("head", *LIMB_JOINTS):
        side, _, kind = joint.rpartition("_")
        aliases = _ALIASES[kind]
        if kind == "wrist" and (side, "radius") in first_with:
            aliases = ("hand", "wrist")  # Among Acclaim's bones, `lwrist` only twists the forearm.
        if candidates := [first_with[side, alias] for alias in aliases if (side, alias) in first_with]:
            found[joint] = candidates[0]
    return found
