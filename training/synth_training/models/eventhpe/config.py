"""EventHPE's settings. The defaults are the published method, as its authors' code has it."""

from typing import Literal

from pydantic import Field

from synth_training.models.flownet.model import WithFlowNet

# What a run from before each of these keys did.
FORMER_KEYS = {
    "step_intervals": 1,
    "residual": False,
    "initial_state": "zero",
    "detach_translation": False,
    "coherence_vertices": "visible",
    "patches": False,
}


class ShapeConfig(WithFlowNet):
    """The `model` section of an EventHPE run."""

    # The order of these keys is part of a saved model's digest.
    flow: Literal["predicted", "oracle", "none"] = Field(
        "predicted", description="the flow that it is trained on: FlowNet's, the true one, or none"
    )
    backbone: str = Field("resnet50", description="`tiny`, `tiny-bn` with its features normalised, or any timm model")
    pretrained: bool = Field(False, description="download that backbone's ImageNet weights")
    hidden: int = Field(2048, ge=2, le=8192, description="of the GRU")
    steps: int = Field(16, ge=1, description="in a sequence; the authors' code has 8")
    step_intervals: int = Field(1, ge=1, le=16, description="intervals between labels in a step; that code has 2")
    residual: bool = Field(True, description="add each step's image features to the GRU's output")
    initial_state: Literal["start_pose", "zero"] = Field(
        "start_pose", description="of the GRU: features of the first frame's pose, or zero"
    )
    guided: bool = Field(
        False, description="also show the GRU its pose so far, and the input along its bones, unlike the paper"
    )
    start_noise_deg: float = Field(
        0.0, ge=0, le=90, description="on each joint of the start pose in training, with 1 cm a degree"
    )
    pose_loss: Literal["angle", "geodesic", "euclidean"] = Field(
        "angle",
        description="the angle between rotations, as in the authors' code; `geodesic` is its square, as in the paper; "
        "`euclidean` compares the matrices' entries",
    )
    relative_joints: bool = Field(
        False, description="compare 3D joints about the pelvis, by distance and not its square"
    )
    detach_translation: bool = Field(True, description="only the translation loss trains the translation")
    pose_weight: float = Field(10.0, ge=0, description="of the pose loss; the paper has 20")
    translation_weight: float = Field(1.0, ge=0, description="of the translation loss; the paper has 10")
    joints3d_weight: float = Field(1.0, ge=0, description="of the 3D joints' loss")
    joints2d_weight: float = Field(10.0, ge=0, description="of the 2D joints' loss")
    coherence_weight: float = Field(0.1, ge=0, description="of the flow coherence loss")
    coherence_vertices: Literal["all", "visible"] = Field(
        "all", description="that loss is a mean over all vertices, or over the visible ones that move"
    )
    vertex_step: int = Field(1, ge=1, le=100, description="that loss uses every so many vertices")
    patches: bool = Field(False, description="if `guided`, read a patch around each bone, and not three points on it")

    @property
    def sequence_intervals(self) -> int:
        """How many intervals between labels a sequence spans."""
        return self.steps * self.step_intervals
