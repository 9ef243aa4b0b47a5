"""Finding the people in what datasets and pose estimators save, by the keys that they use."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.errors import SynthError
from synth_core.formats.npz_files import FLOAT_BYTES, check_size
from synth_motions.rotations import matrix_to_quat

SHARED_JOINTS = 22  # SMPL, SMPL-H and SMPL-X differ only in the hands and face, which follow these.
_JOINTS_WITH_ROOT = (22, 24, 26, 29, 52, 53, 55)  # 26 and 29 are EasyMocap's, with few numbers for the hands.
_JOINTS_WITHOUT_ROOT = (21, 23)
_MATRIX_NUMBERS = (9, 21 * 9, 22 * 9, 23 * 9, 24 * 9)  # A row this long holds rotation matrices.

# In each list the first key that is there counts, so the world's frame comes before the camera's.
POSE_KEYS = (
    "pose_world", "poses", "pose", "smpl_poses", "smpl_thetas", "pred_rotmat", "fullpose", "pose_est_fullposes",
    "body_pose", "pose_body", "poses_body", "smpl_pose", "smplx_body_pose",
)  # fmt: skip
_ROOT_KEYS = (
    "Rh", "smpl_orient_world", "poses_root_world", "global_orient", "root_orient", "poses_root", "smplx_root_pose",
)  # fmt: skip
# Translations that are a guess from the person's size in the image (`cam_trans`, `camera`) are left out.
_TRANSLATION_KEYS = (
    "trans_world", "root_trans_world", "Th", "trans", "transl", "smpl_trans", "translation", "pose_est_trans",
)  # fmt: skip
_FRAME_KEYS = ("t_us", "frame_ids", "frame_id", "frame")
_RATE_KEYS = ("mocap_framerate", "mocap_frame_rate", "fps", "frame_rate", "framerate")
_NESTS = ("smpl_params_global", "sequence_results", "smpl", "smplx", "smpl_params", "body", "results", "arr_0")
# AIST++ and 3DPW state no rate, and each has a key that no one else does.
_FPS_BY_TELLTALE = {"smpl_scaling": 60.0, "campose_valid": 30.0}
# WHAM's and GVHMR's worlds are Y-up. Only that tells someone who lies from someone who stands in another world.
_Y_UP_TELLTALES = ("pose_world", "poses_root_world", "smpl_params_global")
_PER_FRAME_KEYS = (*POSE_KEYS, *_ROOT_KEYS, *_TRANSLATION_KEYS)
KNOWN_KEYS = (*_PER_FRAME_KEYS, *_FRAME_KEYS, *_RATE_KEYS, *_NESTS, *_FPS_BY_TELLTALE)
_DEEPEST_NEST = 4
_MOST_KEYS_LISTED = 12

Record = dict[str, Any]  # one person's arrays, under the file's own keys


@dataclass(frozen=True)
class Track:
    """One person's SMPL parameters, in the file's own frame."""

    quats: np.ndarray  # (N, 22, 4), each joint against its parent. A frame without the person is NaN.
    translations_m: np.ndarray | None  # (N, 3)
    frames: np.ndarray  # (N,): the frame of the recording that each row is of
    fps: float | None  # of those frames, if the file tells
    is_amass: bool  # It has AMASS's keys, so it is motion capture, and most likely Z-up.
    up_axis: str | None  # if its keys tell
    turns_about_origin: bool  # EasyMocap's root rotation is about the model's origin, and SMPL's about the pelvis.


def _first_key(record: Record, keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if record.get(key) is not None), None)


def _claimed_count(value: Any) -> int:
    """How many numbers nested lists make as one array, judging by the first item of each. An empty axis counts as 1."""
    count = 1
    while isinstance(value, list | tuple) and value:
        count, value = count * len(value), value[0]
    return count * math.prod(max(length, 1) for length in getattr(value, "shape", ()))


def _numbers(record: Record, key: str) -> np.ndarray:
    check_size(_claimed_count(record[key]) * FLOAT_BYTES)  # A list may hold one large array many times.
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        values = np.asarray(record[key])
        if values.dtype.kind != "c":
            return values.astype(float, copy=False)
    raise SynthError(f"its {key!r} is not an array of numbers")


def _one_number(record: Record, key: str) -> float:
    values = _numbers(record, key)
    if values.size != 1:
        raise SynthError(f"its {key!r} must be one number, and has shape {values.shape}")
    return values.item()


def _quats(record: Record, key: str) -> np.ndarray:
    """(N, J, 4), from axis-angle vectors or rotation matrices, flat or not."""
    values = _numbers(record, key)
    if values.ndim < 2 or not values.size:
        raise SynthError(f"its {key!r} has shape {values.shape}, and a motion needs a row for each frame")
    rows = values.reshape(len(values), -1)
    if (values.ndim > 2 and values.shape[-2:] == (3, 3)) or rows.shape[1] in _MATRIX_NUMBERS:
        return matrix_to_quat(rows.reshape(len(rows), -1, 3, 3))
    if rows.shape[1] % 3 or values.shape[-1] in (4, 6):
        raise SynthError(f"its {key!r} has shape {values.shape}: save axis-angle vectors or rotation matrices")
    quats = np.full((len(rows), rows.shape[1] // 3, 4), np.nan)
    rotvecs = rows.reshape(len(rows), -1, 3)[:, :SHARED_JOINTS]
    is_finite = np.isfinite(np.linalg.norm(rotvecs, axis=-1))
    quats[:, :SHARED_JOINTS][is_finite] = Rotation.from_rotvec(rotvecs[is_finite]).as_quat()
    return quats


def _joint_rotations(record: Record, pose_key: str) -> np.ndarray:
    quats, root_key = _quats(record, pose_key), _first_key(record, _ROOT_KEYS)
    joints = quats.shape[1]
    if joints in _JOINTS_WITH_ROOT and root_key != "Rh":
        return quats[:, :SHARED_JOINTS]
    if joints not in _JOINTS_WITH_ROOT + _JOINTS_WITHOUT_ROOT:
        raise SynthError(
            f"its {pose_key!r} has {3 * joints} numbers a frame, which fits no SMPL, SMPL-H or SMPL-X pose"
        )
    if root_key is None:
        raise SynthError(f"its {pose_key!r} leaves out the root, and it has no 'global_orient' or 'root_orient'")
    root = _quats(record, root_key)
    if root.shape != (len(quats), 1, 4):
        raise SynthError(f"its {root_key!r} is not one rotation for each of the {len(quats)} frames")
    body = quats[:, 1:] if joints in _JOINTS_WITH_ROOT else quats
    return np.concatenate([root, body[:, : SHARED_JOINTS - 1]], axis=1)


def _translations_m(record: Record, rows: int) -> np.ndarray | None:
    if (key := _first_key(record, _TRANSLATION_KEYS)) is None:
        return None
    translations = _numbers(record, key)
    if translations.size != 3 * rows or len(translations) != rows:
        raise SynthError(f"it has {rows} poses, so its {key!r} must be ({rows}, 3), but it is {translations.shape}")
    units_per_m = _one_number(record, "smpl_scaling") if "smpl_scaling" in record else 1.0
    return translations.reshape(rows, 3) / units_per_m


def _frames_and_rate(record: Record, rows: int) -> tuple[np.ndarray, float | None]:
    fps = next((fps for key, fps in _FPS_BY_TELLTALE.items() if key in record), None)
    if rate_key := _first_key(record, _RATE_KEYS):
        fps = _one_number(record, rate_key)
    key = _first_key(record, _FRAME_KEYS)
    if key is None or rows < 2 or _numbers(record, key).size != rows:
        return np.arange(rows), fps
    times = _numbers(record, key).ravel()
    if not np.isfinite(times).all() or (np.diff(times) < 0).any() or (key == "t_us" and not np.diff(times).all()):
        raise SynthError(f"its {key!r} does not rise from row to row, so it is not one person's motion")
    if key == "t_us":
        step_us = np.median(np.diff(times))
        times, fps = np.cumsum(np.r_[0, np.diff(times) / step_us].round()), 1e6 / step_us
    check_size(int(times[-1] - times[0]) * SHARED_JOINTS * 4 * FLOAT_BYTES)
    return (times - times[0]).round().astype(int), fps


def _track(record: Record) -> Track:
    pose_key = _first_key(record, POSE_KEYS)
    assert pose_key is not None
    quats = _joint_rotations(record, pose_key)
    frames, fps = _frames_and_rate(record, len(quats))
    # ROMP gives a newcomer the number of the nearest person for some frames. Neither row of such a frame is trusted.
    quats[np.isin(frames, frames[1:][np.diff(frames) == 0])] = np.nan
    up_axis = "y" if any(key in record for key in _Y_UP_TELLTALES) else None
    is_amass = "poses" in record and "trans" in record and not any(key in record for key in _FPS_BY_TELLTALE)
    return Track(quats, _translations_m(record, len(quats)), frames, fps, is_amass, up_axis, "Rh" in record)


def _has_poses(node: Any) -> bool:
    return isinstance(node, dict) and any(isinstance(node.get(key), np.ndarray | list) for key in POSE_KEYS)


def _is_one_pose(record: Record) -> bool:
    """Whether this holds a single frame, with or without an axis for it."""
    shape = _numbers(record, _first_key(record, POSE_KEYS) or "").shape
    axes = [length for length in shape if length != 1]
    is_flat, is_by_joint = len(axes) == 1, axes[1:] in ([3], [3, 3])
    return is_flat or is_by_joint


def _people_in_frame(frame: Any) -> dict[Any, Record]:
    """Each person's pose by their number, if this is what an estimator saves for one image."""
    if isinstance(frame, dict) and isinstance(frame.get("smpl"), list) and "tid" in frame:  # 4D-Humans
        frames_unseen = frame.get("tracked_time", [0] * len(frame["tid"]))
        tracked = zip(frame["tid"], frame["smpl"], frames_unseen)
        return {person: pose for person, pose, unseen in tracked if not unseen and _has_poses(pose)}
    if _has_poses(frame):
        return {"": frame} if _is_one_pose(frame) else {}
    people = frame.get("annots") if isinstance(frame, dict) else frame  # EasyMocap has written both.
    if not isinstance(people, list):
        return {}
    return {str(pose["id"]): pose for pose in people if _has_poses(pose) and "id" in pose and _is_one_pose(pose)}


def _untracked_people(name: Any, frame: Any) -> list[Record]:
    """Everyone in a named image, if this is what ROMP saves when it does not track them. It has had two layouts."""
    if isinstance(name, str) and isinstance(frame, dict) and {"smpl_thetas", "center_confs"} <= frame.keys():
        return [{"smpl_thetas": pose} for pose in np.atleast_2d(_numbers(frame, "smpl_thetas"))]
    if isinstance(name, str) and isinstance(frame, list):
        return [person for person in frame if _has_poses(person) and "center_conf" in person]
    return []


def _without_crowds(frames: dict[Any, Any]) -> dict[Any, Any]:
    """The images, with no one in those that have several people whom nothing tells apart."""
    found = {name: people for name, frame in frames.items() if (people := _untracked_people(name, frame))}
    if 2 * sum(len(people) > 1 for people in found.values()) > len(found):
        raise SynthError("most of its images have several people, who are not tracked. Run ROMP again with -t")
    return frames | {name: people[0] if len(people) == 1 else None for name, people in found.items()}


def _people_across_frames(frames: dict[Any, Any]) -> list[Record]:
    """One record for each person, from one entry for each image. Entries are in order, or keyed by frame number."""
    people: dict[Any, Record] = defaultdict(lambda: defaultdict(list))
    for place, (name, frame) in enumerate(_without_crowds(frames).items()):
        for person, pose in _people_in_frame(frame).items():
            people[person]["frame_ids"].append(name if isinstance(name, int) else place)
            for key in _PER_FRAME_KEYS:
                if pose.get(key) is not None:
                    people[person][key].append(_numbers(pose, key).ravel())
    return [dict(record) for record in people.values()]


def _people_in_record(record: Record) -> list[Record]:
    """The record itself, or one for each person if its arrays start with an axis of people, as 3DPW's do."""
    poses = _numbers(record, _first_key(record, POSE_KEYS) or "")
    numbers_per_entry = np.prod(poses.shape[2:])
    if poses.ndim < 3 or poses.shape[1] < 2 or numbers_per_entry < 3 * min(_JOINTS_WITHOUT_ROOT):
        return [record]
    arrays = {key: _numbers(record, key) for key in _PER_FRAME_KEYS if record.get(key) is not None}
    for key, array in arrays.items():
        if array.shape[:1] != poses.shape[:1]:
            raise SynthError(f"it has the poses of {len(poses)} people, and its {key!r} has shape {array.shape}")
    return [record | {key: array[person] for key, array in arrays.items()} for person in range(len(poses))]


def _records(node: Any, depth: int, seen: set[int]) -> Iterator[Record]:
    """Every person's record in nested dicts and lists. Rates that are stated further out apply to them too."""
    if depth > _DEEPEST_NEST or not isinstance(node, dict | list) or id(node) in seen:
        return
    seen.add(id(node))
    entries: dict[Any, Any] = node if isinstance(node, dict) else dict(enumerate(node))
    if _has_poses(entries):
        yield from _people_in_record(entries)
        return
    rates = {key: entries[key] for key in _RATE_KEYS if key in entries}
    for key in _NESTS:  # The others then hold the same people again, in another frame or form.
        if records := list(_records(entries.get(key), depth + 1, seen)):
            yield from (rates | {key: None} | record for record in records)  # The key may be a telltale.
            return
    nested = (record for entry in entries.values() for record in _records(entry, depth + 1, seen))
    yield from (rates | record for record in _people_across_frames(entries) or nested)


def find_tracks(saved: Any) -> list[Track]:
    """Everyone's motion in the plain data of a file."""
    tracks = [_track(record) for record in _records(saved, 0, set())]
    if not tracks:
        keys = [repr(key) for key in saved if isinstance(key, str)] if isinstance(saved, dict) else []
        own_keys = f"; its keys are {', '.join(keys[:_MOST_KEYS_LISTED])}" if keys else ""
        raise SynthError(f"it holds no SMPL poses under 'poses', 'pose', 'body_pose' or another known key{own_keys}")
    return tracks
