"""A person's keypoints and body from events alone, with no start pose. A trained one is bundled."""

from synth_training.keypoints.recipe import keypoint_recipe

RECIPE = keypoint_recipe("event-pose", "events", preset="default")
