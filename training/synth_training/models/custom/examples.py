"""What a user's model is shown, and what it is held to."""

from synth_core.clip import PATH_OF_FIELD, Clip
from synth_core.errors import SynthError
from synth_training.events.inputs import FramedClip
from synth_training.models.custom.hidden_labels import with_labels_hidden
from synth_training.models.custom.model import CustomConfig
from synth_training.recipe import Batch, Fields, Randomness

_IMAGES_AND_EVENTS = {"gray", "silhouette", "flow", "flow_valid", "depth", "parts", "events"}


def fields(config: CustomConfig) -> Fields:
    """The small labels, and of the large fields those that the config names."""
    large = {*config.reads, *config.labels} & _IMAGES_AND_EVENTS
    if "flow" in large:
        large.add("flow_valid")
    return Fields({"t_us"}, optional=(PATH_OF_FIELD.keys() - _IMAGES_AND_EVENTS) | large)


def example(config: CustomConfig, clip: Clip, randomness: Randomness | None) -> Batch:
    """The whole clip twice: as it is shown, and with its labels."""
    if isinstance(clip, FramedClip):
        raise SynthError("MMHPSD and DHP19 hold binned frames and no events, so only our own models take them.")
    clip = clip.to(None)
    return {"shown": with_labels_hidden(clip, config.labels), "true": clip}
