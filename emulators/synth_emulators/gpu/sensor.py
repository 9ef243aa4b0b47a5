"""Planning a sensor's steps. Its state, its events and their count stay on the device from block to block."""

from typing import Any

import numpy as np

from synth_core.gpu.arrays import DeviceArray
from synth_core.gpu.plan import Plan, Steps
from synth_emulators.kernels import pixel
from synth_emulators.kernels.gpu import sensing
from synth_emulators.native import initial_state, sensor_model, tiles_of_runs


class PlannedSensor:
    """One clip's sensor. Its outputs are `keys`, unsorted and with times from 0, and the `tally` of a `Block`.

    It drops the events after `last_us`, and those outside `columns`. If the tally passes `capacity`, some are lost.
    """

    def __init__(
        self, plan: Plan, sensor: dict[str, Any], size: tuple[int, int], capacity: int, last_us: int, columns: slice
    ) -> None:
        height, width = size
        self._pixels, self._limits = height * width, (last_us, columns.start, columns.stop)
        self._model, self._tiles_of_run = sensor_model(sensor, width), plan.resident(tiles_of_runs(height, width))
        self._drawn = initial_state(sensor, self._pixels)[sensing.DRAWN_ROWS, : self._pixels]
        self._state, self._clocks = plan.kept((pixel.ROWS, self._pixels)), plan.kept((self._pixels, 2), np.int64)
        self.keys, self.tally = plan.output((capacity,), np.int64), plan.output((2,), np.int64)

    def push(self, steps: Steps, frames: DeviceArray, t_us: np.ndarray, tiles: DeviceArray) -> None:
        """Add the steps for frames (N, H, W), the first of which is at time 0, or else was the last one pushed.

        `tiles` is their tile mask, or has no rows.
        """
        frames, is_first = frames.view((len(frames), self._pixels)), t_us[0] == 0
        starting = sensing.Starting(self._drawn, frames[0], self._state, self._clocks, self.tally)
        steps.add(sensing.start_pixel, self._pixels * is_first, starting)
        block = pixel.Block(
            model=self._model,
            frames=frames[1:],
            codes=None,
            value_of_code=None,
            t_us=t_us,
            tiles=tiles.view((len(tiles), tiles.shape[1] * tiles.shape[2]))[1:-1],
            tiles_of_run=self._tiles_of_run,
            state=self._state,
            clocks=self._clocks,
            starting=is_first,
            key_origin_us=0,
            keys=self.keys,
            tally=self.tally,
        )
        steps.add(sensing.sense_pixel, self._pixels, sensing.Sensing(block, *self._limits))
