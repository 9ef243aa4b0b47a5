"""Whatever was made with the first open body finds it, now that it is not the default."""

import numpy as np
import pytest

import synth
from synth import SynthError
from synth.config import make_config
from synth.generation import with_absolute_paths
from synth_motions.body_files import DEFAULT_OPEN_BODY, FIRST_OPEN_BODY, load_body_model

from support import ROOT, SMALL

STORED = ROOT / "tests" / "data"


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_dataset_finds_and_exports_its_body(version, tmp_path, cli):
    folder, out = STORED / f"dataset-v{version}", tmp_path / "body.pkl"
    assert synth.open(folder).body_model().name == FIRST_OPEN_BODY
    assert cli("export", folder, "--format", "smpl", "--out", out)[0] == 0
    assert load_body_model(out).digest == load_body_model(FIRST_OPEN_BODY).digest
    with pytest.raises(SynthError, match=f"made with the body model {FIRST_OPEN_BODY}"):
        synth.open(folder, body_model=DEFAULT_OPEN_BODY).body_model()


def test_its_betas_are_not_exported_as_smpl_s(tmp_path, cli):
    status, said = cli("export", STORED / "dataset-v1", "--format", "mmhpsd", "--out", tmp_path / "out")
    assert status == 2 and "open body" in said


def test_a_name_stands_wherever_a_body_s_file_does(tmp_path, cli):
    assert with_absolute_paths(make_config({"preset": "standard"})).body.model == FIRST_OPEN_BODY
    out = tmp_path / "body.pkl"
    for name in (DEFAULT_OPEN_BODY, FIRST_OPEN_BODY):
        assert cli("export", "--format", "smpl", "--body-model", name, "--out", out, "--overwrite")[0] == 0
        assert load_body_model(out).digest == load_body_model(name).digest


def test_a_saved_scene_finds_its_body(tmp_path):
    synth.save_scene(file := tmp_path / "scene.npz", synth.sample_scene(SMALL | {"body.model": FIRST_OPEN_BODY}, 0))
    assert synth.load_scene(file).people[0].body.model.name == FIRST_OPEN_BODY
    with pytest.raises(SynthError, match=FIRST_OPEN_BODY):
        synth.load_scene(file, DEFAULT_OPEN_BODY)


@pytest.mark.parametrize("path", sorted(STORED.glob("run-v1-*.pt")), ids=lambda path: path.stem)
def test_a_stored_checkpoint_finds_its_body(path):
    assert synth.load(path).body_model.name == FIRST_OPEN_BODY


def test_stored_checkpoints_predict_on_their_body(tmp_path):
    clip, start = synth.open(STORED / "dataset-v1").path(0), STORED / "run-v1-start-pose.pt"
    poses = synth.predict(STORED / "run-v1-eventhpe.pt", clip, tmp_path / "out", start=start)
    assert np.load(poses)["body_model"] == FIRST_OPEN_BODY


def test_one_open_body_s_betas_are_never_read_as_the_other_s(dataset):
    with pytest.raises(SynthError, match=f"predicts the betas of {FIRST_OPEN_BODY}"):
        synth.evaluate(STORED / "run-v1-start-pose.pt", dataset)
    with pytest.raises(SynthError, match=f"Give {DEFAULT_OPEN_BODY} as"):
        synth.load(STORED / "run-v1-eventhpe.pt")(synth.open(dataset)[0])
