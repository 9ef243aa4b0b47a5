"""A person's keypoints and body from masks. A trained one is bundled."""

from dataclasses import replace

from synth_training.keypoints.recipe import keypoint_recipe
from synth_training.models.silhouette_pose.prediction import predict

RECIPE = replace(keypoint_recipe("silhouette-pose", "silhouette", preset="silhouette"), predict=predict)
