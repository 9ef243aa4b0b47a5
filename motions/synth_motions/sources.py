"""Listing the motions in a file, folder or zip, and giving each its id and its side of the split."""

import contextlib
import fnmatch
import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from synth_core.draws import stable_share
from synth_core.errors import SynthError
from synth_motions import cmu
from synth_motions.config import MotionConfig
from synth_motions.containers import READ_ERRORS, Member, list_members, open_member, unpacked_folder
from synth_motions.procedural import PROCEDURAL_IDS, TEST_ACTIONS
from synth_motions.smpl_files import SMPL_SUFFIXES, frame_number, may_hold_poses

MOTION_SUFFIXES = (".amc", ".bvh", *SMPL_SUFFIXES)
MOST_FILES = 1_000_000
_TEST_SHARE = 605 / 2605  # 2,000 training and 605 test trials, of the 2,605 that CMU lists.
_FINGERPRINTED_BYTES = 16 << 10  # Enough to reach past a BVH file's skeleton, into its frames.
# What can follow the name in an id: a fingerprint, or in older datasets the file's suffix.
_ID_ENDING = re.compile(r"(@[0-9a-f]{8}(-\d+)?|\.amc|\.bvh|\.npz)$", re.IGNORECASE)
_AMASS_NAME = re.compile(r"(.+)_(?:poses|stageii)")
# ROMP saves each image's poses, and then all of them again in one file.
_ROMP_IMAGE_RESULTS, _ROMP_RESULTS = re.compile(r"[0-9]{8}\.npz"), "video_results.npz"
_PROCEDURAL_NAME = re.compile(r"(procedural_[a-z_]+)_\d\d")


def _name_in(motion_id: str) -> str:
    """The motion's name, without the folder, fingerprint or suffix that its id may have."""
    return _ID_ENDING.sub("", motion_id.rpartition("/")[2])


def split_group(motion_id: str) -> str:
    """The key that a motion shares with its copies, in any folder or format.

    It comes from the name alone, as the ids in older datasets may hold no more. So files of one name share a key.
    For a built-in motion it names the action, as in `procedural_walk`.
    """
    name = _name_in(motion_id)
    if trial := cmu.trial_number(name):
        return cmu.split_group(trial, by_subject=False)
    if procedural := _PROCEDURAL_NAME.fullmatch(name):
        return procedural[1]
    if amass := _AMASS_NAME.fullmatch(name):
        return amass[1].replace(" ", "_")  # The SMPL-X release spells names without spaces.
    return name


@dataclass(frozen=True)
class Source:
    """One motion, and where its bytes are. A procedural motion has none."""

    id: str
    subject: str
    container: Path | None = None  # a folder or zip
    member: str = ""
    size_bytes: int = 0
    skeletons: tuple[str, ...] = ()  # the ASF files that could belong to an AMC file
    full_path: str = ""  # with the folders above the container, which tell what collection it is from
    relative_path: str = ""  # below the container
    further_frames: tuple[str, ...] = ()  # the files that follow `member`, where each frame has its own

    @property
    def label(self) -> str:
        """What messages call it."""
        return str(self.container / self.member) if self.container else self.id

    def is_test(self, by_subject: bool) -> bool:
        """Whether it is on the test side of the split. Built-in motions are always split by action."""
        if self.id in PROCEDURAL_IDS:
            return split_group(self.id).removeprefix("procedural_") in TEST_ACTIONS
        if trial := cmu.trial_number(_name_in(self.id)):
            group = cmu.split_group(trial, by_subject)
        else:
            group = self.subject if by_subject else split_group(self.id)
        return stable_share("split", group) < _TEST_SHARE


def _is_motion(path: PurePosixPath) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    amass_shape = path.name.lower() == "shape.npz" or path.name.lower().endswith("_stagei.npz")
    return path.suffix.lower() in MOTION_SUFFIXES and not hidden and not amass_shape


def _is_amc(path: PurePosixPath) -> bool:
    return path.suffix.lower() == ".amc"


def _prefix(path: PurePosixPath) -> str:
    return path.stem.partition("_")[0]


def _first_bytes(container: Path, motion: Member) -> bytes:
    with contextlib.suppress(*READ_ERRORS), open_member(container, motion.key) as file:  # Loading reports the error.
        return file.read(_FINGERPRINTED_BYTES)
    return b""


def _fingerprint(container: Path, motion: Member) -> str:
    """Eight hex digits from a file's size and first bytes."""
    return hashlib.sha256(f"{motion.size_bytes}:".encode() + _first_bytes(container, motion)).hexdigest()[:8]


def _motions_among(container: Path, members: list[Member]) -> dict[Member, list[Member]]:
    """Each motion's file, with the files of its further frames if it has one for each frame."""
    motions: dict[Member, list[Member]] = {}
    frames_in = defaultdict(list)
    romp_folders = {member.path.parent for member in members if member.path.name == _ROMP_RESULTS}
    for member in members:
        if member.path.parent in romp_folders and _ROMP_IMAGE_RESULTS.fullmatch(member.path.name):
            continue
        if frame_number(member.path) is not None:
            frames_in[member.path.parent].append(member)
        elif _holds_poses(container, member):
            motions[member] = []
    for first, *further in frames_in.values():
        if _holds_poses(container, max([first, *further], key=lambda frame: frame.size_bytes)):
            named_after_folder = first.path.with_stem(first.path.parent.name or container.stem)
            motions[replace(first, path=named_after_folder)] = further
    return motions


def _holds_poses(container: Path, member: Member) -> bool:
    return may_hold_poses(member.path.suffix.lower(), lambda: _first_bytes(container, member))


def _motion_ids(container: Path, motions: list[Member]) -> list[str]:
    """A CMU trial's id is its name. Any other name may be used again in another folder, so it gets a fingerprint."""
    files_named = Counter(motion.path.stem for motion in motions)
    amc_files_named = Counter(motion.path.stem for motion in motions if _is_amc(motion.path))
    ids, times_given = [], Counter[str]()
    for motion in motions:
        name = motion.path.stem
        rivals = amc_files_named if _is_amc(motion.path) else files_named  # The original outranks its conversions.
        needs_no_fingerprint = cmu.names_one_motion(name) and rivals[name] == 1
        motion_id = name if needs_no_fingerprint else f"{name}@{_fingerprint(container, motion)}"
        times_given[motion_id] += 1
        ids.append(motion_id if times_given[motion_id] == 1 else f"{motion_id}-{times_given[motion_id]}")
    return ids


def _leading_names(stem: str) -> list[str]:
    """`HDM_bd_walk` gives itself, `HDM_bd` and `HDM`."""
    words = stem.split("_")
    return ["_".join(words[:count]) for count in range(len(words), 0, -1)]


def _skeletons_of(amc: PurePosixPath, nearby: list[Member]) -> list[Member]:
    """The ASF files named like the motion, else like the most of its first words, else all that are beside it."""
    for name in _leading_names(amc.stem):
        if named := [asf for asf in nearby if asf.path.stem.lower() == name.lower()]:
            return named
    return nearby


def _subject_of(full_path: PurePosixPath, skeletons: list[Member]) -> str:
    """The file's folder, unless its name starts with the subject: `02_01`, or `ann_run` beside `ann.asf`."""
    if cmu.trial_number(full_path.stem):
        return _prefix(full_path)
    actors = (asf.path.stem for asf in skeletons if asf.path.stem in _leading_names(full_path.stem)[1:])
    return next(actors, full_path.parent.name)


def _list_files(path: Path) -> list[Source]:
    """Every motion in a file, folder or zip."""
    if not path.exists():
        raise SynthError(f"{path} does not exist. --motions takes builtin, cmu, or a file, folder or zip.")
    single = path.is_file() and path.suffix.lower() != ".zip"
    container = path.parent if single else path
    members = list_members(container, (".asf", *MOTION_SUFFIXES), recursive=not single)
    if len(members) > MOST_FILES:
        raise SynthError(f"{path} holds more than the limit of {MOST_FILES:,} files.")
    files = [member for member in members if _is_motion(member.path) and (not single or member.key == path.name)]
    further_frames = {file: [] for file in files} if single else _motions_among(container, files)
    motions = list(further_frames)
    if not motions:
        raise SynthError(
            f"{path} holds no motion. --motions reads AMC (with its ASF), BVH, "
            f"and SMPL sequences ({', '.join(SMPL_SUFFIXES)})."
        )

    skeletons_in = defaultdict(list)
    for member in members:
        if member.path.suffix.lower() == ".asf" and not member.path.name.startswith("."):
            skeletons_in[member.path.parent].append(member)
    folder = unpacked_folder(container, motions)
    sources = []
    for motion, motion_id in zip(motions, _motion_ids(container, motions)):
        skeletons = _skeletons_of(motion.path, skeletons_in[motion.path.parent]) if _is_amc(motion.path) else []
        full_path = folder / motion.path
        sources.append(
            Source(
                id=motion_id,
                subject=_subject_of(full_path, skeletons),
                container=container,
                member=motion.key,
                size_bytes=motion.size_bytes,
                skeletons=tuple(asf.key for asf in skeletons),
                full_path=str(full_path),
                relative_path=str(motion.path),
                further_frames=tuple(frame.key for frame in further_frames[motion]),
            )
        )
    return sources


def _matches(source: Source, patterns: tuple[str, ...]) -> bool:
    """Whether a pattern fits the motion's name, or its relative path with or without the suffix, or its whole id."""
    names = [_name_in(source.id)]
    if source.relative_path:
        names += [source.relative_path, source.relative_path.rpartition(".")[0]]
    for pattern in patterns:
        whole_id = [source.id] if "@" in pattern else []  # Otherwise `*01*` would fit fingerprints by chance.
        if any(fnmatch.fnmatchcase(name, pattern) for name in names + whole_id):
            return True
    return False


def _is_of_subject(source: Source, subjects: tuple[str | int, ...]) -> bool:
    """A subject can also be given as a relative folder or, for a file in none, as the first word of its name."""
    names = {source.subject}
    if source.relative_path and not cmu.trial_number(_name_in(source.id)):
        path = PurePosixPath(source.relative_path)
        names |= {str(path.parent), path.parent.name} if path.parent.name else {_prefix(path)}
    return any(str(subject).lstrip("0") == name.lstrip("0") for subject in subjects for name in names)


def list_sources(config: MotionConfig) -> list[Source]:
    """Every motion that passes the config's filters, in order of id."""
    if config.source == "builtin":
        sources = [Source(name, name.rpartition("_")[2]) for name in PROCEDURAL_IDS]
    else:
        path = cmu.locate_archive() if config.source == "cmu" else Path(config.source).expanduser()
        sources = _list_files(path.absolute())
    kept = [source for source in sources if _matches(source, config.include) and not _matches(source, config.exclude)]
    if config.subjects:
        kept = [source for source in kept if _is_of_subject(source, config.subjects)]
    if not kept:
        raise SynthError(
            f"None of the {len(sources)} motions in {config.source} passes motion.subjects, motion.include and "
            f"motion.exclude. Their ids look like {sources[0].id!r}, with subject {sources[0].subject!r}."
        )
    return sorted(kept, key=lambda source: source.id)
