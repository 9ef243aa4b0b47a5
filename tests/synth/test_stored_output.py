import pytest
import stored_output

from synth.release import GENERATOR_VERSION


@pytest.mark.parametrize("name", stored_output.CASES)
def test_clips_change_only_with_the_generator_version(name):
    version, stored = stored_output.read(name)
    assert version == GENERATOR_VERSION, "run python tests/stored_output.py"
    assert stored_output.differences(stored_output.make(name), stored) == []


@pytest.mark.parametrize(
    ("change", "noticed"),
    [
        ({"sensor.threshold_on": 0.21}, "events"),
        ({"sensor.latency_us": 1000}, "events"),
        ({"scene.brightness": 1.05}, "gray"),
        ({"motion.speed": 1.01}, "joints3d"),
    ],
)
def test_a_small_change_is_noticed(monkeypatch, change, noticed):
    monkeypatch.setitem(stored_output.CASES, "standard", stored_output.CASES["standard"] | change)
    assert noticed in stored_output.differences(stored_output.make("standard"), stored_output.read("standard")[1])
