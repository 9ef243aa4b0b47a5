"""Parsing a motion when it is first needed, and only once."""

import contextlib
import functools
import hashlib
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath

import numpy as np

from synth_core.cache import versioned_cache_dir
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.formats.placeholders import refuse_placeholder
from synth_motions import cmu
from synth_motions.asf_amc import read_asf_amc, stated_frame_rate
from synth_motions.bvh import read_bvh
from synth_motions.config import MotionConfig
from synth_motions.containers import READ_ERRORS, fingerprint, read_member
from synth_motions.frame_rates import CLAIMED_FPS, amass_frame_rate, cmu_frame_rate, hdm05_frame_rate, is_claimed_rate
from synth_motions.glitches import bridged
from synth_motions.motion import Motion
from synth_motions.plausibility import implausibilities, wrong_gravity_g
from synth_motions.procedural import procedural_motion
from synth_motions.rig_motion import skeleton_to_motion
from synth_motions.smpl_files import frame_number, load_saved
from synth_motions.smpl_layouts import find_tracks
from synth_motions.smpl_motion import smpl_to_motion
from synth_motions.sources import Source

_DAMAGE = (ValueError, IndexError, TypeError, OverflowError, *READ_ERRORS)


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")  # Only comments and joint names can be other than ASCII.


def _parse_amc(name: str, amc: bytes, asf: bytes, config: MotionConfig) -> Motion:
    amc_text = _text(amc)
    skeleton = read_asf_amc(_text(asf), amc_text)
    is_cmu_trial = cmu.is_cmu_rig(skeleton) and cmu.trial_number(name) is not None
    known_fps = cmu_frame_rate(name) if is_cmu_trial else hdm05_frame_rate(name)
    fps = config.fps or stated_frame_rate(amc_text) or known_fps or CLAIMED_FPS
    mapping = {joint: bone.lower() for joint, bone in config.joints.items()}
    return skeleton_to_motion(skeleton, mapping, fps, config.up_axis or ("y" if is_cmu_trial else None))


def _parse_bvh(name: str, bvh: bytes, config: MotionConfig) -> Motion:
    skeleton, stated_fps = read_bvh(_text(bvh))
    convert = functools.partial(
        skeleton_to_motion, cmu.with_true_limbs(skeleton), config.joints, up_axis=config.up_axis
    )
    if config.fps or not is_claimed_rate(stated_fps):
        return convert(config.fps or stated_fps)
    if cmu.is_cmu_rig(skeleton):
        return convert(cmu_frame_rate(name))
    # On another rig, a CMU trial's name may be chance. Jumps that fall right only at that trial's rate are not.
    as_stated = convert(stated_fps)
    if not is_claimed_rate(cmu_frame_rate(name)) and wrong_gravity_g(as_stated):
        as_named = convert(cmu_frame_rate(name))
        return as_stated if wrong_gravity_g(as_named) else as_named
    return as_stated


def _parse(path: PurePosixPath, files: dict[str, bytes], config: MotionConfig) -> Motion:
    """The motion in a file, with its ASF skeleton or its further frames after it in `files`."""
    suffix, (first, *others) = path.suffix.lower(), files.values()
    refuse_placeholder(first)
    if suffix == ".amc":
        return _parse_amc(path.stem, first, others[0], config)
    if suffix == ".bvh":
        return _parse_bvh(path.stem, first, config)
    if others:
        saved = {frame_number(PurePosixPath(key)): load_saved(suffix, data) for key, data in files.items()}
    else:
        saved = load_saved(suffix, first)
    return smpl_to_motion(find_tracks(saved), config.fps, config.up_axis, amass_frame_rate(path))


@functools.cache
def _parsed_dir() -> Path:
    return versioned_cache_dir("motions", Path(__file__).parent.rglob("*.py"))


def _load_file(source: Source, container: Path, config: MotionConfig) -> Motion:
    """Parse a motion file, unless the cache on disk already holds the result."""
    path = PurePosixPath(source.full_path)
    suffix = path.suffix.lower()
    if suffix == ".amc" and len(source.skeletons) != 1:
        raise SynthError(
            f"it needs one ASF skeleton beside it and there are {len(source.skeletons)}; name its own {path.stem}.asf, "
            "or after the first words of that name"
        )
    members = source.member, *source.skeletons, *source.further_frames
    # The key stands for all that `_parse` is given.
    settings = config.fps, config.up_axis, config.joints
    key = hashlib.sha256(repr((path.name, amass_frame_rate(path), source.further_frames, settings)).encode())
    for member in members:
        key.update(fingerprint(container, member))
    cached = _parsed_dir() / f"{key.hexdigest()[:32]}.npz"
    with contextlib.suppress(KeyError, *_DAMAGE), np.load(cached) as saved:
        arrays = saved["quats"], saved["hips"], saved["segments"]
        return Motion(float(saved["fps"]), *arrays, bool(saved["from_smpl"]), tuple(saved["warnings"].tolist()))
    files = {member: read_member(container, member) for member in members}
    with np.errstate(all="ignore"):  # Screening rejects what is not finite.
        motion = _parse(path, files, config)
        motion = replace(motion, warnings=(*motion.warnings, *implausibilities(motion)))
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
    except READ_ERRORS as error:
        raise SynthError(f"{source.label}: it cannot be read from its folder or zip ({error})") from None
    except _DAMAGE as error:
        raise SynthError(f"{source.label}: its values make no motion ({error})") from None
