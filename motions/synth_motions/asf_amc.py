"""Acclaim skeletons (ASF) and motions (AMC)."""

import functools
import re
from dataclasses import dataclass

import numpy as np

from synth_core.errors import SynthError
from synth_motions.quaternions import IDENTITY, from_euler, inverse, product
from synth_motions.rotations import unit
from synth_motions.skeleton import MOST_JOINTS, Skeleton, check_animation_size
from synth_motions.words import Words

_AMC_HEADER_CHARACTERS = 4096


@dataclass(frozen=True)
class _Bone:
    vector: np.ndarray
    axes: np.ndarray  # a quaternion
    channels: list[str]
    euler_order: str


def _without_comments(text: str) -> str:
    return re.sub(r"#[^\r\n]*", "", text).lower()


def _fields(block: str) -> dict[str, list[str]]:
    """Each line's first word, to the words that follow it."""
    return {words[0]: words[1:] for words in map(str.split, block.splitlines()) if words}


def _euler_quats(order: str, angles: np.ndarray, degrees: bool) -> np.ndarray:
    if sorted(order) != ["x", "y", "z"]:
        raise SynthError(f"its ASF skeleton gives {order!r} as an order of axes, which must name x, y and z once each")
    return from_euler(order, np.radians(angles) if degrees else angles)


@functools.lru_cache(maxsize=128)  # All of a subject's trials share one.
def _read_asf(text: str) -> tuple[dict[str, _Bone], dict[str, str], bool]:
    """The bones, each one's parent (parents first), and whether angles are in degrees."""
    parts = re.split(r"(?:^|(?<=[\r\n]))[ \t]*:(\w+)", _without_comments(text))
    sections = dict(zip(parts[1::2], parts[2::2]))
    if missing := [name for name in ("root", "bonedata", "hierarchy") if name not in sections]:
        raise SynthError(f"its ASF skeleton has no :{missing[0]} section, so it is cut off or not an ASF file")
    angle_unit = " ".join(_fields(sections.get("units", "")).get("angle", ["deg"]))
    if not angle_unit.startswith(("deg", "rad")):
        raise SynthError(f"its ASF skeleton gives {angle_unit[:40]!r} as the unit of angles, which must be deg or rad")
    degrees = angle_unit.startswith("deg")
    bones: dict[str, _Bone] = {}
    try:
        root = _fields(sections["root"])
        root_axes = _euler_quats(root["axis"][0], np.array(root["orientation"], float), degrees)
        bones["root"] = _Bone(np.zeros(3), root_axes, root["order"], root["axis"][0])
        for block in re.split(r"\bbegin\b", sections["bonedata"])[1:]:
            bone = _fields(block)
            *angles, order = bone["axis"]
            vector = unit(np.array(bone["direction"], float).reshape(3)) * float(bone["length"][0])
            axes = _euler_quats(order, np.array(angles, float), degrees)
            bones[bone["name"][0]] = _Bone(vector, axes, bone.get("dof", []), order)
    except KeyError as error:
        raise SynthError(f"a bone of its ASF skeleton has no {error} line") from None
    except (ValueError, IndexError):
        place = f"the bone after {list(bones)[-1]!r}" if bones else "the root"
        raise SynthError(f"in its ASF skeleton, {place} has missing or unreadable values") from None
    if not bones["root"].channels or len(bones) > MOST_JOINTS:
        raise SynthError(f"its ASF skeleton must give the root's channels, and have at most {MOST_JOINTS} bones")
    children = _fields(sections["hierarchy"])
    if "end" not in children:
        raise SynthError("its ASF skeleton is cut off inside :hierarchy")
    return bones, _parents_of(bones, children), degrees


def _parents_of(bones: dict[str, _Bone], children: dict[str, list[str]]) -> dict[str, str]:
    """Each bone's parent, in breadth-first order from the root."""
    parents = {"root": ""}
    queue = ["root"]
    for parent in queue:
        for child in children.get(parent, []):
            if child in parents or child not in bones:
                raise SynthError(f"its ASF hierarchy names bone {child!r} twice, or without defining it")
            parents[child] = parent
            queue.append(child)
    return parents


def _read_amc(text: str, bones: dict[str, _Bone]) -> dict[str, np.ndarray]:
    """Each bone's channels, (N, C). Every frame repeats the first one's layout, so columns are strided slices."""
    words = Words(re.sub(r":[^\r\n]*", "", _without_comments(text)))
    if not words or not words[0].isdecimal():
        raise SynthError("it does not start with a frame number, so it is empty or not an AMC file")
    columns: dict[str, int] = {}
    stride = 1  # Words in a frame: its number, then each bone's name and values.
    while stride < len(words) and words[stride] in bones and words[stride] not in columns:
        columns[words[stride]] = stride
        stride += 1 + len(bones[words[stride]].channels)
    if "root" not in columns or (stride < len(words) and not words[stride].isdecimal()):
        raise SynthError(
            f"its first frame does not match its ASF skeleton, near {words[min(stride, len(words) - 1)]!r}"
        )
    for name, column in columns.items():
        is_in_place = words.equal(slice(column, None, stride), name)
        if not is_in_place.all():
            raise SynthError(f"frame {is_in_place.argmin() + 1} has missing or extra values before {name!r}")
    if len(words) % stride:
        raise SynthError(f"it is cut off in frame {len(words) // stride + 1}")
    values = {}
    for name, column in columns.items():
        value_columns = range(column + 1, column + 1 + len(bones[name].channels))
        values[name] = np.array([words.numbers(stride, slice(first, None, stride)) for first in value_columns]).T
    return values


def stated_frame_rate(amc_text: str) -> float | None:
    """The rate in an AMC file's header. Few have one."""
    line = re.search(r":samples-per-second[ \t]+(\d+\.?\d*)", amc_text[:_AMC_HEADER_CHARACTERS].lower())
    return float(line[1]) if line else None


def read_asf_amc(asf_text: str, amc_text: str) -> Skeleton:
    """The rig in an ASF file, animated by an AMC file."""
    bones, parents, degrees = _read_asf(asf_text)
    values = _read_amc(amc_text, bones)
    if unit_line := re.search(r":(degrees|radians)", amc_text[:_AMC_HEADER_CHARACTERS].lower()):
        degrees = unit_line[1] == "degrees"
    frames = len(values["root"])
    check_animation_size(frames, len(parents))

    def channels(name: str, wanted: list[str]) -> np.ndarray:
        present = dict(zip(bones[name].channels, values[name].T)) if name in values else {}
        return np.array([present.get(channel, np.zeros(frames)) for channel in wanted])

    names = list(parents)
    rotations = []
    for name in names:
        bone = bones[name]
        if name != "root" and not bone.channels:
            rotations.append(IDENTITY)
            continue
        angles = channels(name, [f"r{axis}" for axis in bone.euler_order])
        about_bone_axes = _euler_quats(bone.euler_order, angles, degrees)
        rotations.append(product(bone.axes, about_bone_axes, inverse(bone.axes)))
    # Where the tracker lost the person, CMU wrote zeros.
    lost = np.count_nonzero(values["root"], axis=1) == 0
    return Skeleton(
        names=names,
        parents=np.array([-1] + [names.index(parents[name]) for name in names[1:]]),
        offsets=np.array([np.zeros(3)] + [bones[parents[name]].vector for name in names[1:]]),
        rotations=rotations,
        translations={0: channels("root", ["tx", "ty", "tz"]).T},
        dropouts=None if lost.all() else lost,  # A root that never moves was keyed that way.
    )
