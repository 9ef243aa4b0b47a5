"""Making and opening datasets."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synth.config import ConfigLike, make_config
from synth.plugins import Plugins

if TYPE_CHECKING:
    from synth.dataset.torch_data import ClipDataset
    from synth.streams import ClipStream
    from synth_core.clip import Clip


def generate(
    config: ConfigLike = None,
    out: str | os.PathLike = "synth-data",
    *,
    settings: Mapping[str, Any] | None = None,
    plugins: Plugins = Plugins(),
) -> Path:
    """Make a dataset, and return its folder. Clips that are already there are kept.

    `config` is a `Config`, a TOML file, or a dict such as `{"n": 8, "motions": "cmu", "camera.speed": 2}`. Another
    dataset's `dataset.json` makes that dataset again. `settings` override the config's keys.
    """
    from synth import generation

    config_file = Path(config) if isinstance(config, str | os.PathLike) else None
    generation.generate(make_config(config, settings), Path(out), plugins, config_file)
    return Path(out)


def open(
    folder: str | os.PathLike,
    split: str = "train",
    fields: Collection[str] | None = None,
    partial: bool = False,
    body_model: str | Path | None = None,
    transform: "Callable[[Clip], Any] | None" = None,
    view: int = 0,
) -> "ClipDataset":
    """Open one split of a dataset, as a torch `Dataset` of `Clip`s.

    Only `fields` are read, if given. `partial` accepts an unfinished dataset. `body_model` says where the dataset's
    SMPL file is now, if it has moved. Each item is `transform(clip)`, if that is given. `view` picks a camera of a rig.
    """
    from synth.dataset.torch_data import ClipDataset

    fields = [fields] if isinstance(fields, str) else fields
    return ClipDataset(Path(folder), split, fields, partial, body_model, transform, view)


def stream(
    config: ConfigLike = None,
    start: int = 0,
    epoch: int = 0,
    transform: "Callable[[Clip], Any] | None" = None,
    *,
    view: int = 0,
    sort_events: bool = True,
    plugins: Plugins = Plugins(),
) -> "ClipStream":
    """Endless fresh `Clip`s of the training motions, as tensors on the config's device, with no disk.

    Each iteration over the stream is a new epoch with other clips, and the same seed gives the same epochs. To resume,
    `epoch` is the number of the first one, and `start` skips that many clips of each.
    Each item is `transform(clip)`, if that is given. Streams that differ in `view` alone film the same scenes.
    Without `sort_events`, a GPU leaves events in no set order, which `binary_bins` and its like take as well.
    """
    from synth.generation import open_sampler
    from synth.streams import ClipStream

    return ClipStream(open_sampler(make_config(config), plugins=plugins), start, epoch, transform, view, sort_events)
