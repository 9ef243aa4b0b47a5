"""Opening what `--data` names: a dataset of ours, or a real one."""

from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from synth_core.errors import SynthError
from synth_core.folders import DATASET
from synth_training.data import Sources, Split, TrainingData, hold_out
from synth_training.model import Model
from synth_training.real import dhp19, mmhpsd
from synth_training.seen_motions import SeenMotions


def _open_split(
    model: Model,
    sources: Sources,
    folder: Path,
    split: str,
    needed: Set[str],
    optional: Set[str],
    body_model: Path | None,
) -> Split:
    if mmhpsd.is_mmhpsd(folder):  # Optional betas are no reason to ask for the SMPL file that they belong to.
        return mmhpsd.open_split(folder, split, needed | (optional - {"betas"}), body_model, model.trained_open_body)
    if not DATASET.holds_one(folder) and dhp19.is_dhp19(folder):
        return dhp19.open_split(folder, split, needed | optional, body_model or model.trained_open_body)
    with_empty = model.recipe.fields(model.config).takes_empty_clips
    return sources.dataset(folder, split, needed | optional, body_model, with_empty)


def split_for(
    model: Model,
    sources: Sources,
    folder: Path,
    split: str,
    needed: Set[str],
    optional: Set[str],
    body_model: Path | None,
) -> Split:
    """One side of a dataset, which must have clips, and in them the `needed` fields."""
    opened = _open_split(model, sources, folder, split, needed, optional, body_model)
    preset = "" if model.recipe.preset == "default" else f"--preset {model.recipe.preset} "
    advice = f"Make data with `synth generate {preset}--motions cmu --n 9000 --out NEW_DIR`."
    if lacking := sorted(needed - {*opened.fields}):
        raise SynthError(f"{folder} has no {', '.join(lacking)}, which `{model.recipe.name}` needs. {advice}")
    if not opened.count:
        raise SynthError(f"{folder} has no {split} clips. {advice}")
    return opened


def training_data(model: Model, sources: Sources, folder: Path, share: float, body_model: Path | None) -> TrainingData:
    """A dataset's training clips, with this share of their motions held out for validation."""
    fields = model.recipe.fields(model.config)
    needed = fields.needed | fields.needed_to_train
    split = split_for(model, sources, folder, "train", needed, fields.optional, body_model)
    motions = split.motions()
    train, validation = hold_out(split.read, motions, share)
    train = replace(train, read_part=split.read_part, most_intervals=fields.most_intervals)
    test = (
        _open_split(model, sources, folder, "test", needed, set(), body_model).clips
        if model.recipe.plots_test_loss
        else None
    )
    seen = SeenMotions(frozenset(motion for ids in motions for motion in ids))
    return TrainingData(split.identity, split.fields, split.body, seen, train, validation, test or None)
