"""Cropping and resizing a user's frames to a sensor's size."""

from dataclasses import dataclass

import cv2
import numpy as np

from synth_core.errors import SynthError
from synth_emulators.config import InputConfig


@dataclass(frozen=True)
class SensorWindow:
    """The part of each frame that the sensor sees, and the sensor's size."""

    rows: slice
    columns: slice
    size: tuple[int, int]  # height, width

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The x, y, width and height of the part that is seen, in the frame's pixels."""
        return (
            self.columns.start,
            self.rows.start,
            self.columns.stop - self.columns.start,
            self.rows.stop - self.rows.start,
        )

    @property
    def resizes(self) -> bool:
        """Whether the sensor's pixels are other than the frame's."""
        return self.size[::-1] != self.box[2:]

    def resized(self, values: np.ndarray) -> np.ndarray:
        """A cropped frame at the sensor's size. A larger pixel gathers the light of all those that it covers."""
        shrinks = self.size[1] < values.shape[1]
        return cv2.resize(values, self.size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def sensor_window(frame_size: tuple[int, int], config: InputConfig) -> SensorWindow:
    """`input.crop`, and in its middle the largest part with the shape of `input.size`, so that nothing is stretched."""
    frame_height, frame_width = frame_size
    x, y, width, height = config.crop or (0, 0, frame_width, frame_height)
    if x + width > frame_width or y + height > frame_height:
        raise SynthError(
            f"The crop (x, y, width, height) = {config.crop} reaches outside the {frame_width}x{frame_height} frames."
        )
    sensor_width, sensor_height = config.size or (width, height)
    scale = min(width / sensor_width, height / sensor_height)
    seen_width, seen_height = max(1, round(sensor_width * scale)), max(1, round(sensor_height * scale))
    left, top = x + (width - seen_width) // 2, y + (height - seen_height) // 2
    return SensorWindow(slice(top, top + seen_height), slice(left, left + seen_width), (sensor_height, sensor_width))
