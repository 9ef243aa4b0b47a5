"""Listing the motions in a file, folder or zip without reading them."""

import fnmatch
import functools
import os
import unicodedata
import zipfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from motions import cmu
from motions.config import MotionConfig
from motions.procedural import PROCEDURAL_IDS
from synth_core.draws import stable_share
from synth_core.errors import SynthError

MOTION_SUFFIXES = (".amc", ".bvh", ".npz")
LARGEST_FILE_BYTES = 1 << 29
MOST_FILES = 1_000_000
_TEST_SHARE = 605 / 2605


def split_group(motion_id: str, subject: str | None = None) -> str:
    """What decides a motion's side: its id, or its `subject` if given. Copies share it."""
    trial = cmu.trial_number(PurePosixPath(motion_id).name)
    return cmu.split_group(trial, subject is not None) if trial else subject or motion_id


@dataclass(frozen=True)
class Source:
    """One motion, and where its bytes are. A procedural motion has none."""

    id: str
    subject: str
    container: Path | None = None  # a folder or zip
    member: str = ""
    size_bytes: int = 0
    skeletons: tuple[str, ...] = ()  # the ASF files that could belong to an AMC file

    @property
    def label(self) -> str:
        return str(self.container / self.member) if self.container else self.id

    def is_test(self, by_subject: bool) -> bool:
        return stable_share("split", split_group(self.id, self.subject if by_subject else None)) < _TEST_SHARE

    def read(self, member: str) -> bytes:
        assert self.container is not None
        if self.container.is_dir():
            size, read = (self.container / member).stat().st_size, (self.container / member).read_bytes
        else:
            archive = _open_zip(self.container)
            size, read = archive.getinfo(member).file_size, functools.partial(archive.read, member)
        if size > LARGEST_FILE_BYTES:
            raise SynthError(f"it is larger than the limit of {LARGEST_FILE_BYTES >> 20} MiB for one motion")
        return read()


def _open_zip(path: Path) -> zipfile.ZipFile:
    return _cached_zip(path, path.stat().st_mtime_ns, os.getpid())


@functools.lru_cache(maxsize=4)
def _cached_zip(path: Path, modified_ns: int, process_id: int) -> zipfile.ZipFile:
    """Keyed by process too, since a forked child would share its parent's file position."""
    return zipfile.ZipFile(path)


def _file_sizes(container: Path, recursive: bool) -> dict[str, int]:
    if container.is_dir():
        paths = container.rglob("*") if recursive else container.iterdir()
        wanted = (path for path in paths if path.suffix.lower() in (".asf", *MOTION_SUFFIXES) and path.is_file())
        return {path.relative_to(container).as_posix(): path.stat().st_size for path in wanted}
    try:
        return {info.filename: info.file_size for info in _open_zip(container).infolist() if not info.is_dir()}
    except zipfile.BadZipFile:
        raise SynthError(f"{container} is cut off or is not a zip file. Download or copy it again.") from None


def _is_motion(path: PurePosixPath) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    amass_shape = path.name.lower() == "shape.npz" or path.name.lower().endswith("_stagei.npz")
    return path.suffix.lower() in MOTION_SUFFIXES and not hidden and not amass_shape


def _list_files(path: Path) -> list[Source]:
    if not path.exists():
        raise SynthError(f"{path} does not exist. --motions takes builtin, cmu, or a file, folder or zip.")
    single = path.is_file() and path.suffix.lower() != ".zip"
    container = path.parent if single else path
    sizes = _file_sizes(container, recursive=not single)
    if len(sizes) > MOST_FILES:
        raise SynthError(f"{path} holds more than the limit of {MOST_FILES:,} files.")
    skeletons_in = defaultdict(list)
    for member in sorted(sizes):
        if member.lower().endswith(".asf") and not PurePosixPath(member).name.startswith("."):
            skeletons_in[PurePosixPath(member).parent].append(member)
    members = [member for member in ([path.name] if single else sizes) if _is_motion(PurePosixPath(member))]
    stems = Counter(PurePosixPath(member).stem for member in members)
    bare_paths = Counter(member.rpartition(".")[0] for member in members)
    sources = []
    for member in members:
        file, bare = PurePosixPath(member), member.rpartition(".")[0]
        is_amc, prefix = file.suffix.lower() == ".amc", file.stem.partition("_")[0]
        name = file.stem if is_amc and stems[file.stem] == 1 else bare if bare_paths[bare] == 1 else member
        subject = prefix if cmu.trial_number(file.stem) or not file.parent.name else file.parent.as_posix()
        nearby = skeletons_in[file.parent] if is_amc else []
        named = [[asf for asf in nearby if PurePosixPath(asf).stem.lower() == s.lower()] for s in (file.stem, prefix)]
        name, subject = (unicodedata.normalize("NFC", text) for text in (name, subject))
        sources.append(Source(name, subject, container, member, sizes[member], tuple(named[0] or named[1] or nearby)))
    if not sources:
        raise SynthError(f"{path} holds no motion. --motions reads AMC (with its ASF), BVH and AMASS .npz files.")
    return sources


def list_sources(config: MotionConfig) -> list[Source]:
    """Every motion that passes the config's filters, in order of id."""
    if config.source == "builtin":
        sources = [Source(name, name.rpartition("_")[2]) for name in PROCEDURAL_IDS]
    else:
        path = cmu.locate_archive() if config.source == "cmu" else Path(config.source).expanduser()
        sources = _list_files(path.absolute())
    subjects = {str(subject).lstrip("0") for subject in config.subjects}

    def wanted(source: Source) -> bool:
        def matches(patterns: tuple[str, ...]) -> bool:
            return any(fnmatch.fnmatchcase(source.id, pattern) for pattern in patterns)

        names = {source.subject.lstrip("0"), source.subject.rpartition("/")[2].lstrip("0")}
        return matches(config.include) and not matches(config.exclude) and (not subjects or bool(names & subjects))

    if not (kept := sorted(filter(wanted, sources), key=lambda source: source.id)):
        raise SynthError(
            f"None of the {len(sources)} motions in {config.source} passes motion.subjects, motion.include and "
            f"motion.exclude. Their ids look like {sources[0].id!r}, with subject {sources[0].subject!r}."
        )
    return kept
