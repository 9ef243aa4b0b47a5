"""Every trainer takes a person who is beside the image, or behind the camera."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import TINY, batch_of, new_model, scores_of

import synth

from support import SMALL, scene_of


@pytest.fixture(scope="module")
def clips():
    """Of a person in view, out to one side, and behind the camera."""
    scene = scene_of(SMALL | {"camera.path": "static", "camera.fill": 1, "camera.roll_deg": 0, "clip.frames": 10})
    T_world_camera = scene.cameras[0].trajectory.matrices(scene.t_us[:1] / 1e6)[0]
    places_m = [(0, 0), 8 * T_world_camera[[0, 2], 0], 2 * T_world_camera[[0, 2], 3]]
    clips = [synth.render(replace(scene, people=[scene.people[0].moved(*place)]), SMALL) for place in places_m]
    assert [clip.silhouette.any() for clip in clips] == [True, False, False]
    return clips


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("flownet", TINY),
        ("eventhpe", TINY),
        ("eventhpe-guided", TINY),
        ("dhp19", TINY),
        ("start-pose", {"side_px": 64, "crop_px": 48}),
        ("silhouette", {}),
        ("event-pose", {"windows": 2}),
        ("silhouette-pose", {"windows": 2}),
    ],
)
def test_losses_and_gradients_stay_finite(clips, name, model):
    task = new_model(name, **model)
    loss = sum(task.recipe.losses(task, batch_of(task, clips)).values())
    loss.backward()
    assert loss.isfinite() and all(p.grad.isfinite().all() for p in task.parameters() if p.grad is not None)


def test_the_start_pose_learns_nothing_from_a_person_it_cannot_see(clips):
    task = new_model("start-pose", side_px=64, crop_px=48)
    assert sum(task.recipe.losses(task, batch_of(task, clips[1:])).values()) == 0


def test_dhp19_scores_only_joints_in_the_image(clips):
    """The lower half of the image is cut off, so that some joints lie in the padding of the network's square."""
    events = clips[0].events
    clip = replace(clips[0], height=32, events=events[events["y"] < 32], flow=None)
    task, in_image = new_model("dhp19", **TINY), clip.joints2d[1:, :, 1] < 31.5
    assert 0 < in_image.mean() < 1
    np.testing.assert_array_equal(batch_of(task, [clip])["in_view"][0], in_image)
    errors_mm = 1000 * np.linalg.norm(clip.joints3d[1:] - clip.joints3d[0], axis=2)
    expected_mm = np.ma.array(errors_mm, mask=~in_image).mean(1).mean()
    assert scores_of(task, [clip])["baseline"]["mpjpe_mm"] == pytest.approx(expected_mm, rel=1e-4)
    assert np.isnan(scores_of(task, clips[1:])["model"]["mpjpe_mm"]).all()
