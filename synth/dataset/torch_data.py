"""A torch `Dataset` over a folder of clips."""

import operator
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

import synth_core.batches  # noqa: F401  It teaches `DataLoader` to collate clips.
from synth.dataset.manifest import SPLITS, body_model_of, missing_clips, read_manifest
from synth_core.backend import CPU
from synth_core.clip import FIELD_AT_PATH, PATH_OF_FIELD, Clip
from synth_core.errors import SynthError
from synth_core.formats.clip_files import clip_path, read_clip, read_motion_id
from synth_motions.body import BodyModel, smpl_to_poses
from synth_renderers.cameras import views_of_clip
from synth_renderers.labels import Labels

_GEOMETRY = ("betas", "pose", "transl", "K", "T_camera_world", "distortion", "boxes")


class ClipDataset(Dataset[Clip]):
    """The clips of one split of a dataset on disk. `synth.open` gives one."""

    def __init__(
        self,
        folder: Path,
        split: str,
        fields: Collection[str] | None,
        partial: bool = False,
        body_model: str | Path | None = None,
        transform: Callable[[Clip], Any] | None = None,
    ) -> None:
        if split not in SPLITS:
            raise SynthError(f"A split is `train` or `test`, and not {split!r}.")
        self.folder, self.split, self.manifest = folder.absolute(), split, read_manifest(folder)
        self._fields = [FIELD_AT_PATH.get(name, name) for name in (PATH_OF_FIELD if fields is None else fields)]
        if unknown := [name for name in self._fields if name not in PATH_OF_FIELD]:
            raise SynthError(f"A clip has no field {unknown[0]!r}. It has {', '.join(PATH_OF_FIELD)}.")
        count = self.manifest["clips"][split]
        missing = missing_clips(folder, split, count)
        if missing and not partial:
            raise SynthError(
                f"{folder} is unfinished: {len(missing)} of its {count} {split} clips are missing. Run the same "
                "`synth generate` again to finish it, or pass partial=True to use what is there."
            )
        self._indices = np.delete(np.arange(count), missing)
        self._body_model, self.transform = body_model, transform

    def __len__(self) -> int:
        return len(self._indices)

    def path(self, index: int) -> Path:
        """The file of a clip."""
        return clip_path(self.folder, self.split, int(self._indices[operator.index(index)]))

    def motions(self) -> list[str]:
        """The id of each clip's motion."""
        return [read_motion_id(self.path(index)) for index in range(len(self))]

    def __getitem__(self, index: int) -> Clip:
        clip = read_clip(self.path(index), self._fields)
        return clip if self.transform is None else self.transform(clip)

    def body_model(self) -> BodyModel:
        """The body model that the dataset's betas belong to."""
        return body_model_of(self.folder, self.manifest, self._body_model)

    def flow_between(self, index: int, start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """Flow (H, W, 2) from one label frame of a clip to any other, on the first's grid, and where it is valid."""
        clip = read_clip(self.path(index), _GEOMETRY)
        if not all(-len(clip.pose) <= frame < len(clip.pose) for frame in (start, end)):
            raise SynthError(f"A clip has frames 0 to {len(clip.pose) - 1}, so there is no flow from {start} to {end}.")
        body, frames = self.body_model().shaped(clip.betas), [start, end]
        views = views_of_clip(clip)[np.array(frames)]
        poses = smpl_to_poses(body, clip.pose[frames], clip.transl[frames])
        flow, valid = Labels(body, clip.boxes, poses, views, CPU).flow(np.array([[0, 1]]))
        return flow[0], valid[0]
