"""Our variant of EventHPE, whose GRU also sees its pose so far, and the input along that pose's bones."""

from dataclasses import replace

from synth_core.overrides import merged
from synth_training.models import eventhpe

_METHOD = {
    "model": {
        "guided": True,
        "residual": False,
        "initial_state": "zero",
        "pose_loss": "geodesic",
        "relative_joints": True,
        "detach_translation": False,
        "translation_weight": 2,
        "joints3d_weight": 30,
        "coherence_vertices": "visible",
    },
    "train": {"epochs": 4, "learning_rate": 2e-3, "schedule": "cosine", "weight_decay": 0.05},
}

RECIPE = replace(
    eventhpe.RECIPE,
    name="eventhpe-guided",
    sizes={
        "small": merged(eventhpe.RECIPE.sizes["small"], _METHOD, {"model": {"backbone": "tiny"}}),
        "paper": merged(eventhpe.RECIPE.sizes["paper"], _METHOD),
    },
    former_keys={},
)
