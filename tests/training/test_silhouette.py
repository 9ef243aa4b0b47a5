import csv
import json

import cv2
import numpy as np
import pytest
import torch
from fitting import batch_of, new_model, overfit
from scipy.spatial.transform import Rotation

import synth
from synth_core.drawing.video import write_video
from synth_core.joints import LIMB_ENDS, LIMB_STARTS
from synth_core.projection import project
from synth_motions.rotations import unit
from synth_training.checkpoints import save_model
from synth_training.models.silhouette.labels import PoseAndCamera, errors
from synth_training.models.silhouette.masks import read_masks
from synth_training.models.silhouette.virtual_camera import virtual_K

from support import clip_of

SMALL_NET = {"width": 4, "hidden": 48}


def test_the_23_numbers_give_back_the_limbs_and_the_camera():
    rng = np.random.default_rng(0)
    turns = (Rotation.random(200, rng).as_matrix() for _ in range(2))
    values = PoseAndCamera(unit(rng.normal(size=(200, 8, 3))), *turns, rng.uniform(1, 9, 200))
    numbers, zoom = values.to_numbers(), rng.uniform(0.5, 2, 200)
    assert numbers.shape == (200, 23)
    for back in (
        PoseAndCamera.from_numbers(numbers),
        PoseAndCamera.from_outputs(values.to_outputs(zoom), zoom),
        values.mirrored().mirrored(),
    ):
        for name, array in vars(back).items():
            np.testing.assert_allclose(array, vars(values)[name], atol=1e-6)
    azimuth, elevation = np.radians(numbers[:, 19:21].T)
    expected = (
        np.stack([np.cos(elevation) * np.sin(azimuth), np.sin(elevation), np.cos(elevation) * np.cos(azimuth)], 1)
        * numbers[:, 21:22]
    )
    np.testing.assert_allclose(values.camera_position, expected, atol=1e-6)


def test_errors_wrap_at_180_degrees():
    true, predicted = np.zeros((2, 1, 23))
    true[0, [0, 21]], predicted[0, [0, 19, 21]] = (179, 2), (-179, 60, 2)
    found = errors(*map(PoseAndCamera.from_numbers, (true, predicted)))
    assert found == pytest.approx({"angle_deg": 2 / 19, "limb_deg": 2 / 8, "camera_m": 2}, abs=1e-5)


@pytest.mark.parametrize(
    "config",
    [
        {"preset": "silhouette"},
        {"camera.path": "pan", "camera.distortion": -0.1, "clip.width": 400, "clip.outputs": ["silhouette"]},
    ],
)
def test_labels_land_on_the_warped_mask_under_any_camera_and_augmentation(config):
    task, clip = new_model("silhouette"), clip_of(config | {"body.shape_sigma": 0, "motion.include": "*_kick_*"})
    for seed in range(4):
        example = {name: value[0] for name, value in batch_of(task, [clip], seed).items()}
        joints = task.skeletons(PoseAndCamera.from_outputs(example["targets"], example["zoom"]))[
            :, [*LIMB_STARTS, *LIMB_ENDS]
        ]
        x, y = project(joints, virtual_K(example["zoom"][0].item())).round().astype(int).T
        masks = np.stack([cv2.dilate(mask, np.ones((3, 3))) for mask in example["masks"].numpy()])
        assert (masks[np.arange(10), y, x] > 0).mean() > 0.97 and masks.mean() < 60


@pytest.mark.parametrize("variant", ["branch", "shared", "no-lstm"])
def test_each_variant_learns(variant):
    clips = [clip_of({"preset": "silhouette", "clip.frames": 5}, index) for index in range(4)]
    model, baseline = overfit(new_model("silhouette", variant=variant, **SMALL_NET), clips, 60, 1e-2)
    assert model < 0.5 * baseline


def test_train_evaluate_predict_and_sweep(dataset, tmp_path, cli):
    run, sizes = tmp_path / "run", [f"--set=model.{key}={value}" for key, value in SMALL_NET.items()]
    assert (
        cli(
            "train",
            "silhouette",
            "--data",
            dataset,
            "--out",
            run,
            "--set",
            "train.steps=3",
            "--set",
            "train.batch=2",
            *sizes,
        )[0]
        == 0
    )
    assert cli("evaluate", run, "--data", dataset, "--out", tmp_path / "scores.json")[0] == 0
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert {*scores["model"]} == {*scores["baseline"]} == {"angle_deg", "limb_deg", "camera_m"} and len(
        list(tmp_path.glob("scores-*.png"))
    ) == 3
    (tmp_path / "masks").mkdir()
    for number, mask in enumerate(synth.open(dataset)[0].silhouette[:12]):
        cv2.imwrite(str(tmp_path / "masks" / f"{number}.png"), mask * (255 if number != 3 else 0))
    predict = "predict", run, tmp_path / "masks", "--fov", 60, "--out", tmp_path / "out"
    assert cli(*predict)[0] == 0 and (tmp_path / "out" / "overlay.mp4").exists() and cli(*predict)[0] == 2
    rows = list(csv.DictReader((tmp_path / "out" / "poses.csv").read_text().splitlines()))
    assert [bool(row["camera_distance_m"]) for row in rows] == [number != 3 for number in range(12)] and len(
        rows[0]
    ) == 25
    assert cli("sweep", run, "--n", 2, "--workers", 1, "--out", tmp_path / "sweep")[0] == 0
    assert "camera.speed,mask.speckle,clip,motion,angle_deg" in (tmp_path / "sweep" / "results.csv").read_text()


def test_background_subtraction_finds_a_passing_person(tmp_path):
    clip = clip_of(
        {
            "camera.path": "static",
            "motion.include": "*_run_*",
            "clip.outputs": ["silhouette", "gray"],
            "scene.shadow": 0,
            "clip.frames": 24,
            "scene.props": 0,
        }
    )
    frames = np.where(clip.silhouette, 250, clip.gray // 2)
    write_video(tmp_path / "video.mp4", np.stack([frames] * 3, -1).astype(np.uint8), 15)
    masks = np.stack([mask for mask, _, _ in read_masks(tmp_path / "video.mp4")])
    assert (masks & clip.silhouette).sum() / (masks | clip.silhouette).sum() > 0.6


def test_faster_input_is_read_in_sequences_at_the_rate_of_training(tmp_path):
    model = new_model("silhouette", frames=3, **SMALL_NET).eval()
    model.calibrate([clip_of({"preset": "silhouette", "clip.frames": 3, "clip.fps": 5})])
    model.trained_body = {"name": model.body_model.name, "sha256": model.body_model.digest}
    save_model(tmp_path, model, {}, 0)
    model = synth.load(tmp_path)
    clip = clip_of({"preset": "silhouette", "clip.frames": 11, "clip.fps": 15})
    joints = model(clip)["joints3d"]
    for first in range(3):
        torch.testing.assert_close(joints[first::3], model(clip.silhouette[first::3], K=clip.K[0])["joints3d"])
    np.save(tmp_path / "masks.npy", 255 * clip.silhouette)
    synth.predict(model, tmp_path / "masks.npy", tmp_path / "out", fov=40)
    np.testing.assert_allclose(np.load(tmp_path / "out" / "poses.npz")["joints3d"], joints, atol=1e-3)
