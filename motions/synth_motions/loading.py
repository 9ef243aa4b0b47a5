"""Parsing a motion when it is first needed, and only once."""

import contextlib
import functools
import hashlib
from dataclasses import asdict
from pathlib import Path, PurePosixPath

import numpy as np

from synth_core.cache import versioned_cache_dir
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_motions import cmu
from synth_motions.amass import read_amass
from synth_motions.asf_amc import ASF_JOINTS, read_asf_amc
from synth_motions.bvh import read_bvh
from synth_motions.config import MotionConfig
from synth_motions.containers import READ_ERRORS, fingerprint, read_member
from synth_motions.frame_rates import CLAIMED_FPS, amass_frame_rate, cmu_frame_rate, is_claimed_rate
from synth_motions.glitches import bridged
from synth_motions.motion import Motion
from synth_motions.procedural import procedural_motion
from synth_motions.rig_names import find_joints
from synth_motions.skeleton import skeleton_to_motion
from synth_motions.sources import Source

_DAMAGE = (ValueError, IndexError, TypeError, OverflowError, *READ_ERRORS)


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")  # Only comments and joint names can be other than ASCII.


def _parse(suffix: str, files: list[bytes], known_fps: float, config: MotionConfig) -> Motion:
    """`known_fps` is the rate of the public trial that the file is named after, used if the file looks like it."""
    if suffix == ".npz":
        return read_amass(files[0], config.fps, config.up_axis, known_fps)
    if suffix == ".amc":
        amc, asf = files
        skeleton, fps = read_asf_amc(_text(asf), _text(amc)), CLAIMED_FPS
        mapping = ASF_JOINTS | {joint: bone.lower() for joint, bone in config.joints.items()}
    else:
        skeleton, fps = read_bvh(_text(files[0]))
        skeleton, mapping = cmu.with_true_limbs(skeleton), config.joints
    if is_claimed_rate(fps) and cmu.is_cmu_rig(skeleton):
        fps = known_fps
    return skeleton_to_motion(skeleton, find_joints(skeleton.names, mapping), config.fps or fps, config.up_axis)


@functools.cache
def _parsed_dir() -> Path:
    return versioned_cache_dir("motions", Path(__file__).parent.rglob("*.py"))


def _load_file(source: Source, container: Path, config: MotionConfig) -> Motion:
    """Parse a motion file, unless the cache on disk already holds the result."""
    path = PurePosixPath(source.full_path)
    suffix = path.suffix.lower()
    if suffix == ".amc" and len(source.skeletons) != 1:
        wanted = f"{path.stem.partition('_')[0]}.asf"
        raise SynthError(f"it needs one ASF skeleton beside it and there are {len(source.skeletons)}; add {wanted}")
    members = source.member, *source.skeletons
    known_fps = amass_frame_rate(path) if suffix == ".npz" else cmu_frame_rate(path.stem)
    # The key stands for all that `_parse` is given.
    key = hashlib.sha256(repr((suffix, known_fps, config.fps, config.up_axis, config.joints)).encode())
    for member in members:
        key.update(fingerprint(container, member))
    cached = _parsed_dir() / f"{key.hexdigest()[:32]}.npz"
    with contextlib.suppress(KeyError, *_DAMAGE), np.load(cached) as saved:
        return Motion(float(saved["fps"]), saved["quats"], saved["hips"], saved["segments"], bool(saved["from_smpl"]))
    files = [read_member(container, member) for member in members]
    with np.errstate(all="ignore"):  # Screening rejects what is not finite.
        motion = _parse(suffix, files, known_fps, config)
    with contextlib.suppress(OSError), written_atomically(cached) as partial:  # A full cache only costs time.
        np.savez(partial, **asdict(motion))
    return motion


def load_motion(source: Source, config: MotionConfig, at_least_s: float = 0.0) -> Motion:
    """Read or make one motion. `at_least_s` makes a procedural one long enough; a file is as long as it is."""
    if source.container is None:
        return procedural_motion(source.id, at_least_s)
    try:
        return bridged(_load_file(source, source.container, config), config.bridge_s)
    except SynthError as error:
        raise SynthError(f"{source.label}: {error}") from None
    except _DAMAGE as error:
        raise SynthError(f"{source.label}: it is damaged or unreadable ({error})") from None
