"""The files that `synth predict` writes, for every model of people."""

import contextlib
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.drawing.signature import refuse_to_replace_foreign
from synth_core.errors import SynthError
from synth_core.files import refuse_to_replace, written_atomically
from synth_core.progress import progress_bar
from synth_motions.landmarks import SKELETONS
from synth_training.model import Model
from synth_training.pose_track import PoseTrack
from synth_training.prediction import tracks
from synth_training.prediction.animation import write_animations
from synth_training.prediction.overlay import Overlay
from synth_training.prediction.request import Lenses, Request

log = logging.getLogger("synth")

POSES_FILE, OVERLAY_FILE = "poses.npz", "overlay.mp4"
ANIMATION_FILES = ("poses.bvh", "poses.glb")
_BODY_FIELDS = ("joints3d", "betas", "pose", "transl")


class Results(contextlib.ExitStack):
    """Within its `with` block, add a picture for each row as the model works, and then write the track."""

    def __init__(self, model: Model, request: Request, other_files: Collection[str] = ()) -> None:
        """Raises, before any work is done, if the poses, the overlay or one of `other_files` may not be written."""
        super().__init__()
        refuse_to_replace_foreign([request.out / OVERLAY_FILE])
        for name in (POSES_FILE, OVERLAY_FILE, *other_files):
            refuse_to_replace(request.out / name, request.overwrite)
        assert model.body_model is not None
        self._body_model, self._request = model.body_model, request
        self._overlay = Overlay(request.out / OVERLAY_FILE, self)
        self._progress: Any = None

    def add_picture(self, picture: np.ndarray, stride: int = 1) -> None:
        """Take the next row's gray picture, which holds every `stride`-th pixel of the input, and show progress."""
        if self._progress is None:  # Not before, or it would stand above what is said about the input.
            self._progress = self.enter_context(progress_bar(total=None, unit="pose"))
        self._overlay.add(picture, stride)
        self._progress.update()

    def write(
        self, track: PoseTrack, lenses: Lenses, *, has_own_rate: bool = False, undrawn: Collection[str] = ()
    ) -> Path:
        """Write the poses, the overlay and a body's animations, and return the file of poses.

        With `has_own_rate`, the model could not heed `--fps`, so its rows are interpolated to that.
        The overlay leaves out the keypoints that are named in `undrawn`.
        """
        request, skeleton = self._request, SKELETONS[self._request.skeleton]
        if self._progress is not None:
            self._progress.close()
        elif request.from_s or request.to_s:
            raise SynthError(f"{request.source} has no row between --from and --to, which count from its start.")
        rows = track
        if has_own_rate and request.fps is not None:
            rows = tracks.at_rate(track, request.fps, self._body_model, lenses)
        with written_atomically(request.out / POSES_FILE) as partial:
            np.savez(partial, **self._arrays(rows, lenses))
        if rows.pose is not None:
            self._write_animations(rows)
        drawn = tracks.keypoints2d(track, request.skeleton, self._body_model)
        drawn[:, [name in undrawn for name in skeleton.names]] = np.nan
        self._overlay.write(track.t_us, drawn, skeleton)
        log.info("Found a person in %d of %d rows.", rows.found.sum(), len(rows.found))
        return request.out / POSES_FILE

    def _arrays(self, track: PoseTrack, lenses: Lenses) -> dict[str, Any]:
        skeleton, body = SKELETONS[self._request.skeleton], self._body_model
        arrays = {
            "t_us": track.t_us.astype(np.int64),
            "found": track.found,
            "keypoints2d": tracks.keypoints2d(track, self._request.skeleton, body),
            "keypoint_names": np.array(skeleton.names),
            "K": lenses.at(track.t_us[0] if len(track.t_us) else 0).K,
        }
        if track.confidences is not None:
            arrays["confidences"] = track.confidences[:, skeleton.indices]
        if track.joints3d is not None:
            arrays |= {"body_model": np.array(body.name), "body_model_sha256": np.array(body.digest)}
        return arrays | {name: getattr(track, name) for name in _BODY_FIELDS if getattr(track, name) is not None}

    def _write_animations(self, track: PoseTrack) -> None:
        bvh_path, glb_path = (self._request.out / name for name in ANIMATION_FILES)
        if track.found.any():
            write_animations(bvh_path, glb_path, track, self._body_model)
        else:  # With --overwrite, an earlier run's would pass for this one's.
            bvh_path.unlink(missing_ok=True)
            glb_path.unlink(missing_ok=True)
