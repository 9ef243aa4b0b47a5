"""Clips for torch: a `Dataset` over a folder, and an endless `IterableDataset` with no disk."""

import itertools
import operator
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, default_collate, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from synth.dataset.manifest import SPLITS, body_model_of, missing_clips, read_manifest
from synth.pipeline import make_clip
from synth.sampling.scenes import SceneSampler
from synth_core.backend import CPU, get_backend
from synth_core.clip import ATTRIBUTES, FIELD_AT_PATH, PATH_OF_FIELD, Clip
from synth_core.errors import SynthError
from synth_core.formats.clip_files import clip_path, read_clip, read_motion_id
from synth_motions.body import BodyModel, smpl_to_poses
from synth_renderers.cameras import views_of_clip
from synth_renderers.labels import Labels

_GEOMETRY = ("betas", "pose", "transl", "K", "T_camera_world", "distortion", "boxes")
_MOST_LOADER_WORKERS = 256


def collate_clips(clips: list[Clip], **ignored: Any) -> Clip:
    """Arrays gain a batch axis. What differs in length from clip to clip becomes a list."""
    batch: dict[str, Any] = {}
    for name, first in vars(clips[0]).items():
        values = [clip[name] for clip in clips]
        if first is None or name in ("width", "height"):
            batch[name] = first
        else:
            batch[name] = values if name in (*ATTRIBUTES, "events", "boxes") else default_collate(values)
    return Clip(**batch)


default_collate_fn_map[Clip] = collate_clips  # torch's documented way to teach `DataLoader` a new type.


class ClipDataset(Dataset[Clip]):
    def __init__(
        self, folder: Path, split: str, fields: Collection[str] | None, partial: bool, body_model: str | Path | None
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
        self._body_model = body_model

    def __len__(self) -> int:
        return len(self._indices)

    def path(self, index: int) -> Path:
        return clip_path(self.folder, self.split, int(self._indices[operator.index(index)]))

    def motions(self) -> list[str]:
        return [read_motion_id(self.path(index)) for index in range(len(self))]

    def __getitem__(self, index: int) -> Clip:
        return read_clip(self.path(index), self._fields)

    def body_model(self) -> BodyModel:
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


class _EpochCounter:
    """Counts the iterations over a stream, also those that run on loader workers' copies of it."""

    def __init__(self) -> None:
        # A row for each number of workers and a column for each worker. No cell has two writers, so none needs a lock.
        self._begun = torch.zeros((_MOST_LOADER_WORKERS + 1, _MOST_LOADER_WORKERS), dtype=torch.int32).share_memory_()

    def begin(self, worker: int, workers: int) -> int:
        """Note that a worker starts an iteration, and return how many came before it."""
        if workers > _MOST_LOADER_WORKERS:
            raise SynthError(f"A stream takes at most {_MOST_LOADER_WORKERS} loader workers, and has {workers}.")
        begun = self._begun.numpy()
        by_other_loaders = np.delete(begun, workers, axis=0).max(axis=1).sum()
        epoch = int(begun[workers, worker] + by_other_loaders)
        begun[workers, worker] += 1
        return epoch


class ClipStream(IterableDataset[Clip]):
    """Endless clips of the training motions. Every epoch, rank and loader worker gets other ones."""

    def __init__(self, sampler: SceneSampler, start: int = 0, first_epoch: int = 0) -> None:
        self.sampler = sampler
        self._start, self._first_epoch = start, first_epoch
        self._epochs = _EpochCounter()
        get_backend(sampler.config.device)
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._rank, self._ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
        else:
            self._rank, self._ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    def __iter__(self) -> Iterator[Clip]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        epoch = self._first_epoch + self._epochs.begin(worker, workers)
        sequence = f"stream {epoch}" if epoch else "stream"
        indices = itertools.count(self._start + worker * self._ranks + self._rank, workers * self._ranks)
        return (fresh_clip(self.sampler, sequence, index) for index in indices)


def fresh_clip(sampler: SceneSampler, sequence: str, index: int) -> Clip:
    """Make one clip of a named endless sequence, as tensors on the config's device."""
    backend = get_backend(sampler.config.device)
    clip = make_clip(sampler.config, sampler.sample(sequence, index), backend)
    return clip.with_arrays(lambda array: torch.as_tensor(backend.put(array)))
