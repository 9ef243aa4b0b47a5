"""`synth preview` on an event file: a contact sheet and a video of the whole recording."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from synth.event_info import add_up
from synth_core.drawing.pictures import caption, contact_sheet, draw_events, write_picture
from synth_core.drawing.signature import refuse_to_replace_foreign
from synth_core.drawing.video import write_video
from synth_core.errors import SynthError
from synth_core.formats.events import ReadOptions, open_stream
from synth_core.formats.events.stream import EventWindows, in_time_order

_FPS = 30
_FRAME_COUNTS = (12, 600)  # A shorter recording is slowed down, and a longer one sped up.
_STILL_COUNT = 12
_SIDE_PX = (320, 640)  # Smaller sensors are enlarged, and larger ones shrunk.
_LARGEST_SENSOR_PX = 1 << 24


def preview_events(source: Path, folder: Path, options: ReadOptions) -> list[Path]:
    """Write a contact sheet and a video of a recording into `folder`, and return their paths."""
    sheet, video = (folder / f"{source.resolve().stem}-preview{suffix}" for suffix in (".png", ".mp4"))
    refuse_to_replace_foreign([sheet, video])
    stream = open_stream(source, options)
    totals = add_up(stream)
    width, height = stream.width or totals.width, stream.height or totals.height
    if not totals.count:
        raise SynthError(f"{source} has no events to show.")
    if width * height > _LARGEST_SENSOR_PX:
        raise SynthError(f"{source} has a sensor of {width}x{height}, which is too large to draw. Check --columns.")

    duration_us = totals.last_us - totals.first_us + 1
    frame_count = int(np.clip(round(duration_us / 1e6 * _FPS), *_FRAME_COUNTS))
    offsets_us = np.linspace(0, duration_us, frame_count, endpoint=False).astype(np.int64)
    length_us = min(-(-duration_us // frame_count), 1_000_000 // _FPS)
    still_numbers = np.linspace(0, frame_count - 1, _STILL_COUNT).round()
    scale = np.clip(max(width, height), *_SIDE_PX) / max(width, height)
    shown_size = max(1, round(width * scale)), max(1, round(height * scale))
    stills = []

    def frames() -> Iterator[np.ndarray]:
        windows = EventWindows(in_time_order(open_stream(source, options, quiet=True).blocks))
        for number, offset_us in enumerate(offsets_us):
            start_us = totals.first_us + offset_us
            events = windows.cut(start_us, start_us + length_us)
            picture = cv2.resize(draw_events(events, height, width), shown_size, interpolation=cv2.INTER_AREA)
            picture = caption(picture, f"{offset_us / 1e6:.3f} s: {len(events):,} events in {length_us / 1e3:.3g} ms")
            if number in still_numbers:
                stills.append(picture)
            yield picture

    write_video(video, frames(), _FPS)
    write_picture(sheet, contact_sheet(stills))
    return [sheet, video]
