import tomllib

import numpy as np
import pytest

import synth
from synth_emulators.calibration import estimate, read_start

from support import BUSY_ROOM, PERFECT_CAMERA, SHARED, SMALL, STILL_PLACE, as_flags, needs_shared

SENSOR = {
    "threshold_on": 0.18,
    "threshold_off": 0.24,
    "leak_hz": 0.4,
    "shot_hz": 2.0,
    "refractory_us": 600,
    "hot_fraction": 0.001,
}


def calibrated(cli, recording, out):
    status, said = cli("calibrate", recording, "--out", out)
    assert status == 0 and out.with_suffix(".png").stat().st_size > 10_000
    return tomllib.loads(out.read_text())["sensor"], said


def test_known_settings_are_recovered_on_every_seed_and_generate_takes_them(tmp_path, cli):
    config = {
        "n": 1,
        "camera.path": "static",
        "camera.fill": [0.75, 1],
        "camera.front_share": 0,
        "motion.include": "procedural_jumping_jack_00",
        "clip.frames": 31,
        "sensor": "davis346",
        "sensor.noise_spread_decades": 0.2,
        "sensor.hot_hz": 100,
        "sensor.cutoff_lux": 0,
        "body.model": "synth-open-body-1",
        "body.clothes": "painted",
        "body.plain_share": 0,
        "clip.outputs": ["gray", "events"],
    }
    config |= PERFECT_CAMERA | STILL_PLACE | BUSY_ROOM | {f"sensor.{key}": value for key, value in SENSOR.items()}
    errors = {key: [] for key in SENSOR}
    for seed in range(6):
        path = synth.open(synth.generate(config | {"seed": seed}, tmp_path / f"data{seed}")).path(0)
        values = estimate(*read_start(path, None)).values
        for key, true_value in SENSOR.items():
            errors[key].append(abs(values[key] / true_value - 1))
    # The bounds that docs/sim-to-real.md states.
    for key, own_errors in errors.items():
        assert np.median(own_errors) < 0.07 and max(own_errors) < (0.15 if "threshold" in key else 0.1), key

    found, said = calibrated(cli, path, tmp_path / "sensor.toml")
    assert "Not estimated: cutoff_hz" in said
    assert (
        cli("generate", "--config", tmp_path / "sensor.toml", "--n", 1, "--out", tmp_path / "new", *as_flags(SMALL))[0]
        == 0
    )
    assert synth.open(tmp_path / "new")[0].params["sensor"]["shot_hz"] == found["shot_hz"]


def test_events_alone_give_the_tick_and_balance_and_say_what_is_missing(tmp_path, cli):
    frames = 0.2 * np.exp(np.sin(0.3 * np.arange(64) + 0.2 * np.arange(400)[:, None, None] + np.zeros((48, 1))))
    sensor = {"name": "ideal", "threshold_on": 0.1, "threshold_off": 0.15, "tick_us": 200}
    synth.write_events(tmp_path / "e.aedat4", synth.emulate(frames, fps=400, sensor=sensor), 64, 48)
    found, said = calibrated(cli, tmp_path / "e.aedat4", tmp_path / "sensor.toml")
    assert found["tick_us"] == 200 and found["threshold_off"] / found["threshold_on"] == pytest.approx(1.5, rel=0.1)
    assert "shot_hz" not in found and "no gray frames" in said and "too little of the image is still" in said


@needs_shared
def test_a_real_recording_s_thresholds_follow_from_its_frames():
    """Its true thresholds are unknown. But frames with 0.7 times the contrast must give 0.7 times the thresholds."""
    recording, frames = read_start(SHARED / "events" / "davis346_cradle.aedat4", None)
    found = estimate(recording, frames).values
    dark_level = found["dark_level"]

    def flatter(radiance):
        scaled = (radiance + dark_level) ** 0.7 * (1 + dark_level) ** 0.3 - dark_level
        return np.where(radiance > 0.004, scaled, 0)  # What was too dark to use stays so.

    scaled = estimate(recording, [frame._replace(radiance=flatter(frame.radiance)) for frame in frames]).values
    for key in ("threshold_on", "threshold_off"):
        assert 0.1 < found[key] < 0.5
        assert scaled[key] / found[key] == pytest.approx(0.7, rel=0.1)


@needs_shared
@pytest.mark.parametrize("name", ["davis346_static.aedat4", "evt3_pedestrians.raw"])
def test_real_recordings_with_no_usable_frames_give_the_balance_and_say_so(tmp_path, cli, name):
    found, said = calibrated(cli, SHARED / "events" / name, tmp_path / "sensor.toml")
    assert "Only the thresholds' ratio is measured" in said and 0 < found["hot_fraction"] < 0.01
    # Both have more ON events than OFF. With the polarities swapped, the thresholds must swap too.
    recording = synth.read_events(SHARED / "events" / name)
    assert recording.events["p"].mean() > 0.55 and found["threshold_off"] > 1.2 * found["threshold_on"]
    recording.events["p"] ^= True
    swapped = estimate(recording, []).values
    assert swapped["threshold_on"] == pytest.approx(found["threshold_off"], rel=0.01)
