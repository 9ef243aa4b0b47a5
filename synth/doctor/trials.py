"""A few clips that between them reach the main kernels, made, timed and checked on one backend."""

import time
from dataclasses import dataclass

from synth.config import Config, make_config
from synth.doctor.agreement import disagreements
from synth.pipeline import make_clip
from synth.sampling.scenes import SceneSampler
from synth.verification import person_disagreement
from synth.workers import one_thread
from synth_core.backend import Backend
from synth_core.clip import Clip
from synth_renderers.scene import Scene

_CROWD = {
    "scene.people": 2,
    "scene.occluders": 1,
    "camera.path": "orbit",
    "camera.intrinsics": [215, 213, 120, 131],
    "camera.distortion_coeffs": [-0.38, 0.17, 0.002, -0.001, -0.02],
    "clip.depth": True,
    "clip.parts": True,
}
_SETTINGS: dict[str, dict] = {
    "standard": {"preset": "standard"},
    "two people, a lens": _CROWD,
    "joints alone": {"clip.outputs": []},
}


@dataclass(frozen=True)
class Trial:
    """One clip to make."""

    name: str
    config: Config
    scene: Scene


@dataclass(frozen=True)
class Outcome:
    """What a backend made of a trial."""

    clip: Clip
    seconds: float
    problems: list[str]


def sample_trials() -> list[Trial]:
    """The same trials on every machine. They need no download."""
    samplers = {name: SceneSampler(make_config(settings)) for name, settings in _SETTINGS.items()}
    return [Trial(name, sampler.config, sampler.sample("train", 0)) for name, sampler in samplers.items()]


def run_trial(trial: Trial, backend: Backend, reference: Clip | None) -> Outcome:
    """Make the clip twice, and time the second, which compiles nothing.

    Both must agree with the reference, or with each other if there is none, and the labels with one another.
    """
    with one_thread():
        first = make_clip(trial.config, trial.scene, backend).numpy()
        started_s = time.perf_counter()
        second = make_clip(trial.config, trial.scene, backend).numpy()  # The copy waits for a GPU to finish.
        seconds = time.perf_counter() - started_s
    problems = [problem for clip in (first, second) for problem in disagreements(reference or first, clip)]
    if second.backend != backend.name:
        problems.append("the CPU had to make it, as the GPU has too little free memory")
    for number, person in enumerate(trial.scene.people):
        if problem := person_disagreement(second, number, person.body.model):
            problems.append(problem)
    return Outcome(second, seconds, list(dict.fromkeys(problems)))
