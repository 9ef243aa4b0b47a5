"""The motions of one run: which side each is on, and which stretch a clip plays."""

import itertools
import logging
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from synth_core.draws import Draws
from synth_core.errors import SynthError
from synth_core.settings import bounds
from synth_motions.config import MotionConfig, SplitConfig
from synth_motions.loading import load_motion
from synth_motions.motion import Motion
from synth_motions.sources import Source, list_sources

log = logging.getLogger("synth")

_READ_UP_FRONT_BYTES = 16 << 20  # A collection this small is checked whole, so that every bad file is named at once.
_MOST_FRAMES_IN_MEMORY = 500_000


@dataclass(frozen=True)
class Screening:
    """What reading one trial showed."""

    problem: str = ""
    too_short: bool = False
    frames: int = 0
    frames_left_out: int = 0


@dataclass(frozen=True)
class Excerpt:
    """The stretch of a motion that one clip plays."""

    id: str
    motion: Motion
    start_s: float
    speed: float


class MotionLibrary:
    """The motions on each side of the split, which are read when a clip first needs them."""

    def __init__(self, config: MotionConfig, clip_s: float, sides: dict[str, list[Source]]) -> None:
        self.config = config
        self.sides = sides
        self.screenings: dict[str, Screening] = {}
        self._clip_s = clip_s
        self._longest_s = clip_s * bounds(config.speed)[1]
        self._start_bounds_s = (0.0, np.inf) if config.start_s is None else bounds(config.start_s)
        self._loaded: OrderedDict[str, Motion] = OrderedDict()

    def _starts_s(self, motion: Motion, length_s: float) -> np.ndarray:
        """(S, 2): the earliest and latest start in each screened stretch that can hold the clip."""
        starts = motion.segments / motion.fps - [0, length_s]
        starts[:, 0] = starts[:, 0].clip(min=self._start_bounds_s[0])
        starts[:, 1] = starts[:, 1].clip(max=self._start_bounds_s[1])
        return starts[starts[:, 1] >= starts[:, 0] - 1e-9]

    def usable(self, source: Source) -> Motion | None:
        """The motion, unless it is damaged or too short. Either way `screenings` then says why."""
        if source.id in self._loaded:
            self._loaded.move_to_end(source.id)
            return self._loaded[source.id]
        if self.screenings.get(source.id, Screening()).problem:
            return None
        try:
            latest_start_s = 0 if self.config.start_s is None else self._start_bounds_s[1]
            motion = load_motion(source, self.config, self._longest_s + latest_start_s)
        except SynthError as error:
            self.screenings[source.id] = Screening(str(error))
            return None
        frames = len(motion.quats)
        if not len(self._starts_s(motion, self._longest_s)):
            where = "" if self.config.start_s is None else f" from motion.start_s={self.config.start_s}"
            spans = ", ".join(f"{a:.3f}-{b:.3f}" for a, b in motion.segments[:4] / motion.fps)
            problem = (
                f"{source.label}: a clip needs {self._longest_s:.3f} s{where}, and it is clean only over {spans} s"
            )
            self.screenings[source.id] = Screening(problem, too_short=True)
            return None
        lengths = np.diff(motion.segments)[:, 0]
        playable = int((lengths + 1)[lengths >= self._longest_s * motion.fps - 1e-6].sum())
        self.screenings[source.id] = Screening(frames=frames, frames_left_out=frames - playable)
        self._loaded[source.id] = motion
        while sum(len(m.quats) for m in self._loaded.values()) > max(_MOST_FRAMES_IN_MEMORY, frames):
            self._loaded.popitem(last=False)
        return motion

    def draw(self, split: str, draws: Draws) -> Excerpt:
        """Pick a trial of this side, and a stretch of it. Every usable trial is equally likely, whatever its length."""
        sources = self.sides[split]
        for attempt in itertools.count():
            source = sources[draws.seed(f"trial {attempt}") % len(sources)]
            if (motion := self.usable(source)) is not None:
                break
            if attempt == 100 and not any(map(self.usable, sources)):
                raise SynthError(f"No {split} motion can be read any more. {self.screenings[source.id].problem}")
        assert motion is not None
        speed = draws.uniform("speed", self.config.speed)
        starts = self._starts_s(motion, self._clip_s * speed)
        widths = np.diff(starts)[:, 0].clip(1e-12)
        earliest, latest = draws.generator("stretch").choice(starts, p=widths / widths.sum())
        start_s = draws.uniform("start_s", (float(earliest), float(max(earliest, latest))))
        mirror = draws.chance("mirrored", self.config.mirror)
        return Excerpt(draws.note("id", source.id), motion.mirrored() if mirror else motion, start_s, speed)


def open_library(config: MotionConfig, split: SplitConfig, clip_s: float) -> MotionLibrary:
    """List and split the motions, reading just enough to know that each side that is kept has a usable one."""
    sources = list_sources(config)
    is_test = [source.is_test(split.by == "subject") for source in sources]
    sides = {name: [s for s, test in zip(sources, is_test) if test == (name == "test")] for name in ("train", "test")}
    library = MotionLibrary(config, clip_s, sides)
    if 0 < sum(source.size_bytes for source in sources) <= _READ_UP_FRONT_BYTES:
        for source in sources:
            library.usable(source)
    has_usable = {name: any(map(library.usable, side)) for name, side in sides.items()}
    if not any(has_usable.values()):
        problems = list(dict.fromkeys(screening.problem for screening in library.screenings.values()))
        more = [f"and {len(problems) - 10} more"] * (len(problems) > 10)
        raise SynthError("\n  ".join([f"No usable motion in {config.source}.", *problems[:10], *more]))
    if not all(has_usable.values()):
        library.sides = {"train": sources, "test": []}
    return library


def report_screenings(screenings: dict[str, Screening]) -> None:
    """Name each bad file, and sum up how much of what was read had to be left out."""
    damaged = [s.problem for _, s in sorted(screenings.items()) if s.problem and not s.too_short]
    for problem in damaged:
        log.warning("Skipped %s", problem)
    frames, left_out = (sum(getattr(s, name) for s in screenings.values()) for name in ("frames", "frames_left_out"))
    log.info(
        "Of %d motions read, left out: %d bad, %d with no clean stretch as long as a clip, "
        "and %.1f%% of the others' frames (dropouts, flips and the scraps between them).",
        len(screenings), len(damaged), sum(s.too_short for s in screenings.values()), 100 * left_out / max(frames, 1),
    )  # fmt: skip
