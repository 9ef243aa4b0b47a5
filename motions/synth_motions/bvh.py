"""Biovision hierarchy (BVH) files, with any channels on any joint."""

import re
from typing import NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_motions.quaternions import IDENTITY, about_axis, product
from synth_motions.skeleton import MOST_JOINTS, Skeleton, check_animation_size
from synth_motions.words import Words

_MOTION_HEADER = re.compile(r"\bMOTION\s+Frames\s*:\s*(\d{1,18})\s+Frame\s*Time\s*:\s*(\S+)", re.IGNORECASE)
_STATEMENT = re.compile(r"[{}]|\b(ROOT|JOINT|End|OFFSET|CHANNELS)[ \t]([^\r\n{}]*)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_FIRST_ROW = re.compile(r"\S[^\r\n]*")
_PADDING = "\0\x1a"  # Old programs end a text file with these.
_MOST_ADDED_SHARE = 0.25  # of a bone's length
_FPS_ROUNDING = 5e-4  # Frame times are written with few digits: 0.0083333 means 120 frames a second.


class _Hierarchy(NamedTuple):
    names: list[str]  # empty for an End Site
    parents: list[int]
    offsets: list[np.ndarray]
    columns: list[tuple[int, str]]  # the joint and channel behind each number of a frame


def _offset(text: str, joint_name: str) -> np.ndarray:
    """The first three numbers of an OFFSET. Some exporters add three more."""
    try:
        return np.array(text.split()[:3], float).reshape(3)
    except ValueError:
        raise SynthError(f"the OFFSET of {joint_name or 'an End Site'} is {text[:60]!r}, not three numbers") from None


def _read_hierarchy(text: str) -> _Hierarchy:
    names: list[str] = []
    parents: list[int] = []
    offsets: list[np.ndarray] = []
    columns: list[tuple[int, str]] = []
    open_joints = [-1]
    for statement in _STATEMENT.finditer(text):
        keyword, rest = (statement[1] or statement[0]).lower(), (statement[2] or "").strip()
        if keyword in ("root", "joint", "end"):
            names.append("" if keyword == "end" else rest)
            parents.append(open_joints[-1])
            offsets.append(np.zeros(3))
        elif keyword == "{":
            open_joints.append(len(names) - 1)
        elif len(open_joints) == 1 or not names:
            raise SynthError("the braces of its HIERARCHY do not match")
        elif keyword == "}":
            open_joints.pop()
        elif keyword == "offset":
            offsets[open_joints[-1]] = _offset(rest, names[open_joints[-1]])
        else:
            columns += [(open_joints[-1], channel) for channel in rest.lower().split()[1:]]
    if parents.count(-1) > 1:
        raise SynthError(f"its HIERARCHY has {parents.count(-1)} skeletons; export each person to a file of their own")
    if len(open_joints) != 1 or not names or not columns or len(names) > MOST_JOINTS:
        raise SynthError(f"its HIERARCHY must hold a ROOT, matching braces, channels and at most {MOST_JOINTS} joints")
    return _Hierarchy(names, parents, offsets, columns)


def _frame_rate(frame_time: str) -> float:
    try:
        frame_time_s = float(frame_time)
    except ValueError:
        raise SynthError(f"its Frame Time is {frame_time[:40]!r}, which is no number") from None
    fps = 1 / frame_time_s if frame_time_s > 1e-9 else 0.0
    return round(fps) if abs(fps - round(fps)) < _FPS_ROUNDING * fps else fps


def _read_rows(text: str, channels: int, promised_frames: int) -> np.ndarray:
    """The frames (N, channels). Whole rows count for more than the header, which exporters often have one off."""
    values = Words(text.rstrip(_PADDING)).numbers(channels)
    first_row = _FIRST_ROW.search(text)
    if first_row is None or not len(values):
        raise SynthError("it holds a skeleton, but no frames")
    row_length = len(first_row[0].split())
    if len(values) != promised_frames * channels and row_length != channels:
        raise SynthError(f"its HIERARCHY has {channels} channels, but its first frame has {row_length} numbers")
    if len(values) % channels or len(values) < (promised_frames - 1) * channels:
        raise SynthError(
            f"it promises {promised_frames} frames of {channels} channels but holds {len(values) / channels:g}, "
            "so it is cut off or damaged. If it was shortened on purpose, correct its Frames line"
        )
    return values.reshape(-1, channels)


def _with_offsets(translations: dict[int, np.ndarray], offsets: np.ndarray) -> dict[int, np.ndarray]:
    """Position channels mostly replace a joint's OFFSET. Where they are far too short for that, they add to it."""
    bones = [joint for joint in translations if joint > 0 and offsets[joint].any()]
    shares = [np.linalg.norm(translations[joint][0]) / np.linalg.norm(offsets[joint]) for joint in bones]
    if not shares or np.median(shares) > _MOST_ADDED_SHARE:
        return translations
    return translations | {joint: translations[joint] + offsets[joint] for joint in bones}


def _why_no_motion(text: str) -> str:
    if not re.search(r"\b(HIERARCHY|ROOT)\s", text, re.IGNORECASE):
        return f"it is not a BVH file: it has no HIERARCHY, and begins with {text[:20]!r}"
    if not re.search(r"\b(MOTION|Frames)\b", text, re.IGNORECASE):
        return "it ends before its MOTION section, so it holds no frames"
    return "its MOTION section must begin with `Frames:` and a whole number, and then `Frame Time:` and a number"


def read_bvh(text: str) -> tuple[Skeleton, float]:
    """Parse a BVH file into its animated rig and its frame rate."""
    header = _MOTION_HEADER.search(text)
    if header is None:
        raise SynthError(_why_no_motion(text))
    if _DECIMAL_COMMA.search(header[2]):  # It was written in a locale that has them.
        return read_bvh(_DECIMAL_COMMA.sub(".", text))
    names, parents, offsets, columns = _read_hierarchy(text[: header.start()])
    rows = _read_rows(text[header.end() :], len(columns), int(header[1]))
    check_animation_size(len(rows), len(names))

    rotations = [np.tile(IDENTITY, (len(rows), 1))] * len(names)
    translations: dict[int, np.ndarray] = {}
    for (joint, channel), track in zip(columns, rows.T):
        axis, kind = channel[0], channel[1:]
        if axis not in "xyz" or kind not in ("rotation", "position", "scale"):
            raise SynthError(f"joint {names[joint]!r} has an unknown channel, {channel!r}")
        if kind == "rotation":
            rotations[joint] = product(rotations[joint], about_axis(axis, np.radians(track)))
        elif kind == "position":
            translation = translations.setdefault(joint, np.tile(offsets[joint], (len(rows), 1)))
            translation[:, "xyz".index(axis)] = track
    translations = _with_offsets(translations, np.array(offsets))
    return Skeleton(names, np.array(parents), np.array(offsets), rotations, translations), _frame_rate(header[2])
