"""What the doctor takes for a disagreement. tests/cuda/on_a_gpu.py runs its GPU branch."""

from dataclasses import replace

import numpy as np
import pytest

import synth
from synth.config import make_config
from synth.doctor import report, trials
from synth.doctor.agreement import disagreements
from synth_core.devices import gpu_count

from support import SMALL, scene_of


def with_events(clip, **columns):
    events = clip.events.copy()
    for name, values in columns.items():
        events[name] = values
    return replace(clip, events=events)


DAMAGE = {
    "gray": lambda clip: replace(clip, gray=clip.gray + 2),
    "silhouette": lambda clip: replace(clip, silhouette=np.roll(clip.silhouette, 1, axis=2)),
    "flow": lambda clip: replace(clip, flow=np.where(clip.flow < 0.1, np.nan, clip.flow)),
    "events lost": lambda clip: replace(clip, events=clip.events[: len(clip.events) * 97 // 100]),
    "events flipped": lambda clip: with_events(clip, p=~clip.events["p"]),
    "events moved": lambda clip: with_events(clip, x=(clip.events["x"] + 1) % clip.width),
    "events early": lambda clip: with_events(clip, t=clip.events["t"] // 2),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_found_and_named(dataset, kind):
    clip = synth.open(dataset)[0]
    assert disagreements(clip, replace(clip, gray=clip.gray ^ 1)) == []
    assert [line.split(":")[0] for line in disagreements(clip, DAMAGE[kind](clip))] == kind.split()[:1]


def test_on_a_cpu_it_reports_and_can_fail(cli, monkeypatch):
    monkeypatch.setattr(report, "sample_trials", lambda: [trials.Trial("small", make_config(SMALL), scene_of(SMALL))])
    monkeypatch.setattr(report.machine, "optional_parts", dict)  # pyrender takes seconds to start.
    status, said = cli("doctor", "--device", "cpu")
    assert status == 0 and synth.__version__ in said and "ms  sound" in said and "No GPU was checked" in said
    assert cli("doctor", "--device", f"cuda:{gpu_count()}")[0] == 2

    def with_joints_astray(*arguments, make_clip=trials.make_clip):
        clip = make_clip(*arguments)
        return replace(clip, joints2d=clip.joints2d + 1)

    monkeypatch.setattr(trials, "make_clip", with_joints_astray)
    status, said = cli("doctor", "--device", "cpu")
    assert status == 1 and "joints2d is not the projection" in said
