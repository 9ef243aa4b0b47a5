"""Our datasets and streams, as the training package takes them."""

import functools
import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from synth.config import OUTPUTS, make_config
from synth.dataset.manifest import FREE_KEYS, may_be_empty
from synth.dataset.torch_data import ClipDataset
from synth.generation import open_sampler
from synth.gpu.request import device_for
from synth.plugins import Plugins
from synth.sampling.scenes import SceneSampler
from synth.streams import fresh_clip, fresh_clips
from synth_core.clip import PATH_OF_FIELD
from synth_core.devices import device_of_rank
from synth_core.overrides import flattened
from synth_core.settings import bounds
from synth_motions.library import MotionLibrary
from synth_training.data import Clips, Split, TrainingData, validation_motions
from synth_training.seen_motions import SeenMotions


def _identity(config: dict[str, Any], *more: object) -> str:
    kept = sorted((key, value) for key, value in flattened(config).items() if key not in FREE_KEYS)
    return hashlib.sha256(json.dumps([kept, more]).encode()).hexdigest()[:16]


def _stored_fields(config: dict[str, Any]) -> set[str]:
    clip = config["clip"]
    return (set(PATH_OF_FIELD) - OUTPUTS) | {name for name in OUTPUTS if name in clip["outputs"] or clip.get(name)}


@dataclass(frozen=True)
class GeneratedSources:
    """Opens datasets and streams for the trainer and the evaluator."""

    plugins: Plugins = field(default_factory=Plugins)

    def dataset(
        self, folder: Path, split: str, fields: Collection[str], body_model: Path | None, with_empty: bool = False
    ) -> Split:
        """One side of a dataset on disk."""
        dataset = ClipDataset(folder, split, fields, body_model=body_model)
        manifest = dataset.manifest
        training_motions = SeenMotions(frozenset(manifest["motions"]["train"]))
        if may_be_empty(manifest["config"]) and not with_empty:
            dataset.keep_clips_with_people()
        return Split(
            read=dataset.__getitem__,
            read_part=dataset.read_part,
            count=len(dataset),
            motions=dataset.motions_played,
            fields=_stored_fields(manifest["config"]),
            body=dataset.body_model(),
            identity=_identity(manifest["config"], manifest["motions_sha256"], len(dataset)),
            shares_actions=any(motion in training_motions for motion in manifest["motions"]["test"]),
        )

    def stream(
        self,
        layers: Sequence[Mapping[str, Any]],
        fields: Collection[str],
        share: float,
        with_empty: bool = False,
        only_bins_events: bool = False,
    ) -> TrainingData:
        """Fresh clips of the training motions, made on this process's device."""
        config = make_config(*layers)
        device = device_of_rank(config.device)
        outputs = sorted(OUTPUTS & {*fields})
        config = make_config(config, {"clip.outputs": outputs, "device": device})
        if may_be_empty(config.model_dump()) and not (with_empty and bounds(config.scene.people)[1]):
            config = make_config(config, {"scene.people": [1, max(1, bounds(config.scene.people)[1])]})
        sampler = open_sampler(config, plugins=self.plugins)
        config = sampler.config
        device = device_for(config, self.plugins, device)

        motions = sampler.library.sides["train"]
        ids = [motion.id for motion in motions]
        held_out = validation_motions(ids, share)
        train = [motion for motion in motions if motion.id not in held_out]
        validation = [motion for motion in motions if motion.id in held_out]
        if not all(any(map(sampler.library.usable, side)) for side in (train, validation)):
            train = validation = motions

        def clips_of(side: list, sequence: str) -> Clips:
            library = MotionLibrary(config.motion, config.clip.duration_s, {"train": side})
            own = SceneSampler(config, library, self.plugins), device, sequence
            read_many = functools.partial(fresh_clips, *own, sort_events=not only_bins_events)
            return Clips(functools.partial(fresh_clip, *own), None, None if device == "cpu" else read_many)

        return TrainingData(
            identity=_identity(config.model_dump(mode="json"), ids, *self.plugins.describe().values()),
            fields=PATH_OF_FIELD,
            body=sampler.model,
            seen_motions=SeenMotions(frozenset(ids)),
            train=clips_of(train, "stream"),
            validation=clips_of(validation, "validation"),
        )
