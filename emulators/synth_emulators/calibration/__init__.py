"""`synth calibrate`: a sensor's config from a recording."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.drawing.figures import write_figure
from synth_core.drawing.signature import refuse_to_replace_foreign
from synth_core.errors import SynthError
from synth_core.events import join_events
from synth_core.files import refuse_to_replace, written_atomically
from synth_core.formats.events import ReadOptions, Recording, as_recording, open_stream
from synth_core.formats.recorded_frames import RecordedFrame, recorded_frames
from synth_emulators.calibration import noise
from synth_emulators.calibration.plot import comparison
from synth_emulators.calibration.thresholds import thresholds
from synth_emulators.config import SENSOR_PRESETS, make_emulation_config
from synth_emulators.emulation import Emulation

PRESET = "davis346"  # gives whatever cannot be estimated
_FEWEST_EVENTS = 100
# Of a long recording, only this much is read.
_MOST_EVENTS = 20_000_000
_MOST_FRAME_PIXELS = 30_000_000
_LONGEST_S = 60.0
_FRAME_MARGIN_US = 2000  # A frame this near to the first or last event still counts.
_NEVER_ESTIMATED = ("cutoff_hz", "latency_us", "jitter_us", "threshold_sigma", "noise_spread_decades", "dead_fraction")


@dataclass
class Calibration:
    """What a recording says about its sensor's keys, and what it cannot say."""

    values: dict[str, float] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)  # keys, to the reason
    remarks: list[str] = field(default_factory=list)

    @property
    def sensor(self) -> dict[str, Any]:
        """The `sensor` section of a config, with values to four digits."""
        return {"name": PRESET} | {key: float(f"{value:.4g}") for key, value in self.values.items()}

    def to_toml(self) -> str:
        """A config file, with the remarks and what is unknown as comments."""
        lines = ["[sensor]", f'name = "{PRESET}"  # gives every key that is not set here']
        lines += [f"{key} = {value}" for key, value in self.sensor.items() if key != "name"]
        lines += [f"# {remark}" for remark in self.remarks]
        lines += [f"# Not estimated: {keys}, as {reason}." for keys, reason in self.unknown.items()]
        return "\n".join(lines) + "\n"


def _estimate_noise(found: Calibration, tracks: noise.PixelTracks, frames: Sequence[RecordedFrame]) -> noise.NoiseRates:
    rates = noise.noise_rates(tracks, np.mean([frame.radiance for frame in frames], 0) if frames else None)
    if isinstance(rates, str):
        found.unknown["leak_hz and shot_hz"] = rates
        return noise.NoiseRates()
    found.values |= {"leak_hz": rates.leak_hz, "shot_hz": rates.shot_hz}
    found.remarks.append(f"Counting alone leaves leak_hz uncertain by {rates.uncertainty_hz:.2g}.")
    if not frames:
        found.remarks.append(
            "With no gray frames, shot_hz is the rate in this recording's light, taken for the dark rate."
        )
    return rates


def estimate(recording: Recording, frames: Sequence[RecordedFrame]) -> Calibration:
    """Estimate each key that the recording's events, and its gray frames if any, can show."""
    found, tracks = Calibration(), noise.pixel_tracks(recording)
    hot, duration_s = noise.hot_pixels(tracks), tracks.duration_us / 1e6
    found.values = {"hot_fraction": hot.mean(), "tick_us": noise.readout_tick_us(recording)}
    if hot.any():
        found.values["hot_hz"] = min(1e5, np.median(tracks.counts()[hot]) / duration_s)
    tracks = tracks.without(hot)

    if isinstance(refractory := noise.refractory_us(tracks), str):
        found.unknown["refractory_us"] = refractory
    else:
        found.values["refractory_us"] = refractory
    rates = _estimate_noise(found, tracks, frames)

    blind_us = found.values.get("refractory_us", SENSOR_PRESETS[PRESET]["refractory_us"])
    contrast = thresholds(tracks, frames, recording.events["t"][0], hot, rates.leak_hz, blind_us)
    if isinstance(contrast, str):
        found.unknown["the thresholds' size and dark_level"] = contrast
        if isinstance(balance := noise.signal_balance(tracks, rates.leak_hz, rates.seen_shot_hz), str):
            found.unknown["the ON/OFF balance"] = balance
        else:
            usual, balance = SENSOR_PRESETS[PRESET]["threshold_on"], float(np.clip(balance, 0.3, 3))
            found.values |= {"threshold_on": usual / balance**0.5, "threshold_off": usual * balance**0.5}
            found.remarks.append(f"Only the thresholds' ratio is measured. Their size is {PRESET}'s.")
    else:
        found.values |= contrast
    found.unknown[", ".join(_NEVER_ESTIMATED)] = "they need a known stimulus"
    return found


def simulate(sensor: dict[str, Any], frames: Sequence[RecordedFrame]) -> Recording:
    """The events that `sensor` gives for these frames."""
    emulation = Emulation(make_emulation_config({"sensor": sensor, "device": "cpu", "input.interpolate": False}))
    events = join_events(list(emulation.run((frame.radiance[None], frame.t_us) for frame in frames)))
    height, width = frames[0].radiance.shape
    return Recording(events, width, height)


def read_start(
    path: Path, seconds: float | None, options: ReadOptions | None = None
) -> tuple[Recording, list[RecordedFrame]]:
    """The events of a file's first `seconds`, and the gray frames among them."""
    longest_us = 1e6 * (seconds or _LONGEST_S)
    stream = open_stream(path, options)
    blocks, count = [], 0
    for events in filter(len, stream.blocks):
        blocks.append(events)
        count += len(events)
        if count > _MOST_EVENTS or events["t"][-1] - blocks[0]["t"][0] > longest_us:
            break
    recording = as_recording(path, stream, blocks)
    t_us = recording.events["t"]
    if len(t_us):
        recording = replace(recording, events=recording.events[t_us <= t_us[0] + longest_us])
    if len(recording.events) < _FEWEST_EVENTS:
        raise SynthError(
            f"{path} has {len(recording.events)} events, which is too few to say anything. Record for longer."
        )
    first_us, last_us = recording.events["t"][[0, -1]] + [-_FRAME_MARGIN_US, _FRAME_MARGIN_US]
    frames = itertools.islice(
        recorded_frames(path, stream.origin.view), _MOST_FRAME_PIXELS // (recording.width * recording.height)
    )
    size = recording.height, recording.width
    return recording, [frame for frame in frames if first_us <= frame.t_us <= last_us and frame.radiance.shape == size]


def calibrate_file(
    path: Path, out: Path, seconds: float | None, overwrite: bool, options: ReadOptions | None = None
) -> str:
    """Write the config for a recording to `out`, and a plot beside it. Gives the text to print."""
    if out.suffix.lower() != ".toml":
        raise SynthError(f"--out takes a name that ends in .toml, and got {out}.")
    plot = out.with_suffix(".png")
    refuse_to_replace(out, overwrite)
    refuse_to_replace_foreign([plot])
    recording, frames = read_start(path, seconds, options)
    found, t_us = estimate(recording, frames), recording.events["t"]
    title = f"{path.name}: simulated from its gray frames"
    if len(frames) < 2:
        title = f"{path.name}: simulated on a dark, still scene, as there are no gray frames"
        dark = np.zeros((recording.height, recording.width), np.float32)
        frames = [RecordedFrame(dark, int(frame_us), exposure_us=0) for frame_us in (t_us[0], t_us[-1] + 1)]
    same_span = recording.events[(t_us >= frames[0].t_us) & (t_us <= frames[-1].t_us)]
    both = {"real": replace(recording, events=same_span), "simulated": simulate(found.sensor, frames)}
    tracks = {name: noise.pixel_tracks(version) for name, version in both.items() if len(version.events)}
    write_figure(plot, comparison(tracks, title))
    with written_atomically(out) as partial:
        partial.write_text(found.to_toml())
    return f"{found.to_toml()}\n{out}\n{plot}"
