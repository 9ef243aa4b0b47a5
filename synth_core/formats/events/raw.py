"""Reading Prophesee's `.raw`: a header, and then words of EVT 2.0, 2.1 or 3.0.

We decode them ourselves, as OpenEB does. faery has no EVT 2.1, keeps events that have no time yet, and takes no bytes
from a ROS message.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE
from synth_core.formats.events.kernels import evt
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.prophesee_header import number, read_header, stated_size
from synth_core.formats.events.stream import EventStream, Origin

EVT2, EVT21, EVT21_LEGACY, EVT3 = "EVT 2.0", "EVT 2.1", "EVT 2.1 (legacy word order)", "EVT 3.0"
_WORD_BYTES = {EVT21: 8, EVT21_LEGACY: 8, EVT2: 4, EVT3: 2}  # The narrowest fits the most data, so it is tried last.
_ENCODING_OF_NAME = {"evt2": EVT2, "2.0": EVT2, "evt21": EVT21, "2.1": EVT21, "evt3": EVT3, "3.0": EVT3}
_BYTES_AT_ONCE = 1 << 20
_EVENTS_AT_ONCE = 1 << 18
_MOST_UNKNOWN_SHARE = 0.01

# Before Metavision 4, a header gave no size, and only the number of the camera's system.
_VGA_SYSTEMS = (0x15, 0x17, 0x19, 0x1C, 0x1D, 0x21, 0x22, 0x23, 0x28, 0x29, 0x97, 0x99, 0xA1, 0xA2)
_HD_SYSTEMS = (0x1A, 0x1E, 0x1F, 0x27, 0x2E, 0x30, 0x31, 0x32)
_SIZE_OF_SYSTEM = {str(system): (640, 480) for system in _VGA_SYSTEMS} | {
    str(system): (1280, 720) for system in _HD_SYSTEMS
}


def _words_and_masks(data: bytes, encoding: str) -> tuple[np.ndarray, np.ndarray]:
    """The words that have a kind in their top bits, and for EVT 2.1 the other half of each."""
    data = data[: len(data) - len(data) % _WORD_BYTES[encoding]]
    words = np.frombuffer(data, "<u2" if encoding == EVT3 else "<u4")
    if encoding in (EVT2, EVT3):
        return words, words[:0]
    masks, words = (np.frombuffer(half.tobytes(), "<u4") for half in (words[::2], words[1::2]))
    return (words, masks) if encoding == EVT21 else (masks, words)


def _may_be(data: bytes, encoding: str) -> bool:
    """Whether nearly all words are of kinds that the encoding has, and some of them are times."""
    words, masks = _words_and_masks(data, encoding)
    kinds = words >> (8 * words.itemsize - 4)
    unknown_count = np.count_nonzero(~np.isin(kinds, evt.EVT3_KINDS if encoding == EVT3 else evt.EVT2_KINDS))
    is_time = kinds == evt.TIME_HIGH
    times_have_masks = len(masks) > 0 and 2 * np.count_nonzero(masks[is_time]) > np.count_nonzero(is_time)
    return bool(unknown_count <= _MOST_UNKNOWN_SHARE * len(words) and is_time.any() and not times_have_masks)


def _encoding(header: dict[str, str], start: bytes) -> str:
    """As the header says, or else as the first words show."""
    name = header.get("format") or header.get("evt")
    if name is not None and name not in _ENCODING_OF_NAME:
        raise SynthError(f"its events are encoded as {name.upper()[:40]}, and only EVT 2.0, 2.1 and 3.0 are read")
    stated = _ENCODING_OF_NAME.get(name or "")
    if stated == EVT21 and header.get("endianness") == "legacy":
        stated = EVT21_LEGACY
    possible = [encoding for encoding in _WORD_BYTES if _may_be(start, encoding)]
    if stated and (stated in possible or not possible):
        return stated
    if stated == EVT21 and "endianness" not in header and EVT21_LEGACY in possible:
        return EVT21_LEGACY
    if stated:
        raise SynthError(f"its header says {stated}, and its data looks like {possible[0]}. Mend the header")
    if not possible and (start or not header):
        raise SynthError("it has no `% evt` or `% format` line, and its data is none of EVT 2.0, 2.1 and 3.0")
    return possible[0] if possible else EVT3


class Decoder:
    """Decodes the words of one recording, as they come."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._state = evt.new_state()
        self._word_count = 0

    def decode(self, data: bytes) -> Iterator[np.ndarray]:
        """The events of the next words. Raises if many are not of this encoding."""
        words, masks = _words_and_masks(data, self._encoding)
        self._word_count += len(words)
        while len(words):
            events = np.empty(min(len(words), _EVENTS_AT_ONCE) + evt.MOST_EVENTS_PER_WORD, EVENT_DTYPE)
            if self._encoding == EVT3:
                used, count = evt.decode_evt3(words, self._state, events)
            else:
                used, count = evt.decode_evt2(words, masks, self._state, events)
            if self._state[evt.UNKNOWN_WORDS] > _MOST_UNKNOWN_SHARE * self._word_count:
                raise SynthError(f"it is damaged: many of its words are not {self._encoding}")
            words, masks = words[used:], masks[used:]
            yield events[:count]

    def report(self, origin: Origin) -> None:
        """Note what was passed over."""
        if count := self._state[evt.UNKNOWN_WORDS]:
            origin.warnings.append(f"is damaged: {count:,} of its words are not {self._encoding}, and are left out.")
        if count := self._state[evt.UNTIMED_WORDS]:
            origin.left_out.append(f"{count:,} words of events before the first time word")
        if count := self._state[evt.TRIGGERS]:
            origin.left_out.append(f"{count:,} triggers")


def read(path: Path, options: ReadOptions) -> EventStream:
    """Open a `.raw` file as a stream."""
    options.refuse_layout("Prophesee's RAW")
    with path.open("rb") as file:
        header = read_header(file)
        header_bytes = file.tell()
        encoding = _encoding(header, file.read(_BYTES_AT_ONCE))
    start_us = number(header, "t0")  # as faery and we write it, for a clock that is far from zero
    origin = Origin(f"Prophesee RAW, {encoding}", is_from_camera=True)
    if (path.stat().st_size - header_bytes) % _WORD_BYTES[encoding]:
        origin.warnings.append("is cut off in the middle of a word, which is left out.")

    def blocks() -> Iterator[np.ndarray]:
        decoder = Decoder(encoding)
        with path.open("rb") as file:
            file.seek(header_bytes)
            while data := file.read(_BYTES_AT_ONCE):
                for events in decoder.decode(data):
                    if start_us:
                        events["t"] += start_us
                    yield events
        decoder.report(origin)

    size = stated_size(header)
    if not all(size) and header.get("integrator_name", "prophesee") == "prophesee":
        size = _SIZE_OF_SYSTEM.get(header.get("system_id", ""), (0, 0))
    return EventStream(*size, blocks(), origin=origin)
