"""The true frame rates of public trials whose files say 120 Hz, or nothing. docs/motions.md gives the evidence."""

import math
import re
from pathlib import PurePosixPath

from synth_motions import cmu

CLAIMED_FPS = 120.0  # Every wrong file says this. One that says anything else was corrected or resampled.


def _trials(last: int, but: tuple[int, ...] = ()) -> set[int]:
    """The trial numbers from 1 to `last`, without those in `but`."""
    return set(range(1, last + 1)) - set(but)


_CMU_TRIALS_AT_60_FPS = {
    33: _trials(2),
    34: _trials(2),
    42: _trials(1),
    60: _trials(15),
    61: _trials(15),
    62: _trials(25),
    74: _trials(20, but=(9,)),
    75: _trials(20),
    77: _trials(34, but=(21, 28)),
    79: _trials(96),
    80: _trials(73),
    84: _trials(20, but=(9,)),
    87: _trials(5, but=(1,)),  # For trial 2 there is only the word of CMU's own site.
    88: _trials(11, but=(3,)),
    89: _trials(6, but=(2,)),
    90: {8, 9, 11},
    93: _trials(8),
    103: _trials(8),
    106: _trials(34),
    107: _trials(14),
    115: _trials(10),
    121: {8, 9, 11},
    136: {19},  # Likewise only the site's word.
    139: _trials(34, but=(21, 28)),
    141: _trials(34),
    143: _trials(42),
}

# The patterns below match the end of `collection/subject/name`, with `_` for each space or mark of punctuation.
# They ask for a folder only where the name alone could be anyone's.
_SSM_NAMES = (
    "ATUSquat|clap|dance|dribble_kick|dribble_shoot|hop_on_one_leg|jumping_jacks|light_hopping_loose|punch_kick"
    "|running_on_the_spot|special_move"
)
_WRONG_IN_EVERY_AMASS_RELEASE = {
    r"Trial_upper_(left|right|left_right|right_left)_\d+": 240.0,  # BMLhandball
    rf"({_SSM_NAMES})_sync": 60.0,
    r"(20160330_03333|20160930_50032|20161014_50033)/\w+": 60.0,  # SSM's sessions
}
_KIT_AND_EKUT_SUBJECTS = (  # KIT's subjects below 100 are left out: anyone might number their folders so.
    "125|167|183|200|205|234|265|291|300|314|317|348|359|378|379|421|423|424|425|441|442|471|513|551|572|575|576|674"
    "|675|725|883|912|917|948|950|952|955|965|969|987|1226|1229|1297|1346|1347|1487|1717|1721|1747"
)
_EYES_JAPAN_TAKES = {
    "ichige": "accident_09|jump_(01|04|07|13)|pose_(02|12)|sitdown_standup_11|walk_(07|29)",
    "kudo": "gesture_etc_(38|41|45|49|50|51)|greeting_(03|04|05|07|08|09|10)|jump_(01|03|04|05|06|07|08|11|12|13)"
    "|pain_(01|03|04)|sitdown_standup_(14|16)|walk_(01|02|04|05|07|08|18|23|24|25|26)",
    "takiguchi": "gesture_etc_(10|20)|sitdown_standup_(09|16)|walk_(07|10|15|16)",
}
_WRONG_IN_THE_SMPL_X_RELEASE = {
    r"s[1-5]/(acting|freestyle|rom|walking)[1-3]": 60.0,  # TotalCapture
    r"500(02|04|07|09|20|21|22|25|26|27)_\w+": 60.0,  # DFaust. It comes before MoSh, whose subjects it shares.
    r"(00043|00046|00058|00111|50004|50009|50020|50021|50022)/\w+": 100.0,  # MoSh
    r"(KIT|EKUT)/\d+/\w+": 100.0,
    rf"({_KIT_AND_EKUT_SUBJECTS})/\w+": 100.0,
    r"ExperimentDatabase/(FingerTP|Flute|Flute05|Flute05_A|Run02|Typing01_[AB]|Walking02_[AB])": 150.0,  # TCD
    **{rf"({takes})_\w+_{subject}": 250.0 for subject, takes in _EYES_JAPAN_TAKES.items()},
}


def is_claimed_rate(fps: float) -> bool:
    """Whether a file states the rate that the wrong files do, give or take rounding."""
    return math.isclose(fps, CLAIMED_FPS, abs_tol=0.1)


def cmu_frame_rate(name: str) -> float:
    """The rate of the CMU trial with this name, such as `90_08`."""
    subject, trial = cmu.trial_number(name) or (0, 0)
    return 60.0 if trial in _CMU_TRIALS_AT_60_FPS.get(subject, ()) else CLAIMED_FPS


def hdm05_frame_rate(name: str) -> float | None:
    """The rate at the end of an HDM05 name, such as `HDM_bd_01-01_01_120`."""
    match = re.fullmatch(r"HDM_[a-z]{2}_[^_]+_\d+_(\d{2,3})", name)
    return float(match[1]) if match else None


def amass_frame_rate(path: PurePosixPath) -> float:
    """The rate of an AMASS file that says 120 Hz, from its name and the two folders above it."""
    name, _, release = path.stem.rpartition("_")
    if release not in ("poses", "stageii"):
        return CLAIMED_FPS
    if cmu.trial_number(name):
        return cmu_frame_rate(name)
    rates = _WRONG_IN_EVERY_AMASS_RELEASE | (_WRONG_IN_THE_SMPL_X_RELEASE if release == "stageii" else {})
    place = "/".join(re.sub(r"\W", "_", part) for part in (*path.parent.parts[-2:], name))
    for pattern, fps in rates.items():
        if re.fullmatch(rf"(.*/)?{pattern}", place):
            return fps
    return CLAIMED_FPS
