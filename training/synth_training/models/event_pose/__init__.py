"""A person's keypoints and body from events alone, with no start pose. A trained one is bundled."""

from dataclasses import replace

from synth_training.keypoints.prediction import predict_from_events
from synth_training.keypoints.recipe import keypoint_recipe

RECIPE = replace(keypoint_recipe("event-pose", "events", preset="default"), predict=predict_from_events)
