"""Our variant of EventHPE, whose GRU also sees its pose so far, and the input around that pose's bones."""

from dataclasses import replace

from synth_core.overrides import merged
from synth_training.config import QUICK_LEARNING
from synth_training.models import eventhpe

_METHOD = {
    "model": {
        "guided": True,
        "patches": True,
        "residual": False,
        "initial_state": "zero",
        "pose_loss": "geodesic",
        "relative_joints": True,
        "detach_translation": False,
        "translation_weight": 2,
        "joints3d_weight": 30,
        "coherence_weight": 0,
    },
    "train": QUICK_LEARNING | {"schedule": "cosine"},
}

RECIPE = replace(
    eventhpe.RECIPE,
    name="eventhpe-guided",
    sizes={size: merged(keys, _METHOD) for size, keys in eventhpe.RECIPE.sizes.items()},
    former_keys={"patches": False},
)
