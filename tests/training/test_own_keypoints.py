"""Users' models that give only 2D keypoints."""

import csv
import functools

import numpy as np
import pytest
import torch

import synth
from synth_core.batches import collate_clips
from synth_core.metrics.keypoints import keypoint_errors
from synth_training.models.custom.keypoints import true_keypoints

from support import ROOT, SMALL


@pytest.fixture(scope="module")
def close_ups(tmp_path_factory):
    return synth.generate(SMALL | {"n": 2, "n_test": 2, "camera.fill": 1.8}, tmp_path_factory.mktemp("close-ups"))


@pytest.mark.parametrize("skeleton", ["smpl", "coco17", "dhp19", "h36m"])
def test_keypoints_in_view_are_scored_in_the_skeleton_that_the_output_names(close_ups, skeleton, tmp_path):
    true = [synth.keypoints(clip, skeleton) for clip in synth.open(close_ups, "test")]
    predicted, in_view = (
        np.stack([own.joints2d for own in true]) + [0.3, 0.4],
        np.stack([own.visibility > 0 for own in true]),
    )
    assert 0 < in_view.mean() < 1
    predicted[~in_view] = 1000
    predicted[:, -1] = np.nan
    found_percent = np.mean(100 * in_view[:, 1:-1].sum((1, 2)) / in_view[:, 1:].sum((1, 2)))
    out = tmp_path / "scores.json" if skeleton == "coco17" else None
    scores = synth.evaluate(lambda batch: {skeleton: predicted}, close_ups, out)
    expected = {"px": 0.5, "pck_percent": found_percent, "found_percent": found_percent}
    assert scores["model"] == pytest.approx({f"{skeleton}_{name}": value for name, value in expected.items()}, abs=1e-3)
    assert scores["baseline"][f"{skeleton}_px"] > 0


def test_pck_is_within_a_tenth_of_the_person_s_size():
    true = np.array([[[0, 0], [20, 100], [10, 50], [0, 900]]], float)
    errors = keypoint_errors(true + [[9, 0], [0, 11], [1, 0], [0, 0]], true, np.array([[True, True, True, False]]))
    assert errors == pytest.approx({"joints2d_px": 7, "pck_percent": 200 / 3})


def test_format_1_s_landmarks_come_from_its_bodies():
    clips = synth.open(ROOT / "tests" / "data" / "dataset-v1", "test")
    pixels, _ = true_keypoints(collate_clips([clips[0]]), "h36m", clips.body_model())
    np.testing.assert_allclose(pixels[0], synth.keypoints(clips[0], "h36m").joints2d, atol=0.01)


def in_the_middle(skeleton, count, batch):
    return {skeleton: torch.full((*batch.t_us.shape, count, 2), 32.0)}


def test_keypoints_of_another_count_or_name_are_refused(close_ups):
    with pytest.raises(synth.SynthError, match=r"dhp19.*\(2, 4, 13, 2\)"):
        synth.evaluate(functools.partial(in_the_middle, "dhp19", 17), close_ups)
    with pytest.raises(synth.SynthError, match="smpl, coco17, dhp19, h36m"):
        synth.evaluate(functools.partial(in_the_middle, "coco", 17), close_ups)


def test_a_sweep_takes_keypoints(tmp_path):
    synth.sweep({"mine": functools.partial(in_the_middle, "h36m", 17)}, {"seed": [0]}, SMALL | {"n": 1}, tmp_path)
    (row,) = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    assert float(row["h36m_px"]) > 1 and float(row["h36m_pck_percent"]) < 100


def test_a_network_learns_keypoints(close_ups, tmp_path):
    class Constant(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.pixels = torch.nn.Parameter(torch.full((17, 2), -5.0))

        def forward(self, batch):
            return {"coco17": self.pixels.expand(*batch.t_us.shape, -1, -1)}

    synth.train(network := Constant(), close_ups, tmp_path, {"train.steps": 2, "train.batch": 2})
    assert network.pixels.max() > -5 and network.pixels.min() >= -5
