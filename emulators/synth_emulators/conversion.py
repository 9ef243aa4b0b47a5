"""`synth emulate`: from a file of frames to a file of events, in flat memory."""

import itertools
import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from synth_core.events import events_to_host
from synth_core.formats.events import check_output, write_stream
from synth_core.formats.events.stream import EventStream
from synth_core.overlap import made_ahead
from synth_emulators.config import EmulationConfig, make_emulation_config
from synth_emulators.emulation import Emulation, Numbers, Sensor
from synth_emulators.sensor_window import sensor_window
from synth_emulators.timed_footage import open_timed_footage
from synth_emulators.transfer import HDR_TRANSFERS, assumed_transfer, type_name

log = logging.getLogger("synth")

_TRANSFERS = {"srgb": "sRGB", "linear": "linear", "hlg": "HLG", "pq": "PQ", "code": "0-255 values, taken as they are"}


def convert_footage(
    source: Path, out: Path, config: EmulationConfig, fps: float | None, timestamps: Path | None, overwrite: bool
) -> int:
    """Write the events of the frames in `source` to `out`, and give their number."""
    check_output(out, overwrite, inputs=[source, timestamps])
    blocks, stated_transfer = open_timed_footage(source, config.input, fps, timestamps)
    first = next(blocks)
    frames, t_us = first

    emulation = Emulation(config)
    # A sensor that takes 0-255 values takes any as they are, except for HDR's, which mean something else.
    if config.input.transfer == "auto" and (stated_transfer in HDR_TRANSFERS or not emulation.code_values):
        input_config = config.input.model_copy(update={"transfer": stated_transfer})
        emulation.config = config.model_copy(update={"input": input_config})
    transfer = assumed_transfer(type_name(frames), emulation.config.input.transfer, emulation.code_values)
    window = sensor_window(frames.shape[1:3], config.input)
    height, width = window.size
    log.info(
        "Taking the %dx%d %s frames as %s (input.transfer overrides that), for the sensor %s at %dx%d.",
        frames.shape[2], frames.shape[1], type_name(frames), _TRANSFERS[transfer], config.sensor.name, width, height,
    )  # fmt: skip
    params = {"seed": config.seed, "transfer": transfer, "sensor": emulation.sensor}
    params |= {"input": config.input.model_dump(), "window": window.box}
    notes = {"params": json.dumps(params)}
    # Reading, emulating and writing each have a thread.
    with (
        made_ahead(itertools.chain([first], blocks)) as read,
        made_ahead(map(events_to_host, emulation.run(read))) as events,
    ):
        stream = EventStream(width, height, events, int(t_us[0]), end_us=lambda: emulation.last_us, notes=notes)
        count = write_stream(out, stream, overwrite)
    duration_s = (emulation.last_us - t_us[0]) / 1e6
    log.info("Wrote %s events from %d frames (%.3f s) to %s.", f"{count:,}", emulation.frames, duration_s, out)
    return count


def emulate_file(
    source: str | os.PathLike,
    out: str | os.PathLike,
    *,
    fps: float | None = None,
    timestamps: str | os.PathLike | None = None,
    sensor: Sensor = None,
    seed: int = 0,
    interpolate: bool | None = None,
    size: Numbers = None,
    crop: Numbers = None,
    from_s: float | None = None,
    to_s: float | None = None,
    pattern: str | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> int:
    """Write the events of a video, a folder of images, a `.npy` stack or an `.aedat4`, and return their number.

    It is `synth emulate`, and takes any length in flat memory. Times come from `fps`, the file `timestamps`, or the
    source. `from_s` and `to_s` count from the first frame, and `pattern` chooses among a folder's images. `settings`
    holds any other keys, such as `{"input.transfer": "linear", "device": "cpu"}`. See `emulate` for the rest.
    """
    input_keys: dict[str, Any] = {"interpolate": interpolate, "size": size, "crop": crop, "pattern": pattern}
    input_keys |= {"from_s": from_s, "to_s": to_s}
    given = {f"input.{key}": value for key, value in input_keys.items() if value is not None}
    config = make_emulation_config({"seed": seed}, {"sensor": sensor} if sensor else {}, given, settings or {})
    return convert_footage(Path(source), Path(out), config, fps, Path(timestamps) if timestamps else None, overwrite)
