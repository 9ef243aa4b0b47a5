"""A user's file of frames, with each frame's time, cut to a range of time."""

import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from synth_core.errors import SynthError
from synth_core.formats.footage import Footage, image_footage, in_blocks, open_footage
from synth_core.formats.frame_folders import list_frames, times_in_names_us
from synth_core.formats.frame_times import FrameTimes, read_frame_times
from synth_core.formats.images import list_images
from synth_core.progress import progress_bar
from synth_emulators.config import InputConfig
from synth_emulators.emulation import TimedFrames, times_at_rate

log = logging.getLogger("synth")


def _is_in_range(elapsed_us: np.ndarray, config: InputConfig) -> np.ndarray:
    return (elapsed_us >= round(config.from_s * 1e6)) & (elapsed_us <= _end_us(config))


def _end_us(config: InputConfig) -> float:
    return math.inf if config.to_s is None else round(config.to_s * 1e6)


def _check_two_in_range(source: Path, count: int, last_elapsed_us: int, config: InputConfig) -> None:
    if count < 2 and (config.from_s or config.to_s):
        raise SynthError(
            f"Two frames or more are needed, and {source} has {count} between --from and --to. They count from its "
            f"first frame, and the last that was read comes {last_elapsed_us / 1e6:g} s after that."
        )


def _count_mismatch(source: Path, frame_count: int, time_count: int) -> SynthError:
    if frame_count > time_count:
        return SynthError(f"{source} has more frames than the {time_count} times in --timestamps.")
    return SynthError(f"{source} has {frame_count} frames, and --timestamps has {time_count} times.")


def _no_times(source: Path) -> SynthError:
    return SynthError(f"{source} does not say when its frames were taken. Give --fps or --timestamps.")


def _listed_images(folder: Path, names: list[str], t_us: np.ndarray) -> tuple[list[Path], np.ndarray]:
    """The images that a file of times names, with or without their suffix, in order of time."""
    images = list_images(folder)
    by_name = {path.stem: path for path in images} | {path.name: path for path in images}
    if missing := [name for name in names if name not in by_name]:
        raise SynthError(f"--timestamps names {len(missing)} image(s) that are not in {folder}, such as {missing[0]}.")
    if len(images) > len(names):
        log.info("Taking the %d of the %d images in %s that --timestamps names.", len(names), len(images), folder)
    order = np.argsort(t_us, kind="stable")
    return [by_name[names[index]] for index in order], t_us[order]


def _timed_images(
    folder: Path, fps: float | None, given: FrameTimes | None, pattern: str | None
) -> tuple[list[Path], np.ndarray]:
    if given is not None and given.names is not None:
        return _listed_images(folder, given.names, given.t_us)
    paths = list_frames(folder, pattern)
    if given is not None:
        if len(paths) != len(given.t_us):
            raise _count_mismatch(folder, len(paths), len(given.t_us))
        return paths, given.t_us
    if fps is not None:
        return paths, times_at_rate(fps, 0, len(paths))
    if (named_us := times_in_names_us(paths)) is None:
        raise _no_times(folder)
    log.info("Taking the images' names as their times in seconds.")
    return paths, np.array(named_us)


def _timed_blocks(
    source: Path, footage: Footage, fps: float | None, given_us: np.ndarray | None
) -> Iterator[TimedFrames]:
    done, last_us = 0, math.nan
    with progress_bar(total=footage.count, unit="frame") as progress:
        for frames, recorded_us in in_blocks(footage):
            count = len(frames)
            if given_us is not None:
                if len(t_us := given_us[done : done + count]) < count:
                    raise _count_mismatch(source, done + count, len(given_us))
            elif fps is not None:
                t_us = times_at_rate(fps, done, count)
            elif None in recorded_us:
                raise _no_times(source)
            else:
                t_us = np.array(recorded_us)
                is_shown = np.diff(t_us, prepend=last_us) != 0  # Recorders now and then stamp two frames alike.
                last_us = t_us[-1]
                if not is_shown.all():
                    frames, t_us = frames[is_shown], t_us[is_shown]
            if len(frames):
                yield frames, t_us
            done += count
            progress.update(count)
    if given_us is not None and done < len(given_us):
        raise _count_mismatch(source, done, len(given_us))
    if not done:
        raise SynthError(f"{source} holds no frames.")


def _in_range(source: Path, blocks: Iterable[TimedFrames], config: InputConfig) -> Iterator[TimedFrames]:
    """The frames from `input.from_s` to `input.to_s`. Nothing is read past the end."""
    first_us, count, last_elapsed_us = None, 0, 0
    for frames, t_us in blocks:
        first_us = t_us[0] if first_us is None else first_us
        inside = np.flatnonzero(_is_in_range(t_us - first_us, config))
        if len(inside):
            kept = slice(inside[0], inside[-1] + 1)
            yield frames[kept], t_us[kept]
        count, last_elapsed_us = count + len(inside), t_us[-1] - first_us
        if last_elapsed_us > _end_us(config):
            break
    _check_two_in_range(source, count, last_elapsed_us, config)


def open_timed_footage(
    source: Path, config: InputConfig, fps: float | None, timestamps: Path | None
) -> tuple[Iterator[TimedFrames], str]:
    """Blocks of frames with their times, and the transfer that the file states, or else `auto`."""
    if fps is not None and timestamps is not None:
        raise SynthError("Give --fps or --timestamps, and not both.")
    given = read_frame_times(timestamps, config.time_unit, config.time_column) if timestamps else None
    if source.is_dir():  # All times are known, so images outside the range are never opened.
        paths, t_us = _timed_images(source, fps, given, config.pattern)
        inside = np.flatnonzero(_is_in_range(t_us - t_us.min(), config))
        _check_two_in_range(source, len(inside), t_us[-1] - t_us[0], config)
        footage = image_footage([paths[index] for index in inside])
        return _timed_blocks(source, footage, None, t_us[inside]), footage.transfer
    if config.pattern is not None:
        raise SynthError(f"--pattern chooses among a folder's images, and {source} is not a folder.")
    has_own_times = fps is None and given is None
    footage = open_footage(source, skip_to_us=round(config.from_s * 1e6) if has_own_times else 0)
    blocks = _timed_blocks(source, footage, fps, None if given is None else given.t_us)
    return _in_range(source, blocks, config) if config.from_s or config.to_s else blocks, footage.transfer
