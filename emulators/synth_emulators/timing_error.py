"""How far apart two streams of events are, by a measure that sees when each event comes."""

import numpy as np

from synth_core.events import Events, events_to_host


def timing_error_ms(events: Events, truth: Events, end_us: int) -> float:
    """The area between the two streams' running counts of ON less OFF events, summed over pixels, up to `end_us`.

    It is the earth mover's distance in time: an event that is 3 ms late adds 3, and one too many adds the time until
    the end, or until another cancels it. It has no bins and no constants.
    """
    both = [events_to_host(stream) for stream in (events, truth)]
    pixel = np.concatenate([stream["y"].astype(np.int64) << 16 | stream["x"] for stream in both])
    t_us = np.concatenate([stream["t"] for stream in both]).clip(None, end_us)
    step = np.concatenate([np.where(stream["p"], sign, -sign) for stream, sign in zip(both, (1, -1))])
    order = np.lexsort((t_us, pixel))
    pixel, t_us, step = pixel[order], t_us[order], step[order]

    is_first, is_last = np.diff(pixel, prepend=-1) != 0, np.diff(pixel, append=-1) != 0
    total = np.cumsum(step)
    total_before_pixel = (total - step)[is_first][np.cumsum(is_first) - 1]
    until_us = np.where(is_last, end_us, np.roll(t_us, -1))
    return float((np.abs(total - total_before_pixel) * (until_us - t_us)).sum() / 1000)
