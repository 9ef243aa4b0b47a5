"""Reading events from ROS 1 and ROS 2 bags.

`rosbags` reads the bag. We read the messages' bytes ourselves, since it would make a Python object of each event, and
many bags lack the messages' definitions.
"""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import make_events
from synth_core.formats.events import raw
from synth_core.formats.events.kernels import evt
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.records import bits
from synth_core.formats.events.stream import EventStream, Origin, in_large_blocks
from synth_core.formats.events.time_units import to_microseconds

_EVENTS_AT_ONCE = 1 << 16
# These hold encoded bytes. Any other EventArray holds a list of events, as that of dvs_msgs does.
_PACKET_TYPES = ("event_camera_msgs/msg/EventPacket", "event_array_msgs/msg/EventArray")
_LISTED_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("seconds", "<u4"), ("nanoseconds", "<u4"), ("p", "u1")])
_ROS2_EVENT_STRIDE = 16
_MONO_EVENT = np.dtype([("offset_ns", "<u4"), ("x", "<u2"), ("y_and_p", "<u2")])
_LIBCAER_EVENT = np.dtype([("address", "<u4"), ("t_us", "<i4")])
_LIBCAER_WRAP_US = 1 << 31
_EVT3_KIND_OF_LIBCAER = np.array(
    [evt.TIME_HIGH, evt.TIME_LOW, evt.ROW, evt.COLUMN, evt.VECTOR_BASE, evt.VECTOR_8, *[evt.UNUSED_KIND] * 10], "<u2"
)
_CDR_LITTLE_ENDIAN = b"\x00\x01"
_CDR_PREFIX_BYTES = 4


class _Message:
    """A message's fields, read in turn. ROS 1 packs them, and ROS 2 aligns each to its own size."""

    def __init__(self, data: bytes, is_ros1: bool) -> None:
        if not is_ros1 and data[:2] != _CDR_LITTLE_ENDIAN:
            raise SynthError("its messages are not in little-endian CDR")
        self._data, self._is_ros1, self._place = data if is_ros1 else data[_CDR_PREFIX_BYTES:], is_ros1, 0
        for _ in range(3 if is_ros1 else 2):  # The header has a count in ROS 1, and then a time and a frame's name.
            self._number("I")
        self._bytes()
        self.height, self.width = self._number("I"), self._number("I")

    def _number(self, code: str) -> int:
        size_bytes = struct.calcsize(f"<{code}")
        start = self._place if self._is_ros1 else self._place + -self._place % size_bytes
        self._place = start + size_bytes
        if self._place > len(self._data):
            raise SynthError("one of its messages is cut off")
        return struct.unpack_from(f"<{code}", self._data, start)[0]

    def _bytes(self) -> bytes:
        length = self._number("I")
        self._place += length
        if self._place > len(self._data):
            raise SynthError("one of its messages is cut off")
        return self._data[self._place - length : self._place]

    def listed_events(self) -> np.ndarray:
        """The rest of an `EventArray`."""
        count = self._number("I")
        stride = _LISTED_EVENT.itemsize if self._is_ros1 else _ROS2_EVENT_STRIDE
        spare_bytes = len(self._data) - self._place - count * stride
        padding_bytes = stride - _LISTED_EVENT.itemsize  # The last event need not have it.
        if not -padding_bytes <= spare_bytes <= 0:
            raise SynthError("its EventArray is not laid out as that of dvs_msgs, with x, y, ts and polarity")
        listed = np.ndarray(count, _LISTED_EVENT, self._data, self._place, (stride,))
        x, y = listed["x"], listed["y"]
        if not self._is_ros1 and count > 1:
            # After the first, an event's x and y follow the last polarity, and the padding comes before its time.
            later = np.ndarray((count - 1, 2), "<u2", self._data, self._place + stride - 2, (stride, 2))
            x, y = np.concatenate([[[x[0], y[0]]], later]).T
        t_us = listed["seconds"].astype(np.int64) * 1_000_000 + to_microseconds(listed["nanoseconds"], "ns")
        return make_events({"x": x, "y": y, "t": t_us, "p": listed["p"] > 0})

    def packet(self) -> tuple[int, str, bytes]:
        """The rest of an `EventPacket`: its time base in nanoseconds, its encoding, and its bytes."""
        self._number("Q")  # a count
        base_ns, encoding = self._number("q"), self._bytes().rstrip(b"\0").decode(errors="replace")
        if self._number("B"):
            raise SynthError("its events are big-endian")
        return base_ns, encoding, self._bytes()


def _libcaer_as_evt3(data: bytes) -> bytes:
    """libcaer_cmp is EVT 3.0 with other numbers for the kinds of word, x and y swapped, and a clock for each packet."""
    words = np.frombuffer(data, "<u2")
    renamed = _EVT3_KIND_OF_LIBCAER[words >> 12] << 12 | words & 0xFFF
    return np.concatenate([[evt.TIME_HIGH << 12, evt.TIME_LOW << 12], renamed]).astype("<u2").tobytes()


def _packet_events(message: _Message, evt3: raw.Decoder) -> Iterator[np.ndarray]:
    base_ns, encoding, data = message.packet()
    if encoding == "evt3":
        yield from evt3.decode(data)
    elif encoding == "mono":
        mono = np.frombuffer(data, _MONO_EVENT)
        t_us = to_microseconds(base_ns + mono["offset_ns"].astype(np.int64), "ns")
        yield make_events({"x": mono["x"], "y": mono["y_and_p"] & 0x7FFF, "t": t_us, "p": mono["y_and_p"] >> 15})
    elif encoding == "libcaer":
        packed = np.frombuffer(data, _LIBCAER_EVENT)
        low_us = packed["t_us"].astype(np.int64)
        wraps = np.cumsum(np.diff(low_us, prepend=low_us[:1]) < -_LIBCAER_WRAP_US // 2)
        t_us = to_microseconds(base_ns + 1000 * (low_us + wraps * _LIBCAER_WRAP_US), "ns")
        masks = {"x": 0x7FFF << 17, "y": 0x7FFF << 2, "p": 1 << 1}
        yield make_events({name: bits(packed["address"], mask) for name, mask in masks.items()} | {"t": t_us})
    elif encoding == "libcaer_cmp":
        for events in evt3.decode(_libcaer_as_evt3(data)):
            t_us = to_microseconds(base_ns + 1000 * events["t"], "ns")
            yield make_events({"x": events["y"], "y": events["x"], "t": t_us, "p": events["p"]})
    else:
        raise SynthError(f"its events are encoded as {encoding[:40]!r}, and not as evt3, mono, libcaer or libcaer_cmp")


@contextlib.contextmanager
def _open_bag(path: Path, is_ros1: bool) -> Iterator[Any]:
    from rosbags import rosbag1, rosbag2

    try:
        with (rosbag1 if is_ros1 else rosbag2).Reader(path) as bag:
            yield bag
    except SynthError:
        raise
    except Exception as error:  # Its own errors, and those of SQLite and of each decompressor, share no class.
        raise ValueError(error) from None


def read(path: Path, options: ReadOptions) -> EventStream:
    """Open a `.bag`, `.db3` or `.mcap` file, or a ROS 2 bag's folder, as a stream. Each topic of events is a view."""
    options.refuse_layout("A ROS message")
    is_ros1 = path.is_file() and path.suffix.lower() == ".bag"
    with _open_bag(path, is_ros1) as bag:
        types = {connection.topic: connection.msgtype or "" for connection in bag.connections}
    topics = sorted(topic for topic, name in types.items() if name.endswith(("/EventArray", "/EventPacket")))
    if not topics:
        found = ", ".join(f"{topic} ({name})" for topic, name in types.items()) or "none"
        raise SynthError(f"it has no topic of the type EventArray or EventPacket. Its topics are {found}")
    topics.sort(key=lambda topic: "trigger" in topic)
    topic = topics[options.pick_view(topics)]
    origin = Origin(f"ROS {1 if is_ros1 else 2} bag, {types[topic]}", topics, topic, is_from_camera=True)
    origin.left_out.extend(other for other in types if other not in topics)

    def messages() -> Iterator[_Message]:
        with _open_bag(path, is_ros1) as bag:
            connections = [connection for connection in bag.connections if connection.topic == topic]
            for _, _, data in bag.messages(connections):
                yield _Message(bytes(data), is_ros1)

    def blocks() -> Iterator[np.ndarray]:
        evt3 = raw.Decoder(raw.EVT3)
        for message in messages():
            if types[topic] in _PACKET_TYPES:
                yield from _packet_events(message, evt3)
            else:
                yield message.listed_events()
        evt3.report(origin)

    first = next(messages(), None)
    size = (first.width, first.height) if first else (0, 0)
    return EventStream(*size, in_large_blocks(blocks(), _EVENTS_AT_ONCE), origin=origin)
