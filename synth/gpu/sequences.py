"""The requests of a stream. Helpers import this, and so are spared torch, which `synth.streams` imports."""

from dataclasses import dataclass

from synth.gpu.request import Request
from synth.sampling.scenes import SceneSampler


@dataclass(frozen=True)
class SceneSequence:
    """One camera's view of the scenes of a named endless sequence."""

    sampler: SceneSampler
    name: str
    view: int

    def request(self, index: int) -> Request:
        """One clip. Its notes are the screenings of the motions that were first read for it."""
        scene, screenings = self.sampler.sample_with_screenings(self.name, index)
        return Request(self.sampler.config, [scene], self.sampler.plugins, self.view, screenings)
