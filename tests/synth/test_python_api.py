import json
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import rigs
import torch
from torch import nn
from torch.utils.data import DataLoader

import synth
from synth_motions.body_files import DEFAULT_OPEN_BODY
from synth_training.bundled_models import BUNDLED_FOLDER

from support import ROOT, SMALL, clip_files

STORED = ROOT / "tests" / "data"
QUICK = {"train.steps": 2, "train.batch": 2, "train.validation_clips": 2, "train.precision": "32"}


class Offset(nn.Module):
    """Holds the start pose, shifted by what it has learned."""

    def __init__(self):
        super().__init__()
        self.offset_m = nn.Parameter(torch.ones(3))

    def forward(self, batch):
        return {"joints3d": batch.joints3d[:, :1].expand_as(batch.joints3d) + self.offset_m}


def stored_model(name):
    """On today's default body, but for the one model that is tied to its own."""
    return synth.load(STORED / f"run-v1-{name}.pt", body_model=None if name == "start-pose" else DEFAULT_OPEN_BODY)


def test_a_batch_is_tensors_throughout_and_moves_whole(dataset):
    clips = synth.open(dataset)
    batch = next(iter(DataLoader(clips, 2)))
    events = batch.events[1]
    assert len(events) == len(clips[1].events) and np.array_equal(events[events["p"]], clips[1].events[events["p"]])
    moved = batch.to("meta")
    tensors = [moved.gray, moved.K, *moved.boxes, *moved.events[0].values()]
    assert all(tensor.is_meta for tensor in tensors) and torch.is_tensor(batch.motion_start_s)
    assert np.array_equal(clips[0].to("cpu").numpy().events, clips[0].events)


def test_open_and_stream_take_a_transform(dataset):
    def pelvis(clip):
        return clip.joints3d[:, 0]

    assert np.array_equal(synth.open(dataset, transform=pelvis)[3], synth.open(dataset)[3].joints3d[:, 0])
    assert next(iter(DataLoader(synth.stream(SMALL, transform=pelvis), 2))).shape == (2, 4, 3)


def test_a_user_s_network_trains_resumes_loads_and_is_scored(dataset, tmp_path):
    settings = QUICK | {"train.steps": 20, "train.learning_rate": 0.2, "model.reads": []}
    before = synth.evaluate(network := Offset(), dataset)["model"]["mpjpe_mm"]
    run = synth.train(network, dataset, tmp_path / "run", settings)
    loaded = synth.load(run, Offset())
    scores = synth.evaluate(loaded, dataset, tmp_path / "scores.json")
    assert scores["model"]["mpjpe_mm"] < before / 3 and scores == json.loads((tmp_path / "scores.json").read_text())
    assert scores["model"] == synth.evaluate(network, dataset)["model"] and (tmp_path / "scores.mp4").exists()
    assert loaded(synth.open(dataset)[0])["joints3d"].shape == (17, 24, 3) and loaded.seen_motions.ids
    synth.train(Offset(), dataset, run, settings | {"train.steps": 22})
    assert torch.load(run / "last.ckpt", weights_only=True)["global_step"] == 22
    with pytest.raises(synth.SynthError, match="network=YourNetwork"):
        synth.load(run)


def test_a_user_s_loss_is_the_one_minimised(dataset, tmp_path):
    def away(outputs, batch):
        return -outputs["joints3d"].mean()

    settings = QUICK | {"train.steps": 1, "train.learning_rate": 0.1, "train.schedule": "constant"}
    synth.train(network := Offset(), dataset, tmp_path, settings, loss=away)
    torch.testing.assert_close(network.offset_m.detach(), torch.full((3,), 1.1))


def test_a_callable_is_scored_on_a_stored_test_set(dataset):
    def shifted(batch):
        return {"joints3d": batch.joints3d.numpy() + [0.03, 0.04, 0], "joints2d": batch.joints2d + 3}

    scores = synth.evaluate(shifted, dataset, labels=["joints3d", "joints2d"])
    assert [scores["model"][name] for name in ("mpjpe_mm", "joints2d_px")] == pytest.approx([50, 18**0.5], rel=1e-4)
    held = [synth.joint_errors(c.joints3d[:1], c.joints3d[1:])["mpjpe_mm"] for c in synth.open(dataset, "test")]
    assert (
        scores["baseline"]["mpjpe_mm"] == pytest.approx(np.mean(held)) and "true joints3d" in scores["notes"]["model"]
    )
    with pytest.raises(synth.SynthError, match="labels"):
        synth.evaluate(shifted, dataset)


@pytest.mark.parametrize(
    ("name", "output", "shape"),
    [
        ("silhouette", "numbers", (17, 23)),
        ("flownet", "flow", (16, 64, 64, 2)),
        ("eventhpe", "joints3d", (17, 24, 3)),
        ("dhp19", "joints2d", (17, 24, 2)),
        ("start-pose", "joints3d", (17, 24, 3)),
    ],
)
def test_a_loaded_model_takes_a_clip_a_batch_or_raw_inputs_alike(dataset, name, output, shape):
    model, clips = stored_model(name), synth.open(dataset)
    clip = clips[1]
    raw = {"t_us": clip.t_us, "K": clip.K, "size": (64, 64)}
    if name == "eventhpe":
        raw["start"] = {key: model(clip)[key] for key in ("betas", "pose", "transl")}
    alone = model(clip)[output]
    assert alone.shape == shape and alone[1:-1].isfinite().all()
    for other in (model(next(iter(DataLoader(clips, 2))))[output][1], model(clip[model.main_input], **raw)[output]):
        torch.testing.assert_close(other, alone, atol=2e-3, rtol=1e-3, equal_nan=True)


def test_a_loaded_model_predicts_what_evaluate_scores(dataset):
    model, clips = stored_model("eventhpe"), synth.open(dataset, "test")
    errors = [synth.joint_errors(model(clip)["joints3d"][1:], clip.joints3d[1:])["mpjpe_mm"] for clip in clips]
    assert np.mean(errors) == pytest.approx(synth.evaluate(model, dataset)["model"]["mpjpe_mm"], rel=1e-3)


@pytest.mark.parametrize("distortion", [0, -0.1])
def test_flow_comes_back_in_the_clip_s_own_pixels(distortion):
    clip = next(iter(synth.stream(SMALL | {"clip.width": 96, "camera.path": "orbit", "camera.distortion": distortion})))
    model = stored_model("flownet")
    true = model.recipe.example(model.config, clip, None)["flow"]
    model.flownet.predict = lambda events: true[None]
    assert (model(clip)["flow"] - clip.flow).norm(dim=-1).median() < 0.1 * clip.flow.norm(dim=-1).median()


def test_evaluate_and_predict_do_without_lightning(dataset, tmp_path):
    run, clip = STORED / "run-v1-eventhpe.pt", synth.open(dataset).path(0)
    program = f"""
import sys, numpy, synth
synth.evaluate({str(run)!r}, {str(dataset)!r}, "scores.json")
options = dict(start={str(clip)!r}, crop=(0, 0, 60, 60), body_model={DEFAULT_OPEN_BODY!r})
assert len(numpy.load(synth.predict({str(run)!r}, {str(clip)!r}, **options))["pose"]) > 1
assert "lightning" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_several_devices_run_a_script_with_no_main_guard_once(dataset, tmp_path):
    (tmp_path / "script.py").write_text(f"""
import torch, synth
open("times-run", "a").write("once")

class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.zeros(()))

    def forward(self, batch):
        return {{"joints3d": self.scale * batch.joints3d[:, :1].expand_as(batch.joints3d)}}

synth.train(network := Scale(), {str(dataset)!r}, "run", {QUICK | {"train.devices": 2, "train.workers": 1}})
assert network.scale > 0
""")
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=300)
    assert (tmp_path / "times-run").read_text() == "once"


def test_a_manifest_remakes_its_dataset_or_says_what_differs(tmp_path, cli):
    (take := tmp_path / "take.bvh").write_text(rigs.bvh_text())
    first = synth.generate(SMALL | {"n": 2, "seed": 4, "motions": take, "sensor": "imx636"}, tmp_path / "first")
    (tmp_path / "elsewhere").mkdir()
    manifest, take = shutil.copy(first / "dataset.json", tmp_path), take.rename(tmp_path / "elsewhere" / take.name)
    remake = "generate", "--config", manifest, "--motions", take, "--workers", 1, "--out"
    assert cli(*remake, tmp_path / "second")[0] == 0 and clip_files(tmp_path / "second") == clip_files(first)
    take.write_text(rigs.bvh_text(scale=1.0))
    status, said = cli(*remake, tmp_path / "third")
    assert status == 2 and "motion files" in said and not (tmp_path / "third").exists()


def test_the_version_is_one_everywhere(cli):
    assert cli("--version") == (0, f"synth {synth.__version__}\n")
    assert f"version: {synth.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"## {synth.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_a_built_wheel_works_in_a_project_with_our_folders_names(tmp_path):
    installed, project = tmp_path / "installed", tmp_path / "project"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), installed, "zip")
    assert all(path.name.startswith("synth") for path in installed.iterdir())
    for weights in BUNDLED_FOLDER.glob("*.pt"):
        assert (installed / "synth_training" / "bundled" / weights.name).read_bytes() == weights.read_bytes()
    own = [path.split("/")[0] for path in wheel_packages() if "/" in path]
    for name in own:
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").touch()
        (project / name / "utils.py").write_text("SHIFT_M = 0.0")
    (project / "mine.py").write_text(
        "from training.utils import SHIFT_M\n"
        "def predict(batch): return {'joints3d': batch.joints3d.nan_to_num() + SHIFT_M}\n"
    )
    program = f"""
import sys
sys.path[1:] = [{str(installed)!r}, *(path for path in sys.path[1:] if "site-packages" in path or "python3" in path)]
import {", ".join(f"{name}.utils" for name in own)}, synth, synth.cli
assert synth.__file__.startswith({str(installed)!r})
data = synth.generate({SMALL | {"n": 2, "n_test": 1}}, "data")
synth.open(data)[0]
synth.evaluate(synth.train("silhouette", data, "run", {QUICK | {"model.width": 2, "model.hidden": 8}}), data)
sys.argv = "synth sweep --model mine.py:predict --config data/dataset.json --vary seed=0 --out sweep".split()
synth.cli.main()
"""
    subprocess.run([sys.executable, "-c", program], cwd=project, check=True)
    assert len(own) == 4 and (project / "sweep" / "report.html").exists()


def wheel_packages():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    return settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
