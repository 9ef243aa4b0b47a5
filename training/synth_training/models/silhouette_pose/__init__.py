"""A person's keypoints and body from masks. A trained one is bundled."""

from synth_training.keypoints.recipe import keypoint_recipe

RECIPE = keypoint_recipe("silhouette-pose", "silhouette", preset="silhouette")
