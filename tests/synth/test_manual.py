"""Runs the tutorial and the page on extending, and checks that each plugin on that page takes effect."""

import contextlib
import functools
import re
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import synth
from synth_training import models

from support import ROOT, clip_files


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_blocks(blocks, folder):
    """As a notebook does: what they define lives in no module that a worker could import."""
    names = {"__name__": "notebook"}
    with contextlib.chdir(folder):
        for block in blocks:
            exec(block, names)
    return SimpleNamespace(**names, folder=folder)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    return run_blocks(python_blocks("extending.md")[:-1], tmp_path_factory.mktemp("extending"))


def test_the_tutorial_trains_and_scores_a_network(tmp_path):
    tutorial = run_blocks(python_blocks("tutorial.md"), tmp_path)
    assert torch.load(tmp_path / tutorial.run / "last.ckpt", weights_only=True)["global_step"] == 40
    model_mm, baseline_mm = (tutorial.scores[who]["mpjpe_mm"] for who in ("model", "baseline"))
    assert model_mm != baseline_mm and 0 < model_mm < 2 * baseline_mm
    assert (tmp_path / "tutorial-run" / "evaluation.mp4").exists()


def test_the_network_is_trained(page):
    assert page.network.velocity_m_s.abs().min() > 0
    assert page.scores["model"]["mpjpe_mm"] != page.scores["baseline"]["mpjpe_mm"]


def has_one_event_per_frame(clip):
    places_and_times = np.unique(clip.events[["x", "y", "t"]])
    return 0 < len(places_and_times) == len(clip.events) and len(np.unique(clip.events["t"])) <= frames_of(clip)


def frames_of(clip):
    return clip.params["render"]["frames"]


def follows_the_crane(clip):
    heights_m = np.linalg.inv(clip.T_camera_world)[:, 1, 3]
    aims_at_pelvis = np.abs(clip.joints3d[:, 0, :2]).max() < 1e-3
    return aims_at_pelvis and np.allclose(heights_m, 2 + clip.t_us / 1e6, atol=1e-3)


def shows_dots_on_the_person(clip):
    return (clip.gray[clip.silhouette == 1] > 128).mean() > 0.8 and (clip.gray[clip.silhouette == 0] == 0).mean() > 0.8


PARTS = {
    "sensor_model": ("OneEventPerFrame", "own-sensor", has_one_event_per_frame),
    "camera_path": ("crane", "own-path", follows_the_crane),
    "renderer": ("Dots", "own-renderer", shows_dots_on_the_person),
}


@pytest.mark.parametrize("kind", PARTS)
def test_a_plugin_takes_effect_in_workers_and_streams(page, tmp_path, kind):
    name, folder, shows_effect = PARTS[kind]
    plugins = synth.Plugins(**{kind: getattr(page, name)})
    data = synth.generate(page.config | {"workers": 2}, tmp_path / "data", plugins=plugins)
    assert clip_files(data) == clip_files(page.folder / folder)
    assert all(shows_effect(clip) for clip in synth.open(data))
    assert shows_effect(next(iter(synth.stream(page.config, plugins=plugins))).numpy())
    assert not shows_effect(synth.open(page.folder / "plain")[0])


@pytest.mark.parametrize("kind", PARTS)
def test_a_dataset_is_extended_only_with_its_own_plugin(page, kind):
    name, folder, _ = PARTS[kind]
    part = getattr(page, name)
    extend = functools.partial(synth.generate, page.config | {"n": 3}, page.folder / folder)
    for other in (None, lambda *arguments: part(*arguments)):
        with pytest.raises(synth.SynthError, match="made with another sensor model, camera path or renderer"):
            extend(plugins=synth.Plugins(**{kind: other}))
    assert len(synth.open(page.folder / folder)) == 2
    copy = shutil.copytree(page.folder / folder, page.folder / f"{folder}-extended")
    assert len(synth.open(synth.generate(page.config | {"n": 3}, copy, plugins=synth.Plugins(**{kind: part})))) == 3


def sensor_that_gives(events):
    return {"sensor_model": lambda *_: SimpleNamespace(push=lambda frames, t_us: events)}


def renderer_that_gives(frames_at):
    return {"renderer": lambda *_: SimpleNamespace(render=frames_at)}


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (sensor_that_gives([1, 2]), "x, y, t and p"),
        (sensor_that_gives({"x": [48], "y": [0], "t": [0], "p": [1]}), "within its 48x48"),
        ({"camera_path": lambda t_s, pelvis, rng: pelvis}, "a pose for each time"),
        ({"camera_path": lambda t_s, pelvis, rng: None}, "a pose for each time"),
        ({"camera_path": lambda t_s, pelvis, rng: 2 * synth.look_at(pelvis + 2, pelvis)}, "no scale"),
        ({"camera_path": lambda t_s, pelvis, rng: synth.look_at(pelvis - 5, pelvis)}, "above the floor"),
        (renderer_that_gives(lambda t_s: np.ones((len(t_s), 48, 48, 3))), "A renderer must give"),
        (renderer_that_gives(lambda t_s: np.full((len(t_s), 48, 48), np.nan)), "A renderer must give"),
        (renderer_that_gives(lambda t_s: np.empty(0)), "A renderer must give"),
        (renderer_that_gives(lambda t_s: None), "A renderer must give"),
        (renderer_that_gives(lambda t_s: {"image": 1}), "A renderer must give"),
        ({"renderer": lambda scene, camera: np.ones((48, 48))}, "must have a method render"),
    ],
)
def test_a_plugin_s_bad_output_is_named(page, tmp_path, part, message):
    with pytest.raises(synth.SynthError, match=message):
        synth.generate(page.config, tmp_path / "data", plugins=synth.Plugins(**part))


def test_a_model_is_added_by_its_folder_alone(page, tmp_path, monkeypatch, request):
    (tmp_path / "pelvis").mkdir()
    (tmp_path / "pelvis" / "__init__.py").write_text(python_blocks("extending.md")[-1])
    monkeypatch.setattr(models, "__path__", [*models.__path__, str(tmp_path)])
    request.addfinalizer(lambda: sys.modules.pop(f"{models.__name__}.pelvis", None))
    data = page.folder / "plain"
    run = synth.train("pelvis", data, tmp_path / "run", {"train.steps": 2, "train.batch": 2, "model.grid": 4})
    clip = synth.open(data, "test")[0]
    error_px = np.linalg.norm(synth.load(run)(clip)["pelvis_px"][0].detach().numpy() - clip.joints2d[0, 0])
    assert synth.evaluate(run, data, run / "scores.json")["model"]["pelvis_px"] == pytest.approx(error_px, abs=0.01)
