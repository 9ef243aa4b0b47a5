"""What the level of light does, and the presets' noise beside real recordings."""

import numpy as np
import pytest

import synth
from synth.config import make_config
from synth.dataset.disk_space import clip_bytes
from synth.pipeline import check_can_record

from support import BUSY_ROOM, SMALL, clip_of

STILL = SMALL | {"camera.path": "static", "motion.speed": 0, "scene.people": 0, "sensor": "davis346"}


def sensor_at(lux, keys, view=0):
    return clip_of(STILL | {"scene.lux": lux, "clip.outputs": []} | keys, view=view).params["sensor"]


def test_a_dark_room_raises_the_noise():
    config = STILL | {"clip.frames": 31, "sensor.leak_hz": 0, "sensor.hot_fraction": 0, "sensor.label_noise": True}
    dark, lit = ((~clip_of(config | {"scene.lux": lux}).events["signal"]).sum() for lux in (15, 300))
    assert dark / lit == pytest.approx(20, rel=0.2)


def test_a_dark_room_slows_the_pixel():
    config = SMALL | BUSY_ROOM | {"camera.path": "orbit", "camera.speed": 4, "sensor": "davis346", "sensor.shot_hz": 0}
    dark, lit = (len(clip_of(config | {"scene.lux": lux}).events) for lux in (3, 300))
    assert dark < 0.8 * lit
    assert [sensor_at(lux, {})["cutoff_hz"] for lux in (0.1, 30, 300, 9000)] == pytest.approx([10, 100, 1000, 1000])


@pytest.mark.parametrize("name", ["ideal", "standard", "v2e", "v2e-clean", "v2e-noisy", "celex5"])
def test_some_presets_hold_in_any_light(name):
    assert sensor_at(1, {"sensor": name}) == sensor_at(3000, {"sensor": name})


def test_a_figure_that_is_set_holds_unless_it_is_given_a_level_of_light():
    own = sensor_at(30, {"sensor.shot_hz": 3})
    assert (own["shot_hz"], own["cutoff_hz"]) == pytest.approx((3, 100))
    assert sensor_at(30, {"sensor.cutoff_hz": 500})["cutoff_hz"] == 500
    assert sensor_at(30, {"sensor.shot_hz": 3, "sensor.shot_lux": 60})["shot_hz"] == 6
    assert sensor_at(30, {"camera.others": [{"sensor": {"shot_hz": 3}}]}, view=1)["shot_hz"] == 3
    spelled_out = make_config(STILL).model_dump()["sensor"]
    assert sensor_at(30, {"sensor": spelled_out}) == sensor_at(30, {})


def test_the_noise_limit_and_the_disk_estimate_count_the_dark():
    keys = {"sensor.shot_hz": 200, "sensor.shot_lux": 300}
    lit, dark = (make_config(keys, {"scene.lux": [least, 300]}) for least in (300, 1))
    check_can_record(lit)
    with pytest.raises(synth.SynthError, match="noise asks for"):
        check_can_record(dark)
    assert clip_bytes(dark) > 10 * clip_bytes(lit)


def test_gray_noise_grows_in_the_dark_and_is_each_camera_s_and_frame_s_own():
    config = STILL | {"clip.outputs": ["gray"], "camera.others": [{}], "scene.brightness": 0.8}

    def noise(keys, view=0):
        clean = clip_of(config | keys | {"render.gray_noise": False}, view=view).gray
        return clip_of(config | keys, view=view).gray.astype(float) - clean

    dark = noise({"scene.lux": 20})
    assert dark.std() > 3 * noise({"scene.lux": 2000}).std() > 0 and abs(dark.mean()) < 0.1 * dark.std()
    assert noise({"scene.lux": 20, "render.exposure_ms": 80}).std() < 0.5 * dark.std()
    np.testing.assert_array_equal(dark, noise({"scene.lux": 20}))
    for other in (dark[1], noise({"scene.lux": 20}, view=1)[0]):
        assert abs(np.corrcoef(dark[0].ravel(), other.ravel())[0, 1]) < 0.1


def test_the_davis346_is_as_quiet_as_dhp19_s_after_its_filters():
    size, seconds = (260, 346), 5
    events = synth.emulate(np.full((seconds + 1, *size), 0.2, np.float32), fps=1, sensor="davis346")
    left = synth.drop_background_activity(synth.drop_hot_pixels(events, size), size)
    assert len(left) / np.prod(size) / seconds == pytest.approx(0.002, rel=0.3)
