"""What is known about the CMU Graphics Lab's database but not written in its files."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from synth_core.cache import cache_dir
from synth_core.errors import SynthError
from synth_motions.skeleton import Skeleton

ARCHIVE_URL = "http://mocap.cs.cmu.edu/allasfamc.zip"
ARCHIVE_SHA256 = "4b0fc3a7ba3cbb2aa23948b4cefe7efa45edf864b2b5e00713659a4f2144a591"

# Some subjects are in the database twice, under two numbers.
_ORIGINAL_OF_COPY = {63: 64, 73: 70, 84: 74, 117: 85, 121: 90}
# These copy their originals trial for trial, so their trials can be split one by one.
_ORIGINAL_OF_NUMBERED_COPY = {103: 93, 139: 77, 141: 106}
_TWO_PERSON_SUBJECTS = range(18, 24)
_RIG_JOINTS = {"lhipjoint", "lbuttock"}  # The first is in the ASF files and two BVH conversions, the second in Daz's.
_DAZ_FOREARM = (22.59, 0.77, 7.07)  # The left hand's offset, by which the Daz conversion is known.
# The direction in which each of these left joints should lie from its parent.
_DAZ_AIMS = {
    "Shin": (0, -0.997, -0.08),
    "Foot": (0, -0.997, -0.08),
    "ForeArm": (0.99, -0.139, 0),
    "Hand": (0.99, -0.139, 0),
}


def trial_number(name: str) -> tuple[int, int] | None:
    """(subject, trial) for `02_01`, and for its AMASS forms `02_01_poses` and `02_01_stageii`."""
    match = re.fullmatch(r"(\d{2,3})_(\d{2,3})(?:_poses|_stageii)?", name)
    return (int(match[1]), int(match[2])) if match else None


def names_one_motion(name: str) -> bool:
    """Whether this is a trial's name, and only one motion's. AMASS gives both people of a pair the same name."""
    trial = trial_number(name)
    is_amass = name.endswith(("_poses", "_stageii"))
    return trial is not None and not (is_amass and trial[0] in _TWO_PERSON_SUBJECTS)


def is_cmu_rig(skeleton: Skeleton) -> bool:
    """Whether this is CMU's skeleton, or one of its BVH conversions."""
    return any(name.lower() in _RIG_JOINTS for name in skeleton.names)


def with_true_limbs(skeleton: Skeleton) -> Skeleton:
    """Straighten the limbs of the Daz conversion, whose figure rests up to 20 degrees off CMU's rotations."""
    offsets = dict(zip(skeleton.names, skeleton.offsets))
    if "lButtock" not in offsets or not np.allclose(offsets.get("lHand", 0), _DAZ_FOREARM, atol=0.02):
        return skeleton
    aimed = skeleton.offsets.copy()
    for side, x_sign in (("l", 1), ("r", -1)):
        for bone, left_aim in _DAZ_AIMS.items():
            if side + bone in offsets:
                length = np.linalg.norm(offsets[side + bone])
                aimed[skeleton.names.index(side + bone)] = np.multiply(left_aim, [x_sign, 1, 1]) * length
    return replace(skeleton, offsets=aimed)


def split_group(trial: tuple[int, int], by_subject: bool) -> str:
    """The key of the trials that must share this one's side of the split. A subject and its copy share keys."""
    subject = (_ORIGINAL_OF_COPY | _ORIGINAL_OF_NUMBERED_COPY).get(trial[0], trial[0])
    whole_subject = by_subject or subject in _ORIGINAL_OF_COPY.values()
    return f"{subject:02d}" if whole_subject else f"{subject:02d}_{trial[1]:02d}"


def locate_archive() -> Path:
    """The zip or folder named by SYNTH_CMU, else CMU's archive, which is downloaded once."""
    if chosen := os.environ.get("SYNTH_CMU"):
        if not Path(chosen).expanduser().exists():
            raise SynthError(f"SYNTH_CMU names {chosen}, which does not exist. Correct it, or unset it to download.")
        return Path(chosen).expanduser()
    archive = cache_dir("downloads") / "allasfamc.zip"
    if not archive.exists():
        _download(archive)
    return archive


def _download(archive: Path) -> None:
    import filelock
    import pooch

    archive.parent.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(archive.with_suffix(".lock")):  # Jobs that start together download it once.
            pooch.retrieve(ARCHIVE_URL, f"sha256:{ARCHIVE_SHA256}", archive.name, archive.parent, progressbar=True)
    except (OSError, ValueError) as error:
        raise SynthError(
            f"Could not download CMU's archive from {ARCHIVE_URL}: {error}\n"
            "Try again, or fetch it yourself and set SYNTH_CMU to the zip."
        ) from None
