"""Parsing a motion when it is first needed, and only once."""

import contextlib
import functools
import hashlib
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path, PurePosixPath

import numpy as np

from motions import cmu
from motions.amass import read_amass
from motions.asf_amc import ASF_JOINTS, read_asf_amc
from motions.bvh import read_bvh
from motions.config import MotionConfig
from motions.motion import Motion
from motions.procedural import procedural_motion
from motions.rig_names import find_joints
from motions.skeleton import skeleton_to_motion
from motions.sources import Source
from synth_core.cache import cache_dir, source_digest
from synth_core.errors import SynthError
from synth_core.files import written_atomically

_DAMAGE = (ValueError, IndexError, TypeError, OverflowError, EOFError, OSError, zipfile.BadZipFile, zlib.error)
_CMU_BVH_JOINTS = {"LHipJoint", "lButtock"}


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")  # Only comments and joint names can be other than ASCII.


def _parse(name: PurePosixPath, files: list[bytes], config: MotionConfig) -> Motion:
    suffix = name.suffix.lower()
    if suffix == ".npz":
        return read_amass(files[0], config.fps, config.up_axis)
    if suffix == ".amc":
        skeleton, fps = read_asf_amc(_text(files[1]), _text(files[0])), cmu.frame_rate(name.stem)
        mapping = ASF_JOINTS | {joint: bone.lower() for joint, bone in config.joints.items()}
    else:
        (skeleton, fps), mapping = read_bvh(_text(files[0])), config.joints
        if fps == 120 and _CMU_BVH_JOINTS & set(skeleton.names):  # CMU's conversions claim 120 for every trial.
            skeleton, fps = cmu.with_true_limbs(skeleton), cmu.frame_rate(name.stem)
    return skeleton_to_motion(skeleton, find_joints(skeleton.names, mapping), config.fps or fps, config.up_axis)


@functools.cache
def _parsed_dir() -> Path:
    return cache_dir("motions") / source_digest(Path(__file__).parent.glob("*.py"))


def _load_file(source: Source, config: MotionConfig) -> Motion:
    name = PurePosixPath(source.member)
    if name.suffix.lower() == ".amc" and len(source.skeletons) != 1:
        wanted = f"{name.stem.partition('_')[0]}.asf"
        raise SynthError(f"it needs one ASF skeleton beside it and there are {len(source.skeletons)}; add {wanted}")
    files = [source.read(member) for member in (source.member, *source.skeletons)]
    key = hashlib.sha256(repr((name.name, config.fps, config.up_axis, config.joints)).encode())
    for data in files:
        key.update(data)
    cached = _parsed_dir() / f"{key.hexdigest()[:32]}.npz"
    with contextlib.suppress(KeyError, *_DAMAGE), np.load(cached) as saved:
        return Motion(float(saved["fps"]), saved["quats"], saved["hips"], saved["segments"], bool(saved["from_smpl"]))
    with np.errstate(all="ignore"):  # Screening rejects what is not finite.
        motion = _parse(name, files, config)
    with contextlib.suppress(OSError), written_atomically(cached) as partial:  # A full cache only costs time.
        np.savez(partial, **asdict(motion))
    return motion


def load_motion(source: Source, config: MotionConfig, at_least_s: float = 0.0) -> Motion:
    """`at_least_s` makes a procedural motion long enough. A file is as long as it is."""
    if source.container is None:
        return procedural_motion(source.id, at_least_s)
    try:
        return _load_file(source, config)
    except SynthError as error:
        raise SynthError(f"{source.label}: {error}") from None
    except _DAMAGE as error:
        raise SynthError(f"{source.label}: it is damaged or unreadable ({error})") from None
