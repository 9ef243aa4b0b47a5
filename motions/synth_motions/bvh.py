"""Biovision hierarchy (BVH) files, with any channels on any joint."""

import re
from typing import NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_motions.quaternions import IDENTITY, about_axis, product
from synth_motions.skeleton import AXES, Skeleton
from synth_motions.words import Words

_MOTION_HEADER = re.compile(r"\bMOTION\s+Frames\s*:\s*(\d+)\s+Frame\s*Time\s*:\s*(\S+)", re.IGNORECASE)
_STATEMENT = re.compile(r"[{}]|\b(ROOT|JOINT|End|OFFSET|CHANNELS)[ \t]([^\r\n{}]*)", re.IGNORECASE)
_MOST_JOINTS = 2000
_FPS_ROUNDING = 5e-4  # Frame times are written with few digits: 0.0083333 means 120 frames a second.


class _Hierarchy(NamedTuple):
    names: list[str]  # empty for an End Site
    parents: list[int]
    offsets: list[np.ndarray]
    columns: list[tuple[int, str]]  # the joint and channel behind each number of a frame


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
            offsets[open_joints[-1]] = np.array(rest.split(), float).reshape(3)
        else:
            columns += [(open_joints[-1], channel) for channel in rest.lower().split()[1:]]
    if len(open_joints) != 1 or parents.count(-1) != 1 or not columns or len(names) > _MOST_JOINTS:
        raise SynthError(
            f"its HIERARCHY must hold one ROOT, matching braces, channels and at most {_MOST_JOINTS} joints"
        )
    return _Hierarchy(names, parents, offsets, columns)


def _frame_rate(frame_time_s: float) -> float:
    fps = 1 / frame_time_s if frame_time_s > 0 else 0.0
    return round(fps) if abs(fps - round(fps)) < _FPS_ROUNDING * fps else fps


def read_bvh(text: str) -> tuple[Skeleton, float]:
    """Parse a BVH file into its animated rig and its frame rate."""
    header = _MOTION_HEADER.search(text)
    if header is None:
        raise SynthError("it has no MOTION section with Frames and Frame Time, so it is cut off or not a BVH file")
    names, parents, offsets, columns = _read_hierarchy(text[: header.start()])

    frames, frame_time_s = int(header[1]), float(header[2])
    values = Words(text[header.end() :]).numbers()
    if len(values) != frames * len(columns) or frames == 0:
        raise SynthError(
            f"it promises {frames} frames of {len(columns)} channels but holds {len(values) / len(columns):g}, "
            "so it is cut off or damaged"
        )
    rotations = [np.tile(IDENTITY, (frames, 1))] * len(names)
    translations: dict[int, np.ndarray] = {}
    for (joint, channel), track in zip(columns, values.reshape(frames, -1).T):
        axis, kind = channel[0], channel[1:]
        if axis not in AXES or kind not in ("rotation", "position", "scale"):
            raise SynthError(f"joint {names[joint]!r} has an unknown channel, {channel!r}")
        if kind == "rotation":
            rotations[joint] = product(rotations[joint], about_axis(axis, np.radians(track)))
        elif kind == "position":
            translation = translations.setdefault(joint, np.tile(offsets[joint], (frames, 1)))
            translation[:, "xyz".index(axis)] = track
    return Skeleton(names, np.array(parents), np.array(offsets), rotations, translations), _frame_rate(frame_time_s)
