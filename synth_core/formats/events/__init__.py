"""Event files. Times are never shifted, nothing is overwritten unasked, and what is in doubt is refused."""

from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.reading import Recording, as_recording, open_stream, read_events, sensor_size
from synth_core.formats.events.writing import check_output, convert, write_events, write_stream

__all__ = [
    "ReadOptions",
    "Recording",
    "as_recording",
    "check_output",
    "convert",
    "open_stream",
    "read_events",
    "sensor_size",
    "write_events",
    "write_stream",
]
