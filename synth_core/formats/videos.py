"""Decoding a video into gray frames, the way up and in the order that a player shows them."""

import contextlib
import functools
import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from synth_core.errors import SynthError
from synth_core.hdr import LUMINANCE_WEIGHTS, hdr_to_linear, linear_to_hdr

TimedFrame = tuple[np.ndarray, int | None]  # with its time in microseconds, where the file has one

_TRANSFER_OF_TAG = {8: "linear", 16: "pq", 18: "hlg"}  # by the numbers of ITU-T H.273
_UNTIMED_CONTAINERS = ("avi", "asf")  # They store when each frame is decoded, and not when it is shown.
_DEEPEST_REORDERING = 16  # frames, in H.264 and H.265
_SEEK_MARGIN_US = 2_000_000  # Seeking goes by decoding times, and the first frames after it may be incomplete.
_BT709_TAG, _FULL_RANGE_TAG = 1, 2
_BT709_WEIGHTS = 0.2126, 0.7152, 0.0722
_WHITE, _NO_CHROMA = 65_535, 128 << 8
# In 16 bits: black, the span of luma, and that of chroma.
_VIDEO_LEVELS, _FULL_LEVELS = (16 << 8, 219 << 8, 224 << 8), (0, _WHITE, _WHITE)


class VideoInfo(NamedTuple):
    """What a video's header says."""

    frame_count: int | None
    bits: int
    transfer: str  # `auto` where the type of the gray values says it all


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream. A playlist cannot reach the network."""
    with path.open("rb") as file, av.open(file, options={"protocol_whitelist": "file"}) as container:
        yield container, container.streams.video[0]


def _why_unopened(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(16)
    if start[4:8] == b"ftyp":
        return "is an MP4 or MOV file with no usable index, as when its recording or copying was cut off. Copy it again"
    if start.startswith((b"RIFF", b"\x1a\x45\xdf\xa3")):  # AVI and Matroska
        return "begins as a video, but its header is damaged or its codec unknown. Copy or encode it again"
    return f"is not a video: it begins with {start!r}. Give a video, a folder of images or a .npy stack"


def video_info(path: Path) -> VideoInfo:
    """Read a video's header. Raises if this is no video."""
    try:
        with _opened(path) as (_, stream):
            codec = stream.codec_context
            bits, count, tag = codec.format.components[0].bits, stream.frames, codec.color_trc
    except IndexError:
        raise SynthError(f"{path} has no video track.") from None
    except (av.FFmpegError, AttributeError):
        raise SynthError(f"{path} {_why_unopened(path)}.") from None
    return VideoInfo(count or None, bits, _TRANSFER_OF_TAG.get(tag, "srgb" if 8 < bits < 16 else "auto"))


@functools.cache
def _linear_of_code(curve: str) -> np.ndarray:
    return hdr_to_linear(np.arange(_WHITE + 1) / _WHITE, curve).astype(np.float32)


def _rgb_codes(frame: Any) -> np.ndarray:
    """(H, W, 3) uint16. FFmpeg's own conversion from YCbCr is 0.4% low, which PQ makes 4% of the light."""
    if frame.format.is_rgb:
        return frame.to_ndarray(format="rgb48le")
    red, green, blue = _BT709_WEIGHTS if frame.colorspace == _BT709_TAG else LUMINANCE_WEIGHTS.tolist()
    red_scale, blue_scale = 2 * (1 - red), 2 * (1 - blue)
    matrix = np.array(
        [[1, 0, red_scale], [1, -blue_scale * blue / green, -red_scale * red / green], [1, blue_scale, 0]]
    )
    black, luma_span, chroma_span = _FULL_LEVELS if frame.color_range == _FULL_RANGE_TAG else _VIDEO_LEVELS
    matrix *= _WHITE / np.array([luma_span, chroma_span, chroma_span])
    offset = -matrix @ [black, _NO_CHROMA, _NO_CHROMA]
    ycbcr = frame.to_ndarray(format="yuv444p16le")
    return cv2.transform(ycbcr, np.column_stack([matrix, offset]))  # It clips to the type's range.


def _gray(frame: Any, info: VideoInfo) -> np.ndarray:
    """The frame's luma. For HDR, it is the luminance, encoded by the video's curve."""
    if info.transfer not in ("hlg", "pq") or len(frame.format.components) == 1:
        return frame.to_ndarray(format="gray16le" if info.bits > 8 else "gray")
    # These curves are so steep that luma would make a pure colour many times too dark.
    linear_rgb = _linear_of_code(info.transfer)[_rgb_codes(frame)]
    luminance = cv2.transform(linear_rgb, LUMINANCE_WEIGHTS[None])
    return (linear_to_hdr(luminance, info.transfer).clip(0, 1) * _WHITE + 0.5).astype(np.uint16)


def _as_shown(image: np.ndarray, frame: Any) -> np.ndarray:
    """The image, turned and mirrored by the frame's display matrix, to the nearest quarter turn."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    (x_to_x, x_to_y, _), (y_to_x, y_to_y, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    along_x, along_y = x_to_x, y_to_y
    if abs(x_to_y) > abs(x_to_x):
        image, along_x, along_y = image.T, y_to_x, x_to_y
    return image[:: -1 if along_y < 0 else 1, :: -1 if along_x < 0 else 1]


def _decoded(path: Path, container: Any, stream: Any) -> Iterator[Any]:
    packets = 0
    try:
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise SynthError(f"{path} is cut off or damaged after {packets} frames. Copy or encode it again.")
            packets += packet.size > 0
            yield from packet.decode()
    except av.FFmpegError as error:
        raise SynthError(f"{path} is damaged after {packets} frames ({error.strerror}). Encode it again.") from None


def _timed_by_decoding(frames: Iterable[Any], stream: Any) -> Iterator[tuple[Any, int]]:
    """Each frame with the tick at which it leaves the decoder. The last few have none, and go on at the usual rate."""
    usual_step = max(1, round(1 / (stream.guessed_rate * stream.time_base))) if stream.guessed_rate else 1
    tick = 0
    for frame in frames:
        tick = tick + usual_step if frame.dts is None else frame.dts
        yield frame, tick


def _timed_by_showing(frames: Iterable[Any]) -> Iterator[tuple[Any, int | None]]:
    """Each frame with its own tick. A copy of an AVI's stream has them in the order of decoding, so they are sorted."""
    waiting: deque[Any] = deque()
    ticks: list[int] = []
    for frame in frames:
        if frame.pts is None:
            yield from ((earlier, heapq.heappop(ticks)) for earlier in waiting)
            waiting.clear()
            yield frame, None
            continue
        waiting.append(frame)
        heapq.heappush(ticks, frame.pts)
        if len(waiting) > _DEEPEST_REORDERING:
            yield waiting.popleft(), heapq.heappop(ticks)
    yield from ((frame, heapq.heappop(ticks)) for frame in waiting)


def video_frames(path: Path, info: VideoInfo, skip_to_us: int = 0) -> Iterator[TimedFrame]:
    """The gray frames, with times from the first one's. Those between it and `skip_to_us` may be left out."""
    with _opened(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        us_per_tick = stream.time_base * 1_000_000

        def from_here_on() -> Iterator[tuple[Any, int | None]]:
            frames = _decoded(path, container, stream)
            is_untimed = container.format.name in _UNTIMED_CONTAINERS
            return _timed_by_decoding(frames, stream) if is_untimed else _timed_by_showing(frames)

        def converted(frame: Any, tick: int | None) -> TimedFrame:
            t_us = None if tick is None or first_tick is None else round((tick - first_tick) * us_per_tick)
            return _as_shown(_gray(frame, info), frame), t_us

        timed = from_here_on()
        first_frame, first_tick = next(timed, (None, None))
        if first_frame is None:
            return
        yield converted(first_frame, first_tick)
        # Only a file with an index seeks to a key frame before the time. In others, such as MPEG-TS, we decode on.
        has_index = {"mov", "matroska", "avi"} & set(container.format.name.split(","))
        if has_index and first_tick is not None and skip_to_us > _SEEK_MARGIN_US:
            container.seek(first_tick + round((skip_to_us - _SEEK_MARGIN_US) / us_per_tick), stream=stream)
            timed = from_here_on()
        for frame, tick in timed:
            if tick is None or first_tick is None or (tick - first_tick) * us_per_tick >= skip_to_us or not skip_to_us:
                yield converted(frame, tick)
