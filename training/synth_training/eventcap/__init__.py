"""EventCap (Xu et al., CVPR 2020), as EventHPE's paper describes it: gray frames' poses, filled in from events."""

from dataclasses import replace

from synth_core.errors import SynthError
from synth_training.eventcap import examples, prediction, scores
from synth_training.eventcap.model import EventCap
from synth_training.model import Model
from synth_training.models import build_model, start_pose

RECIPE = replace(
    start_pose.RECIPE,
    name="eventcap",
    build=EventCap,
    fields=lambda config: examples.FIELDS,
    example=examples.example,
    score=scores.score,
    pictures=scores.pictures,
    baseline="interpolating the gray frames' poses",
    predict=prediction.predict,
)


def eventcap_on(start: Model) -> Model:
    """EventCap, with this `start-pose` model as its estimator of poses in gray frames."""
    if start.config.input != "gray":
        raise SynthError(
            f"EventCap estimates poses in gray frames, and {start.folder} reads events. "
            "Train a start-pose run with --set model.input=gray."
        )
    model = build_model(RECIPE, start.config)
    model.load_state_dict(start.state_dict())
    model.folder, model.seen_motions, model.trained_body = start.folder, start.seen_motions, start.trained_body
    return model.eval()
