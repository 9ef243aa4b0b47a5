"""`synth emulate`: from a file of frames to a file of events, in flat memory."""

import itertools
import json
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import events_to_host
from synth_core.formats.events import check_output, write_stream
from synth_core.formats.events.stream import EventStream
from synth_core.formats.footage import Footage, in_blocks, open_footage
from synth_core.formats.tables import read_numbers
from synth_core.overlap import made_ahead
from synth_core.progress import progress_bar
from synth_emulators.config import EmulationConfig, InputConfig
from synth_emulators.emulation import Emulation, TimedFrames, times_at_rate
from synth_emulators.transfer import assumed_transfer, type_name

log = logging.getLogger("synth")

_US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_TRANSFERS = {"srgb": "sRGB", "linear": "linear", "code": "0-255 values, taken as they are"}


def read_timestamps(path: Path, unit: str | None) -> np.ndarray:
    """Microseconds, from a text file with one time on each line. With no `unit`, they are seconds."""
    times = read_numbers(path, 1, "one time", np.longdouble)[:, 0]
    if unit is None and len(times) > 1 and (step := np.median(np.diff(times))) >= 1:
        raise SynthError(
            f"The times in {path} are {step:g} apart, which is unlikely to be seconds. "
            "Give their unit, as in --set input.time_unit=us (s, ms, us or ns)."
        )
    return np.round((times * _US_PER_UNIT[unit or "s"]).clip(-(2**62), 2**62)).astype(np.int64)


def _timed_blocks(
    source: Path, footage: Footage, fps: float | None, given_us: np.ndarray | None
) -> Iterator[TimedFrames]:
    done = 0
    with progress_bar(total=footage.count, unit="frame") as progress:
        for frames, recorded_us in in_blocks(footage):
            if given_us is not None:
                if len(t_us := given_us[done : done + len(frames)]) < len(frames):
                    raise SynthError(f"{source} has more frames than the {len(given_us)} times in --timestamps.")
            elif fps is not None:
                t_us = times_at_rate(fps, done, len(frames))
            elif None in recorded_us:
                raise SynthError(f"{source} does not say when its frames were taken. Give --fps or --timestamps.")
            else:
                t_us = np.array(recorded_us)
            yield frames, t_us
            done += len(frames)
            progress.update(len(frames))
    if given_us is not None and done < len(given_us):
        raise SynthError(f"{source} has {done} frames, and --timestamps has {len(given_us)} times.")
    if not done:
        raise SynthError(f"{source} holds no frames.")


def emulate_file(
    source: Path, out: Path, config: EmulationConfig, fps: float | None, timestamps: Path | None, overwrite: bool
) -> None:
    """Write the events of the frames in `source` to `out`. Times come from `fps`, `timestamps` or the source."""
    if fps is not None and timestamps is not None:
        raise SynthError("Give --fps or --timestamps, and not both.")
    check_output(out, overwrite)
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in (source, timestamps)):
        raise SynthError(f"{out} is also the input, which would be lost. Choose another --out.")
    footage = open_footage(source)
    given_us = read_timestamps(timestamps, config.input.time_unit) if timestamps else None
    blocks = _timed_blocks(source, footage, fps, given_us)
    first = next(blocks)
    frames, t_us = first

    emulation = Emulation(config)
    if config.input.transfer == "auto" and not emulation.code_values:
        input_config = InputConfig.model_validate({"transfer": footage.transfer})
        emulation.config = config.model_copy(update={"input": input_config})
    transfer = assumed_transfer(type_name(frames), emulation.config.input.transfer, emulation.code_values)
    height, width = frames.shape[1:3]
    log.info(
        "Taking the %dx%d %s frames as %s (input.transfer overrides that), for the sensor %s.",
        width, height, type_name(frames), _TRANSFERS[transfer], config.sensor.name,
    )  # fmt: skip
    notes = {"params": json.dumps({"seed": config.seed, "transfer": transfer, "sensor": emulation.sensor})}
    # Reading, emulating and writing each have a thread.
    with (
        made_ahead(itertools.chain([first], blocks)) as read,
        made_ahead(map(events_to_host, emulation.run(read))) as events,
    ):
        stream = EventStream(width, height, events, int(t_us[0]), end_us=lambda: emulation.last_us, notes=notes)
        count = write_stream(out, stream, overwrite)
    duration_s = (emulation.last_us - t_us[0]) / 1e6
    log.info("Wrote %s events from %d frames (%.3f s) to %s.", f"{count:,}", emulation.frames, duration_s, out)
