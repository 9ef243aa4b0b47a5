"""Whether two backends made the same clip. They round differently, so a few pixels and events may differ."""

import numpy as np

from synth_core.clip import Clip

# How far a value may lie from the reference, in the field's own unit.
_TOLERANCES: dict[str, float] = {"gray": 1, "depth": 1e-3, "flow": 0.02, "person_box": 0.01}
_TOLERANCES |= dict.fromkeys(("silhouette", "parts", "instances", "flow_valid"), 0)
_TOLERANCES |= dict.fromkeys(("joints2d", "others_joints2d", "joints_visible", "landmarks_visible"), 0)
_MOST_VALUES_OFF = 0.002  # As a share. An edge can fall on the other side of a pixel's centre.
_MOST_EVENT_COUNT_OFF = 0.01
_MOST_EVENTS_UNMATCHED = 0.05


def _event_counts(clip: Clip) -> np.ndarray:
    """How many events there are of each label interval, polarity and pixel, flattened."""
    events = clip.events
    intervals = np.searchsorted(clip.t_us, events["t"])
    shape = (len(clip.t_us) + 1, 2, clip.height, clip.width)
    cells = np.ravel_multi_index((intervals, events["p"].astype(int), events["y"], events["x"]), shape)
    return np.bincount(cells, minlength=np.prod(shape))


def _event_disagreement(reference: Clip, clip: Clip) -> str | None:
    expected, found = len(reference.events), len(clip.events)
    if abs(found - expected) > _MOST_EVENT_COUNT_OFF * expected:
        return f"events: {found:,} in place of {expected:,}"
    unmatched = (_event_counts(clip) - _event_counts(reference)).clip(0).sum()
    if unmatched > _MOST_EVENTS_UNMATCHED * expected:
        return f"events: {unmatched / expected:.1%} have another pixel, polarity or interval"
    return None


def disagreements(reference: Clip, clip: Clip) -> list[str]:
    """A line for each field in which a clip differs by more than rounding explains. Both hold NumPy arrays."""
    found = [] if clip.params == reference.params else ["params: they differ"]
    for name, tolerance in _TOLERANCES.items():
        if reference[name] is None:
            continue
        values, expected = clip[name].astype(float), reference[name].astype(float)
        share_off = 1 - np.isclose(values, expected, rtol=0, atol=tolerance, equal_nan=True).mean()
        if share_off > _MOST_VALUES_OFF:
            found.append(f"{name}: {share_off:.1%} of the values differ")
    if reference.events is not None and (problem := _event_disagreement(reference, clip)):
        found.append(problem)
    return found
