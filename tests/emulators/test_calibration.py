import tomllib

import numpy as np
import pytest

import synth

from support import SHARED, SMALL, as_flags, needs_shared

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


def test_known_settings_are_recovered_and_generate_takes_them(tmp_path, cli):
    config = {
        "n": 1,
        "camera.path": "static",
        "motion.include": "*_jumping_*",
        "clip.frames": 31,
        "sensor": "davis346",
        "clip.outputs": ["gray", "events"],
    }
    clips = synth.open(
        synth.generate(config | {f"sensor.{key}": value for key, value in SENSOR.items()}, tmp_path / "data")
    )
    found, said = calibrated(cli, clips.path(0), tmp_path / "sensor.toml")
    for key, value in SENSOR.items():
        assert found[key] == pytest.approx(value, rel=0.1 if key.startswith("threshold") else 0.2), key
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
@pytest.mark.parametrize("name", ["davis346_cradle.aedat4", "davis346_static.aedat4", "evt3_pedestrians.raw"])
def test_real_recordings_give_a_plausible_sensor(tmp_path, cli, name):
    found, _ = calibrated(cli, SHARED / "events" / name, tmp_path / "sensor.toml")
    assert 0.1 < found["threshold_on"] < 0.5 and 0 < found["hot_fraction"] < 0.01
