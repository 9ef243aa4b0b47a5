"""The `train` section of a run's config. Each model adds its own `model` section."""

from typing import Literal

from pydantic import Field

from synth_core.settings import Settings


class TrainConfig(Settings):
    """The `train` section of a run's config, which all models share."""

    seed: int = Field(0, ge=0, lt=2**32, description="of the weights, the order of clips and the augmentation")
    epochs: float = Field(
        10.0, gt=0, description="passes over the training clips; 9,000 clips of a stream count as one"
    )
    steps: int | None = Field(None, ge=1, description="overrides `epochs`")
    max_minutes: float | None = Field(None, gt=0, description="ends sooner, with the schedule fitted to this time")
    batch: int = Field(16, ge=1, description="clips in a step, on each device")
    optimiser: Literal["adamw", "muon"] = Field(
        "adamw", description="`muon` takes the weight matrices, and leaves the other weights to AdamW"
    )
    learning_rate: float = Field(1e-3, gt=0, description="at its peak")
    schedule: Literal["cosine", "drop", "constant", "plateau"] = Field(
        "cosine",
        description="`cosine` and `drop` warm up, and `drop` is a tenth for the last 3/8; "
        "`plateau` is a fifth once validation stops improving, and ends the run when it stops again",
    )
    patience: int = Field(3, ge=1, description="validations in a row with no gain of 1% that make a plateau")
    weight_decay: float = Field(0.0, ge=0, description="decoupled")
    augment: bool = Field(True, description="mirror half of the clips, and turn and zoom silhouettes a little")
    validation_share: float = Field(0.08, gt=0, lt=1, description="of the training motions; they pick the checkpoint")
    validate_every: int | None = Field(None, ge=1, description="steps; an eighth of the run or less if unset")
    validation_clips: int = Field(128, ge=1, description="the most that are used")
    fraction: float = Field(1.0, gt=0, le=1, description="train on this share of `--data`'s clips")
    mix_share: float = Field(0.5, ge=0, le=1, description="share of clips that come from `--mix`")
    precision: Literal["auto", "32", "bf16-mixed", "16-mixed"] = Field(
        "auto", description="`auto` mixes where that is faster"
    )
    device: str = Field("auto", description="`auto`, `cpu`, `cuda` or `cuda:N`")
    devices: int | None = Field(None, ge=1, description="GPUs, or processes on a CPU; all GPUs if unset")
    workers: int | None = Field(
        None, ge=0, description="each device's loading processes, or a GPU stream's helpers; the spare cores if unset"
    )
    cache_gb: float = Field(
        2.0, ge=0, description="with no loading processes, memory that keeps clips; as much again for a FlowNet's flow"
    )

    @property
    def cache_bytes(self) -> int:
        """`cache_gb`, in bytes."""
        return round(1e9 * self.cache_gb)


# These may change when a run is resumed.
FREE_KEYS = ("epochs", "steps", "max_minutes", "precision", "device", "workers", "cache_gb")

# Muon needs far fewer steps than AdamW for every network here but the published ShapeNet.
QUICK_LEARNING = {"optimiser": "muon", "weight_decay": 0.05}
