"""The finder and the lift, as one model."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from synth_core.clip import Clip
from synth_core.projection import Lens
from synth_motions.body import BodyModel
from synth_training.keypoints.bodies import pose_track
from synth_training.keypoints.finder import Finder
from synth_training.keypoints.lift import Lift
from synth_training.keypoints.surfaces import Surfaces
from synth_training.keypoints.tracker import Tracker
from synth_training.layers.body import BodyLayer
from synth_training.model import Model
from synth_training.pose_track import PoseTrack

_STEP_US = 33_333
_OUTPUTS = ("found", "points2d", "confidences", "joints3d", "betas", "pose", "transl")


class KeypointModel(Model):
    """Finds a person in EROS surfaces or in masks, and gives their points and their body."""

    body: BodyLayer

    def __init__(self, config: Any, main_input: Literal["events", "silhouette"]) -> None:
        super().__init__(config)
        self.main_input = main_input
        self.finder, self.lift = Finder(), Lift()

    @property
    def step_us(self) -> int:
        """How much of a recording it takes at each step."""
        return _STEP_US

    def use_body(self, body: BodyModel) -> None:
        """Give poses on this body model."""
        super().use_body(body)
        self.body = BodyLayer(body).to(self.device)

    def tracker(self) -> Tracker:
        """A fresh tracker, to which a recording's images are added: surfaces, or masks of 0 and 255."""
        return Tracker(self.finder, holds_still=self.main_input == "events")

    def track(
        self, tracker: Tracker, t_us: np.ndarray, lens: Lens | Sequence[Lens], factor: int = 1, guesses: bool = False
    ) -> PoseTrack:
        """The person in a tracker's images, which are at these times, through one lens or one for each.

        `factor` is that of the `Surfaces` that made the images. With `guesses`, a row with no person has a pose too.
        """
        looks = [
            look._replace(points=factor * look.points + factor // 2, spreads_px=factor * look.spreads_px)
            for look in tracker.finish()
        ]
        lenses = [lens] * len(looks) if isinstance(lens, Lens) else lens
        return pose_track(self.lift, self.body, looks, np.asarray(t_us), lenses, guesses)

    def track_clip(self, clip: Clip, guesses: bool = False) -> PoseTrack:
        """The person at each of a clip's label times."""
        clip, tracker, factor = clip.numpy(), self.tracker(), 1
        if self.main_input == "events":
            surfaces = Surfaces((clip.height, clip.width))
            factor, cuts = surfaces.factor, np.searchsorted(clip.events["t"], clip.t_us).tolist()
            for frame, (first, end) in enumerate(zip([0, *cuts], cuts)):
                tracker.add(surfaces(clip.events[first:end], clip.t_us[frame : frame + 1]))
        else:
            tracker.add(255 * clip.silhouette)
        zooms = (clip.K[0] != clip.K).any()
        lenses = [clip.lens(frame) for frame in range(len(clip.t_us))] if zooms else clip.lens(0)
        return self.track(tracker, clip.t_us, lenses, factor, guesses)

    def predict_clip(self, clip: Clip, **options: Any) -> dict[str, Tensor]:
        """`found`, `joints2d`, `points2d` with `confidences`, `joints3d`, and SMPL's parameters."""
        track = self.track_clip(clip)
        outputs = {name: torch.as_tensor(getattr(track, name), device=self.device) for name in _OUTPUTS}
        return outputs | {"joints2d": outputs["points2d"][:, : outputs["joints3d"].shape[1]]}
