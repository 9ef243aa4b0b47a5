"""A torch `Dataset` over a folder of clips."""

import operator
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

import synth_core.batches  # noqa: F401  It teaches `DataLoader` to collate clips.
from synth.clip_geometry import GEOMETRY_FIELDS, scene_of_clip
from synth.dataset.manifest import SPLITS, body_model_of, missing_clips, read_manifest, view_count
from synth.views import check_view
from synth_core.clip import FIELD_AT_PATH, PATH_OF_FIELD, Clip
from synth_core.errors import SynthError
from synth_core.formats.clip_files import clip_path, read_clip, read_intervals, read_motion_ids
from synth_motions.body import BodyModel
from synth_renderers.labels import Labels
from synth_renderers.stage import Stage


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
        view: int = 0,
    ) -> None:
        if split not in SPLITS:
            raise SynthError(f"A split is `train` or `test`, and not {split!r}.")
        self.folder, self.split, self.manifest = folder.absolute(), split, read_manifest(folder)
        check_view(view, view_count(self.manifest), folder)
        self.view = view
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
        return clip_path(self.folder, self.split, int(self._indices[operator.index(index)]), self.view)

    def motions(self) -> list[str]:
        """The id of each clip's main motion, which is empty if nobody is there."""
        return [ids[0] if ids else "" for ids in self.motions_played()]

    def motions_played(self) -> list[tuple[str, ...]]:
        """For each clip, the ids of all the motions that it plays, with the main person's first."""
        return [read_motion_ids(self.path(index)) for index in range(len(self))]

    def keep_clips_with_people(self) -> None:
        """Leave out the clips in which nobody is there."""
        self._indices = self._indices[[bool(ids) for ids in self.motions()]]

    def __getitem__(self, index: int) -> Clip:
        clip = read_clip(self.path(index), self._fields)
        return clip if self.transform is None else self.transform(clip)

    def read_part(self, index: int, pick: Callable[[int], slice]) -> Clip:
        """For training: the run of intervals that `pick` chooses, given how many there are, as a shorter clip."""
        return read_intervals(self.path(index), self._fields, pick)

    def body_model(self) -> BodyModel:
        """The body model that the dataset's betas belong to."""
        return body_model_of(self.folder, self.manifest, self._body_model)

    def flow_between(self, index: int, start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """Flow (H, W, 2) from one label frame of a clip to any other, on the first's grid, and where it is valid."""
        clip = read_clip(self.path(index), GEOMETRY_FIELDS)
        if not all(-len(clip.pose) <= frame < len(clip.pose) for frame in (start, end)):
            raise SynthError(f"A clip has frames 0 to {len(clip.pose) - 1}, so there is no flow from {start} to {end}.")
        scene = scene_of_clip(clip, self.body_model())
        labels = Labels(Stage(scene, scene.cameras[0]), clip.t_us[[start, end]] / 1e6)
        flow, valid = labels.flow(np.array([[0, 1]]))
        return flow[0], valid[0]
