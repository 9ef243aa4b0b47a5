"""The finder and the lift, as one model."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.projection import Lens
from synth_core.settings import Settings
from synth_motions.body import SHAPE_COMPONENTS, BodyModel
from synth_training.keypoints.bodies import pose_track
from synth_training.keypoints.finder import Finder
from synth_training.keypoints.lift import Lift, SeenJoints
from synth_training.keypoints.surfaces import Surfaces
from synth_training.keypoints.tracker import Tracker
from synth_training.layers.body import BodyLayer
from synth_training.model import Model
from synth_training.pose_track import PoseTrack

log = logging.getLogger("synth")

_STEP_US = 33_333
_OUTPUTS = ("found", "points2d", "confidences", "joints3d", "betas", "pose", "transl")


class KeypointConfig(Settings):
    """The `model` section of a run of `event-pose` or `silhouette-pose`."""

    windows: int = Field(8, ge=1, le=1024, description="taken from each clip of a batch")
    lift_rate_share: float = Field(1.0, ge=0, le=1, description="of the learning rate, for the lift from 2D to SMPL")
    deep_rate_share: float = Field(1.0, ge=0, le=1, description="the same, for the finder past its first layers")
    reads_polarity: bool = Field(
        False, description="see changes of brightness beside the surface, as `event-pose` does"
    )
    keep_statistics: bool = Field(False, description="leave the batch norms' means and variances as they are")


class KeypointModel(Model):
    """Finds a person in EROS surfaces or in masks, and gives their points and their body."""

    body: BodyLayer
    main_input: Literal["events", "silhouette"]

    def __init__(self, config: KeypointConfig, main_input: Literal["events", "silhouette"]) -> None:
        super().__init__(config)
        if config.reads_polarity and main_input != "events":
            raise SynthError("Masks have no polarity. Leave out model.reads_polarity.")
        self.main_input = main_input
        self.finder, self.lift = Finder(config.reads_polarity), Lift()
        self._knows_shapes = True  # of the body model in use

    @property
    def step_us(self) -> int:
        """How much of a recording it takes at each step."""
        return _STEP_US

    def use_body(self, body: BodyModel) -> None:
        """Give poses on this body model: with its mean shape, unless it is the one whose betas were learned."""
        knows_shapes = not self.trained_body or self.trained_body["sha256"] == body.digest
        if self._knows_shapes and not knows_shapes:
            log.warning(
                "The model learned the betas of %s, so it gives the mean shape of %s.",
                self.trained_body["name"],
                body.name,
            )
        super().use_body(body)
        self.body, self._knows_shapes = BodyLayer(body).to(self.device), knows_shapes

    def rate_share(self, parameter_name: str) -> float:
        """Only the first layers depend much on the sensor. The rest would soon overfit the poses of a few clips."""
        if parameter_name.startswith(("finder.to_fine.", "finder.from_changes.")):
            return 1.0
        return self.config.lift_rate_share if parameter_name.startswith("lift.") else self.config.deep_rate_share

    @torch.no_grad()
    def forget_shapes(self) -> None:
        """Start again from the mean shape."""
        for values in self.lift.head.parameters():
            values[-SHAPE_COMPONENTS:] = 0

    def train(self, mode: bool = True) -> Self:
        """With `keep_statistics`, batch norms work as in testing. A few clips would give them poor statistics."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and self.config.keep_statistics:
                module.eval()
        return self

    def _lift_to_mean_shape(self, seen: SeenJoints) -> tuple[Tensor, Tensor]:
        rotations, betas = self.lift(seen)
        return rotations, torch.zeros_like(betas)

    def tracker(self) -> Tracker:
        """A fresh tracker, which takes a recording's images: from `Surfaces`, plain surfaces, or masks of 0 and 255."""
        return Tracker(self.finder, of_events=self.main_input == "events")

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
        lift: Any = self.lift if self._knows_shapes else self._lift_to_mean_shape
        return pose_track(lift, self.body, looks, np.asarray(t_us), lenses, guesses)

    def images_of(self, clip: Clip) -> tuple[Iterator[np.ndarray], int]:
        """What it looks at, at each label time of a clip of NumPy arrays, and the `factor` of those images."""
        if self.main_input == "silhouette":
            return (255 * mask for mask in clip.silhouette), 1
        surfaces = Surfaces((clip.height, clip.width))
        cuts: Any = np.searchsorted(clip.events["t"], clip.t_us)
        blocks = (clip.events[first:end] for first, end in zip([0, *cuts], cuts))
        return (image for _, image in surfaces.images(zip(blocks, clip.t_us[:, None]))), surfaces.factor

    def track_clip(self, clip: Clip, guesses: bool = False) -> PoseTrack:
        """The person at each of a clip's label times."""
        clip, tracker = clip.numpy(), self.tracker()
        images, factor = self.images_of(clip)
        for image in images:
            tracker.add(image[None])
        zooms = (clip.K[0] != clip.K).any()
        lenses = [clip.lens(frame) for frame in range(len(clip.t_us))] if zooms else clip.lens(0)
        return self.track(tracker, clip.t_us, lenses, factor, guesses)

    def predict_clip(self, clip: Clip, **options: Any) -> dict[str, Tensor]:
        """`found`, `joints2d`, `points2d` with `confidences`, `joints3d`, and SMPL's parameters."""
        track = self.track_clip(clip)
        outputs = {name: torch.as_tensor(getattr(track, name), device=self.device) for name in _OUTPUTS}
        return outputs | {"joints2d": outputs["points2d"][:, : outputs["joints3d"].shape[1]]}
