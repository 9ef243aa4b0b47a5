"""Making and opening datasets from Python."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synth.config import ConfigLike, as_layer, make_config

if TYPE_CHECKING:
    from synth.dataset.torch_data import ClipDataset, ClipStream


def generate(config: ConfigLike = None, out: str | os.PathLike = "synth-data") -> Path:
    """Do what `synth generate` does, and return the folder. Clips that are already there are kept.

    `config` is a `Config`, a TOML file, or a dict such as `{"n": 8, "motions": "cmu", "camera.speed": 2}`.
    """
    from synth import generation

    generation.generate(make_config(config), Path(out))
    return Path(out)


def open(
    folder: str | os.PathLike,
    split: str = "train",
    fields: Collection[str] | None = None,
    partial: bool = False,
    body_model: str | Path | None = None,
) -> "ClipDataset":
    """A torch `Dataset` of `Clip`s.

    Only `fields` are read, if given. `partial` accepts an unfinished dataset. `body_model` says where the dataset's
    SMPL file is now, if it has moved; only `flow_between` needs it.
    """
    from synth.dataset.torch_data import ClipDataset

    return ClipDataset(Path(folder), split, [fields] if isinstance(fields, str) else fields, partial, body_model)


def stream(config: ConfigLike = None, start: int = 0, epoch: int = 0) -> "ClipStream":
    """Endless fresh `Clip`s of the training motions, as tensors on the config's device.

    Each iteration over the stream is a new epoch with other clips, and the same seed gives the same epochs. To resume,
    `epoch` is the number of the first one, and `start` skips that many clips of each.
    """
    from synth.dataset.torch_data import ClipStream
    from synth.generation import open_sampler

    return ClipStream(open_sampler(make_config(config)), start, epoch)


def sweep(
    models: Mapping[str, Callable[[Any], Mapping[str, Any]]] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    config: ConfigLike = None,
    out: str | os.PathLike = "sweep",
    keep: bool = False,
    labels: Sequence[str] = (),
) -> Path:
    """Do what `synth sweep` does for your own models, and return the report's path.

    A model takes a batch of clips, as one `Clip` of tensors, and returns a dict with `joints3d`, `flow` or both, shaped
    like those fields. `vary` gives each axis's values, as in `{"camera.speed": [0, 1, 2]}`.
    The batch holds the inputs, the cameras and the first frame's pose. `labels` names more, and marks the score.
    """
    from synth.sweeps.models import user_model
    from synth.sweeps.running import run_sweep

    own = {
        name: user_model(name, model, [labels] if isinstance(labels, str) else labels)
        for name, model in (models or {}).items()
    }
    command = f"synth.sweep(models={list(own)}, vary={vary!r}, config={config!r}, keep={keep}, labels={labels!r})"
    return run_sweep(
        own, {key: list(values) for key, values in (vary or {}).items()}, [as_layer(config)], Path(out), keep, command
    )
