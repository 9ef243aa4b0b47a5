"""Where the windows of a clip begin and end."""

import numpy as np

from synth.samples.options import Cuts


def needs_events(cuts: Cuts) -> bool:
    """Whether the number of windows depends on a clip's events, and not on its label times alone."""
    return cuts.count is not None and cuts.step_us is None


def count_windows(cuts: Cuts, label_us: np.ndarray, event_count: int) -> int:
    """How many whole windows a clip has."""
    if cuts.count and not cuts.step_us:
        return event_count // cuts.count
    return len(_end_times_us(cuts, label_us))


def _end_times_us(cuts: Cuts, label_us: np.ndarray) -> np.ndarray:
    step_us = cuts.step_us or cuts.duration_us
    if step_us is None:
        return label_us[1:]
    return np.arange(label_us[0] + (cuts.duration_us or step_us), label_us[-1] + 1, step_us)


def cut_windows(cuts: Cuts, label_us: np.ndarray, event_us: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and end of each window, (N, 2) each: as times in microseconds, and as indices of events.

    A window holds its start, and not its end.
    """
    if cuts.count and not cuts.step_us:
        stops = np.arange(cuts.count, len(event_us) + 1, cuts.count)
        ends_us = event_us[stops - 1] + 1
    else:
        ends_us = _end_times_us(cuts, label_us)
        stops = np.searchsorted(event_us, ends_us)

    if cuts.count:
        firsts = np.maximum(stops - cuts.count, 0)
        starts_us = np.full_like(ends_us, label_us[0])  # for a window that ends before there are enough events
        is_full = stops >= cuts.count
        starts_us[is_full] = event_us[firsts[is_full]]
    else:
        starts_us = ends_us - cuts.duration_us if cuts.duration_us else label_us[:-1]
        firsts = np.searchsorted(event_us, starts_us)
    return np.stack([starts_us, ends_us], axis=1), np.stack([firsts, stops], axis=1)
