"""Keeping the number of events within what memory holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from synth_core.errors import SynthError
from synth_core.settings import bounds

HOT_RATE_SIGMA = 0.7  # Hot pixels' rates are log-normal about `hot_hz`, with this spread in natural-log units.


def noise_hz(sensor: Mapping[str, Any]) -> float:
    """The noise events a pixel a second that a sensor asks for: in the dark, and at the top of each range."""
    leak_hz, shot_hz, hot_hz, hot_fraction = (
        bounds(sensor[key])[1] for key in ("leak_hz", "shot_hz", "hot_hz", "hot_fraction")
    )
    mean_hot_hz = hot_hz * math.exp(HOT_RATE_SIGMA**2 / 2)
    return leak_hz + shot_hz + hot_fraction * mean_hot_hz


def check_noise(sensor: Mapping[str, Any], pixels: int, duration_s: float, limit: int, span: str) -> None:
    """Refuse noise that alone would pass `limit` events. `span` names the duration, as in "in a clip"."""
    expected = noise_hz(sensor) * pixels * duration_s
    if expected > limit:
        raise SynthError(
            f"The sensor's noise asks for {expected:,.0f} events {span} ({pixels:,} pixels for {duration_s:.3g} s), "
            f"which is past the limit of {limit:,} events. "
            "Lower sensor.shot_hz, sensor.leak_hz, or sensor.hot_hz and sensor.hot_fraction."
        )


@dataclass
class EventBudget:
    """Counts an emulator's events. Once they pass `most_kept`, the emulator goes on counting and stores no more."""

    most_kept: float = math.inf
    count: int = 0
    exceeded: bool = False

    def has_room_for(self, events: int) -> bool:
        """Whether this many more events would be stored."""
        return not self.exceeded and self.count + events <= self.most_kept

    def spend(self, events: int) -> None:
        """Count this many more events, stored or not."""
        self.exceeded = not self.has_room_for(events)
        self.count += events
