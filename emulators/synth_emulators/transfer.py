"""From a user's pixel values to what a sensor takes: linear radiance, or v2e's 0-255 values."""

import functools

import cv2
import numpy as np

from synth_core.backend import Backend, Buffer
from synth_core.color import linear_to_srgb, srgb_to_linear
from synth_core.errors import SynthError
from synth_core.hdr import LUMINANCE_WEIGHTS, hdr_to_linear

HDR_TRANSFERS = ("hlg", "pq")
_WHITE = {"uint8": 255, "uint16": 65_535, "float16": 1, "bfloat16": 1, "float32": 1, "float64": 1}
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # as OpenCV has them, so that arrays and files agree


def type_name(frames: Buffer) -> str:
    """The name of an array's or tensor's type, such as `uint8`. Raises for one with no known white."""
    name = frames.dtype.name if isinstance(frames, np.ndarray) else str(frames.dtype).removeprefix("torch.")
    if name not in _WHITE:
        raise SynthError(f"Frames of type {name} do not say what white is. Convert them to uint8, uint16 or float32.")
    return name


def assumed_transfer(kind: str, transfer: str, code_values: bool) -> str:
    """`srgb`, `linear`, `hlg`, `pq`, or `code` for 0-255 values that go to the sensor as they are."""
    if transfer != "auto":
        return transfer
    if code_values:
        return "code"
    return "srgb" if kind == "uint8" else "linear"


def _convert(values: Buffer, kind: str, transfer: str, code_values: bool) -> Buffer:
    if transfer == "code":
        return values / 257 if kind == "uint16" else values  # 65,535 becomes 255.
    values = values if _WHITE[kind] == 1 else values / _WHITE[kind]
    if transfer in HDR_TRANSFERS:
        values = hdr_to_linear(values, transfer)
    if not code_values:
        return srgb_to_linear(values) if transfer == "srgb" else values
    # The encoding clips, and would hide negative radiance from the sensor's check.
    return 255 * (values if transfer == "srgb" else linear_to_srgb(values) + values.clip(None, 0))


@functools.cache
def _table(transfer: str, code_values: bool) -> np.ndarray:
    """The converted value of each 8-bit one."""
    return _convert(np.arange(256, dtype=np.float32), "uint8", transfer, code_values).astype(np.float32)


def value_table(frames: Buffer, transfer: str, code_values: bool, backend: Backend) -> np.ndarray | None:
    """For gray 8-bit frames on the CPU, the sensor's value of each of the 256 codes. None for other frames."""
    if type_name(frames) != "uint8" or frames.ndim != 3 or backend.name != "cpu":
        return None
    return _table(assumed_transfer("uint8", transfer, code_values), code_values)


def to_sensor_values(frames: Buffer, transfer: str, code_values: bool, backend: Backend) -> Buffer:
    """(N, H, W) or RGB (N, H, W, 3), to (N, H, W) float32 on the backend."""
    kind = type_name(frames)
    transfer = assumed_transfer(kind, transfer, code_values)
    frames = backend.put(frames.float() if kind == "bfloat16" else frames)
    if (table := value_table(frames, transfer, code_values, backend)) is not None:
        return cv2.LUT(frames.reshape(-1, frames.shape[2]), table).reshape(frames.shape)
    frames = backend.cast(frames, np.float32)
    if frames.ndim == 4 and transfer in HDR_TRANSFERS:  # Luma would make a pure colour many times too dark.
        linear_rgb = backend.cast(_convert(frames, kind, transfer, code_values=False), np.float32)
        frames, kind, transfer = backend.matmul(linear_rgb, backend.put(LUMINANCE_WEIGHTS)), "float32", "linear"
    elif frames.ndim == 4:
        frames = backend.matmul(frames, backend.put(_LUMA_WEIGHTS))
    return backend.cast(_convert(frames, kind, transfer, code_values), np.float32)
