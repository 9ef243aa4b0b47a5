"""The motions of one run: which side each is on, and which stretch a clip plays."""

import itertools
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from synth_core.draws import Draws, stable_share
from synth_core.errors import SynthError
from synth_core.joints import JOINT
from synth_core.settings import bounds
from synth_motions.chaining import CHAIN_FPS, SHORTEST_PIECE_S, Chain, piece_of
from synth_motions.config import MotionConfig, SplitConfig
from synth_motions.floor import levelled, without_furniture
from synth_motions.gestures import gesture_motion
from synth_motions.loading import load_motion
from synth_motions.mixing import is_upright, with_arms_of, with_gesturing_arm
from synth_motions.motion import Motion
from synth_motions.rotations import quat_to_matrix
from synth_motions.sources import Source, list_sources
from synth_motions.travel import USUAL_LEG_LENGTH_M, in_place, on_floor, steered, travel_m

log = logging.getLogger("synth")

_READ_UP_FRONT_BYTES = 16 << 20  # A collection this small is checked whole, so that every bad file is named at once.
_MOST_FRAMES_IN_MEMORY = 500_000
_RANDOM_TRIES = 100  # After this many trials that will not do, the rest are gone through in order.
_SPEEDS_TRIED = 5  # across `motion.speed`, if the speed that was drawn does not give the travel that is asked for
_STARTS_TRIED = 256  # in each clean stretch
_CHAINS_TRIED = 20
_PAST_THE_GOAL_M = 4.0  # A chain circles its goal, so the goal lies this far past where it must end up.

_USUAL_GESTURES, _USUAL_MIXED_ARMS = 0.45, 0.3  # `motion.gestures` and `motion.mixed_arms`, where they are unset
_GESTURES_OVER_A_TRIAL = 0.15  # The other gestures are made by someone who stays in one place.
_ARM_DONORS_TRIED = 4
_MARGIN_S = 0.1  # of a trial, kept on each side of a clip whose arms are replaced


@dataclass(frozen=True)
class Screening:
    """What reading one trial showed."""

    problem: str = ""
    too_short: bool = False
    wrong_travel: bool = False
    frames: int = 0
    frames_left_out: int = 0
    warnings: tuple[str, ...] = ()  # about a trial that is played all the same


@dataclass(frozen=True)
class Excerpt:
    """The stretch of a motion that one clip plays."""

    id: str
    motion: Motion
    start_s: float
    speed: float
    ids: tuple[str, ...] = ()  # every trial that it draws on, starting with `id`
    grounded: bool = False  # Its floor is level at a height of 0, and the body is to be kept on it.
    on_treadmill: bool = False  # Planted feet are meant to move.

    def __post_init__(self) -> None:
        object.__setattr__(self, "ids", self.ids or (self.id,))


class MotionLibrary:
    """The motions on each side of the split, which are read when a clip first needs them."""

    def __init__(self, config: MotionConfig, clip_s: float, sides: dict[str, list[Source]]) -> None:
        self.config = config
        self.sides = sides
        self.screenings: dict[str, Screening] = {}
        self._clip_s = clip_s
        self._longest_s = self._needed_s(bounds(config.speed)[1])
        self._start_bounds_s = (0.0, np.inf) if config.start_s is None else bounds(config.start_s)
        self._loaded: OrderedDict[str, Motion] = OrderedDict()
        self._named_count = 0

    def name_new_problems(self) -> None:
        """Warn of each bad or doubtful file that has been read since the last call."""
        if self._named_count < len(self.screenings):
            _name_problems(dict(itertools.islice(self.screenings.items(), self._named_count, None)))
            self._named_count = len(self.screenings)

    def _needed_s(self, speed: float) -> float:
        """The length of the clean stretch that a clip needs of a trial."""
        return SHORTEST_PIECE_S if self.config.chain else self._clip_s * speed

    def _starts_s(self, motion: Motion, length_s: float) -> np.ndarray:
        """(S, 2): the earliest and latest start in each screened stretch that can hold the clip."""
        starts = motion.segments / motion.fps - [0, length_s]
        starts[:, 0] = starts[:, 0].clip(min=self._start_bounds_s[0])
        starts[:, 1] = starts[:, 1].clip(max=self._start_bounds_s[1])
        return starts[starts[:, 1] >= starts[:, 0] - 1e-9]

    def _travelling_starts_s(self, motion: Motion, speed: float, least_travel_m: float) -> np.ndarray:
        """Evenly spaced starts from which a clip travels as `motion.travel_m` and `least_travel_m` ask."""
        length_s = self._clip_s * speed
        starts_s = np.concatenate(
            [
                np.linspace(earliest, latest, min(_STARTS_TRIED, 1 + round((latest - earliest) * motion.fps)))
                for earliest, latest in self._starts_s(motion, length_s)
            ]
        )
        farthest_m, at_end_m = travel_m(motion, starts_s, length_s)
        low_m, high_m = self.config.travel_m or (0, np.inf)
        return starts_s[(low_m <= farthest_m) & (farthest_m <= high_m) & (at_end_m >= least_travel_m)]

    def _speeds_that_travel(self, motion: Motion, least_travel_m: float) -> list[float]:
        speeds = np.unique(np.linspace(*bounds(self.config.speed), _SPEEDS_TRIED)).tolist()
        return [speed for speed in speeds if len(self._travelling_starts_s(motion, speed, least_travel_m))]

    def _screen(self, source: Source, motion: Motion) -> Screening:
        if not len(self._starts_s(motion, self._longest_s)):
            where = "" if self.config.start_s is None else f" from motion.start_s={self.config.start_s}"
            spans = ", ".join(f"{a:.3f}-{b:.3f}" for a, b in motion.segments[:4] / motion.fps)
            problem = f"a clip needs {self._longest_s:.3f} s{where}, and it is clean only over {spans or 0} s"
            return Screening("; ".join([f"{source.label}: {problem}", *motion.warnings]), too_short=True)
        if self.config.travel_m and not self._speeds_that_travel(motion, 0.0):
            problem = f"no stretch of {self._clip_s:.3g} s travels within motion.travel_m={list(self.config.travel_m)}"
            return Screening(f"{source.label}: {problem}", wrong_travel=True)
        steps = np.diff(motion.segments)[:, 0]
        playable_frames = int((steps + 1)[steps >= self._longest_s * motion.fps - 1e-6].sum())
        warnings = tuple(f"{source.label}: {warning}" for warning in motion.warnings)
        frames = len(motion.quats)
        return Screening(frames=frames, frames_left_out=frames - playable_frames, warnings=warnings)

    def _on_level_floor(self, motion: Motion) -> Motion:
        """The trial levelled and cut as `motion.grounded` asks. Trials of a chain need one floor in any case."""
        if self.config.grounded or self.config.chain:
            motion = levelled(motion)
        return without_furniture(motion) if self.config.grounded and not self.config.names_motions else motion

    def usable(self, source: Source) -> Motion | None:
        """The motion, unless it is damaged, too short or travels amiss. Either way `screenings` then says why."""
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
        if source.container is not None:  # Built-in motions are made on a level floor.
            motion = self._on_level_floor(motion)
        self.screenings[source.id] = self._screen(source, motion)
        if self.screenings[source.id].problem:
            return None
        self._loaded[source.id] = motion
        most_frames = max(_MOST_FRAMES_IN_MEMORY, len(motion.quats))
        while sum(len(loaded.quats) for loaded in self._loaded.values()) > most_frames:
            self._loaded.popitem(last=False)
        return motion

    def _trials(self, split: str, draws: Draws, name: str) -> Iterator[tuple[str, Motion]]:
        """Usable trials of one side and their ids, in random order. In the end every one of them has come up."""
        sources = self.sides[split]
        if not sources:
            raise SynthError(f"{self.config.source} has no {split} motion.")
        at_random = (sources[draws.seed(f"{name} {attempt}") % len(sources)] for attempt in range(_RANDOM_TRIES))
        shuffled = (sources[index] for index in draws.generator(f"{name} order").permutation(len(sources)))
        tried, found_one = set(), False
        for source in itertools.chain(at_random, shuffled):
            if source.id not in tried and (motion := self.usable(source)) is not None:
                found_one = True
                yield source.id, motion
            tried.add(source.id)
        if not found_one:
            raise SynthError(f"No {split} motion can be read any more. {self.screenings[source.id].problem}")

    def _draw_start_s(self, motion: Motion, length_s: float, draws: Draws) -> float:
        starts = self._starts_s(motion, length_s)
        widths = np.diff(starts)[:, 0].clip(1e-12)
        earliest, latest = draws.generator("stretch").choice(starts, p=widths / widths.sum())
        return draws.uniform("start_s", (float(earliest), float(max(earliest, latest))))

    def _draw_stretch(self, split: str, draws: Draws, least_travel_m: float) -> Excerpt | None:
        """One stretch of one trial, or None if none travels far enough."""
        speed = draws.uniform("speed", self.config.speed)
        for trial_id, motion in self._trials(split, draws, "trial"):
            if not (self.config.travel_m or least_travel_m):
                return Excerpt(trial_id, motion, self._draw_start_s(motion, self._clip_s * speed, draws), speed)
            if speeds := self._speeds_that_travel(motion, least_travel_m):
                if not len(self._travelling_starts_s(motion, speed, least_travel_m)):
                    speed = draws.choice("speed", speeds)
                starts_s = self._travelling_starts_s(motion, speed, least_travel_m)
                return Excerpt(trial_id, motion, draws.choice("start_s", starts_s.tolist()), speed)
        return None

    def _pieces(
        self, split: str, draws: Draws, name: str, fits: Callable[[Motion], bool], is_first: bool
    ) -> Iterator[tuple[str, Motion]]:
        """One piece for a chain from each trial that has one that `fits`, with the trial's id."""
        for trial_id, motion in self._trials(split, draws, name):
            stretches_s = motion.segments / motion.fps
            if is_first:
                start_s = self._draw_start_s(motion, SHORTEST_PIECE_S, draws)
                end_s = stretches_s[stretches_s[:, 1] > start_s, 1].min()
                options_s = [(start_s, end_s)]
            else:
                is_long_enough = np.diff(stretches_s)[:, 0] >= SHORTEST_PIECE_S - 1e-9
                options_s = list(draws.generator(f"{name} stretch").permutation(stretches_s[is_long_enough]))
            for start_s, end_s in options_s:
                if fits(piece := piece_of(motion, start_s, end_s)):
                    yield trial_id, piece
                    break

    def _draw_chain(self, split: str, draws: Draws, least_travel_m: float) -> Excerpt | None:
        """Trials blended one into the next, or None if they do not travel far enough."""
        fastest = bounds(self.config.speed)[1]
        speed = draws.uniform("speed", self.config.speed)
        for attempt in range(_CHAINS_TRIED):
            length_s = self._clip_s * speed
            least_pace_m_s = least_travel_m / max(length_s, 1e-9)
            found = self._grow_chain(split, draws, f"chain {attempt}", length_s, least_pace_m_s)
            if found is None and speed == fastest:
                break
            if found is not None:
                ids, motion = found
                if not self.config.in_place:
                    motion = steered(motion, _goal_of(motion, least_travel_m))
                if travel_m(motion, np.zeros(1), length_s)[1][0] >= least_travel_m:
                    return Excerpt(ids[0], motion, 0.0, speed, ids)
            speed = draws.note("speed", fastest)
        return None

    def _grow_chain(
        self, split: str, draws: Draws, name: str, length_s: float, least_pace_m_s: float
    ) -> tuple[tuple[str, ...], Motion] | None:
        """The ids and the motion of a chain of pieces that each keep up a pace, or None if there are none."""

        def keeps_pace(piece: Motion) -> bool:
            piece_s = (len(piece.hips) - 1) / CHAIN_FPS
            return bool(travel_m(piece, np.zeros(1), piece_s)[1][0] >= least_pace_m_s * piece_s)

        first = next(self._pieces(split, draws, name, keeps_pace, is_first=True), None)
        if first is None:
            return None
        first_id, first_piece = first
        chain, ids = Chain(first_piece), [first_id]

        def can_follow(piece: Motion) -> bool:
            return piece.from_smpl == first_piece.from_smpl and keeps_pace(piece)  # The two T-poses differ.

        while chain.length_s < length_s:
            pieces = self._pieces(split, draws, f"{name} piece {len(ids)}", can_follow, is_first=False)
            others = (other for other in pieces if other[0] != ids[-1])
            trial_id, piece = next(others, first)  # A trial follows itself only if no other can.
            chain.extend(piece)
            ids.append(trial_id)
        return tuple(dict.fromkeys(ids)), chain.motion()

    def _with_gestures(self, excerpt: Excerpt, draws: Draws, must_travel: bool) -> Excerpt:
        """Gestures of one arm over the trial, or of a whole person who takes only the head's posture from it."""
        length_s = self._clip_s * excerpt.speed
        stretch, start_s = excerpt.motion.around(excerpt.start_s, length_s, _MARGIN_S)
        if is_upright(stretch) and draws.chance("over_trial", 1 if must_travel else _GESTURES_OVER_A_TRIAL):
            draws.note("gesture", "arm over trial")
            return replace(excerpt, motion=with_gesturing_arm(stretch, draws.generator("gesture")), start_s=start_s)
        if must_travel:
            return excerpt
        neck, head = quat_to_matrix(stretch.quats[0, [JOINT["neck"], JOINT["head"]]])
        return replace(excerpt, motion=gesture_motion(draws, length_s, neck.T @ head), start_s=0.0)

    def _with_mixed_arms(self, excerpt: Excerpt, split: str, draws: Draws) -> Excerpt:
        """The excerpt with the arms of another trial of its side, if both people are upright."""
        stretch, start_s = excerpt.motion.around(excerpt.start_s, self._clip_s * excerpt.speed, _MARGIN_S)
        if not is_upright(stretch):
            return excerpt
        length_s = len(stretch.quats) / stretch.fps
        for donor_id, donor in itertools.islice(self._trials(split, draws, "arms"), _ARM_DONORS_TRIED):
            if donor_id in excerpt.ids or donor.from_smpl != stretch.from_smpl:
                continue
            if not len(self._starts_s(donor, length_s)):
                continue
            donor_start_s = self._draw_start_s(donor, length_s, draws.branch("arms", donor_id))
            arms, _ = donor.around(donor_start_s, length_s + 2 / donor.fps, margin_s=0)
            if is_upright(arms):
                draws.note("arms", {"id": donor_id, "start_s": donor_start_s})
                mixed = with_arms_of(stretch, arms)
                return replace(excerpt, motion=mixed, start_s=start_s, ids=(*excerpt.ids, donor_id))
        return excerpt

    def _varied(self, excerpt: Excerpt, split: str, draws: Draws, least_travel_m: float) -> Excerpt:
        """A training excerpt as it is, with gestures, or with another trial's arms."""
        config = self.config
        plays_as_picked = config.picks_motions or len(self.sides[split]) == 1
        usual_gestures, usual_mixed_arms = (0, 0) if plays_as_picked else (_USUAL_GESTURES, _USUAL_MIXED_ARMS)
        gestures = usual_gestures if config.gestures is None else config.gestures
        mixed_arms = usual_mixed_arms if config.mixed_arms is None else config.mixed_arms
        if stable_share(draws.seed("gestures")) < gestures:
            return self._with_gestures(excerpt, draws, must_travel=bool(least_travel_m or config.travel_m))
        if stable_share(draws.seed("mixed arms")) < mixed_arms:
            return self._with_mixed_arms(excerpt, split, draws)
        return excerpt

    def draw(self, split: str, draws: Draws, least_travel_m: float = 0.0) -> Excerpt:
        """Pick what one clip plays, from one side of the split. Every trial that will do is equally likely.

        A usual adult ends the clip at least `least_travel_m` from where they began, in a straight line.
        """
        if least_travel_m > 0 and self.config.in_place:
            raise SynthError(f"A person must travel {least_travel_m:.1f} m, which motion.in_place=true does not allow.")
        excerpt = (self._draw_chain if self.config.chain else self._draw_stretch)(split, draws, least_travel_m)
        if excerpt is None:
            raise SynthError(
                f"A person must end a clip of {self._clip_s:.3g} s at least {least_travel_m:.1f} m from their start, "
                f"and no {split} motion of {self.config.source} that passes the motion settings does. "
                "Lengthen the clip, raise motion.speed, or use motions that walk or run."
            )
        if self.config.in_place:
            excerpt = replace(excerpt, motion=in_place(excerpt.motion))
        if split != "test":
            excerpt = self._varied(excerpt, split, draws, least_travel_m)
        motion = excerpt.motion
        if draws.chance("mirrored", self.config.mirror):
            motion = motion.mirrored()
        draws.note("id", excerpt.id)
        if len(excerpt.ids) > 1:
            draws.note("ids", list(excerpt.ids))
        return replace(excerpt, motion=motion, grounded=self.config.grounded, on_treadmill=self.config.in_place)


def _goal_of(motion: Motion, least_travel_m: float) -> complex:
    """Where a chain is steered to: its start, unless it must travel. Then it is straight on, and far enough."""
    path = on_floor(motion.hips)
    if least_travel_m == 0:
        return complex(path[0])
    bearing = np.angle(path[round(SHORTEST_PIECE_S * CHAIN_FPS)] - path[0])
    return complex(path[0] + np.exp(1j * bearing) * (least_travel_m + _PAST_THE_GOAL_M) / USUAL_LEG_LENGTH_M)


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


def _damage(screenings: dict[str, Screening]) -> list[str]:
    return [s.problem for _, s in sorted(screenings.items()) if s.problem and not (s.too_short or s.wrong_travel)]


def _name_problems(screenings: dict[str, Screening]) -> None:
    for problem in _damage(screenings):
        log.warning("Skipped %s", problem)
    for _, screening in sorted(screenings.items()):
        for warning in screening.warnings:
            log.warning("Check %s.", warning)


def report_screenings(screenings: dict[str, Screening]) -> None:
    """Name each bad or doubtful file, and sum up how much of what was read had to be left out."""
    _name_problems(screenings)
    damaged = _damage(screenings)
    frames, left_out = (sum(getattr(s, name) for s in screenings.values()) for name in ("frames", "frames_left_out"))
    log.info(
        "Of %d motions read, left out: %d bad, %d with no clean stretch as long as a clip, "
        "and %.1f%% of the others' frames (dropouts, flips, climbs onto furniture, and the scraps between them).",
        len(screenings), len(damaged), sum(s.too_short for s in screenings.values()), 100 * left_out / max(frames, 1),
    )  # fmt: skip
    if wrong_travel := sum(screening.wrong_travel for screening in screenings.values()):
        log.info("Also left out: %d with no stretch that travels within motion.travel_m.", wrong_travel)
