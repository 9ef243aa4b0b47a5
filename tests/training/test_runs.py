import csv
import json
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from fitting import new_model, scores_of

import synth
from synth.training_sources import GeneratedSources
from synth_training.config import TrainConfig
from synth_training.data import Clips, TrainingExamples
from synth_training.events.intervals import intervals
from synth_training.splits import training_data

from support import COMMAND, ROOT, SMALL, RunsCode, as_flags

QUICK = {"train.steps": 2, "train.batch": 2, "train.validation_clips": 2, "train.precision": '"32"'}
EVENTS = QUICK | {"model.side_px": 32, "model.flow_width": 2, "model.hidden": 16}
SILHOUETTE = QUICK | {"model.width": 2, "model.hidden": 8}


def weights(run):
    return torch.load(run / "last.ckpt", weights_only=True)["state_dict"]


@pytest.fixture(scope="module")
def eventhpe(dataset, tmp_path_factory):
    """Trained by the one command, in two processes."""
    run = tmp_path_factory.mktemp("eventhpe")
    subprocess.run(
        [*COMMAND, "train", "eventhpe", "--data", dataset, "--out", run, *as_flags(EVENTS | {"train.devices": 2})],
        check=True,
    )
    return run


def test_one_command_gives_a_run_that_holds_its_flownet(eventhpe, dataset, cli):
    saved = torch.load(eventhpe / "model.pt", weights_only=True)
    assert (
        saved["config"]["model"]["hidden"] == 16 and saved["body_model"] == synth.open(dataset).manifest["body_model"]
    )
    own, first = (synth.load(run).flownet.state_dict() for run in (eventhpe, eventhpe / "flownet"))
    assert all(torch.equal(own[name], first[name]) for name in first) and any(eventhpe.glob("tensorboard/events.*"))
    status, said = cli("evaluate", eventhpe, "--data", dataset)
    scores = json.loads((eventhpe / "evaluation.json").read_text())
    assert (
        status == 0
        and [*scores] == ["model", "baseline", "oracle", "notes"]
        and len(scores["model"]) == 9
        and "holding the start pose" in said
        and "given the true start pose" in said
    )
    assert (
        cli("evaluate", eventhpe / "flownet", "--data", dataset)[0] == 0
        and (eventhpe / "flownet" / "evaluation.mp4").exists()
    )


def test_a_killed_run_resumes_to_the_same_weights(dataset, tmp_path, cli):
    flags = ["train", "silhouette", "--data", dataset, *as_flags(SILHOUETTE | {"train.steps": 40})]
    process = subprocess.Popen([*COMMAND, *flags, "--out", tmp_path / "killed"])
    while not (tmp_path / "killed" / "last.ckpt").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGSTOP)
    status, said = cli(*flags, "--out", tmp_path / "killed")
    process.kill()
    assert status == 2 and "Another process" in said
    process.wait()
    assert torch.load(tmp_path / "killed" / "last.ckpt", weights_only=True)["global_step"] < 40
    assert [cli(*flags, "--out", tmp_path / name)[0] for name in ("killed", "whole")] == [0, 0]
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"))
    assert [row["step"] for row in csv.DictReader((tmp_path / "killed" / "curves.csv").read_text().splitlines())] == [
        str(n) for n in range(5, 41, 5)
    ]
    assert "already trained" in cli(*flags, "--out", tmp_path / "whole")[1]
    status, said = cli(*flags, "--out", tmp_path / "whole", "--seed", 1)
    assert status == 2 and "train.seed" in said


def test_max_minutes_ends_a_stream_with_a_model(tmp_path, cli):
    flags = as_flags({key: value for key, value in SILHOUETTE.items() if key != "train.steps"})
    assert cli("train", "silhouette", "--stream", "--max-minutes", 0.01, "--out", tmp_path, *flags)[0] == 0
    assert 0 < torch.load(tmp_path / "model.pt", weights_only=True)["step"] < 1000


@pytest.mark.parametrize(("is_due", "validated_steps"), [(True, [1, 2, 3]), (False, [3])])
def test_ranks_validate_by_the_first_rank_s_clock(dataset, tmp_path, monkeypatch, is_due, validated_steps):
    """This rank's own clock says the opposite. If it went by that, the ranks would wait for each other for ever."""
    monkeypatch.setattr("synth_training.trainer._VALIDATION_MINUTES", (10, 10) if is_due else (1e-7, 1e-7))
    monkeypatch.setattr(
        "lightning.pytorch.strategies.SingleDeviceStrategy.broadcast",
        lambda _, value: is_due if isinstance(value, bool) else value,
    )
    monkeypatch.setattr("synth_training.loop.has_converged", lambda *_: 0)  # No bool, so it is left as it is.
    monkeypatch.setattr("synth_training.data.Clips.__len__", lambda clips: len(clips.numbers[:2]))
    settings = SILHOUETTE | {"train.steps": None, "train.epochs": 3, "train.max_minutes": 100, "train.precision": "32"}
    run = synth.train("silhouette", dataset, tmp_path, settings | {"train.device": "cpu"})
    curves = torch.load(run / "last.ckpt", weights_only=True)["curves"]
    assert [row["step"] for row in curves] == validated_steps


def test_validation_motions_are_held_out_of_training(dataset):
    task, tests = new_model("silhouette"), {*synth.open(dataset).manifest["motions"]["test"]}
    sources = GeneratedSources()
    for data in (training_data(task, sources, dataset, 0.3, None), sources.stream([SMALL], (), 0.3)):
        train, validation = ({clip.motion for clip in clips.spread(20)} for clips in (data.train, data.validation))
        assert train and validation and not train & validation and not (train | validation) & tests


def test_mixing_keeps_its_share_and_repeats_no_stream_clip():
    real, stream = Clips(lambda n: ("real", n), range(30)), Clips(lambda n: ("stream", n), None)
    examples = TrainingExamples(lambda clip, randomness: clip, real, stream, TrainConfig(mix_share=0.25))
    assert sorted(examples[n] for n in range(40)) == [("real", n) for n in range(30)] + [
        ("stream", n) for n in range(10)
    ]


def test_fine_tuning_starts_from_the_run_s_weights_and_config(eventhpe, dataset, tmp_path, cli):
    flags = as_flags(QUICK | SMALL | {"train.learning_rate": 1e-9, "train.fraction": 0.5, "clip.frames": 17})
    assert (
        cli("train", "eventhpe", "--data", dataset, "--mix", "stream", "--init", eventhpe, "--out", tmp_path, *flags)[0]
        == 0
    )
    torch.testing.assert_close(*(synth.load(run).network.gru.weight_hh for run in (tmp_path, eventhpe)))


def test_mistakes_are_named(eventhpe, dataset, tmp_path, cli):
    masks = synth.generate({"preset": "silhouette", "n": 2, "workers": 1}, tmp_path / "masks")
    (tmp_path / "evil").mkdir()
    torch.save(RunsCode(tmp_path / "ran"), tmp_path / "evil" / "model.pt")
    out = "--out", tmp_path / "run"
    for arguments, message in (
        (["train", "flownet", "--data", masks, *out], "synth generate"),
        (["train", "flownet", "--data", dataset, *out, "--set", "model.binz=2"], "model.bins"),
        (["train", "flownet", "--data", dataset, "--out", dataset], "other files"),
        (["train", "silhouette", "--data", dataset, *out, "--init", eventhpe], "`eventhpe`"),
        (["train", "eventhpe", "--data", dataset, *out, "--init", eventhpe, "--set", "model.hidden=8"], "model.hidden"),
        (["evaluate", tmp_path / "evil", "--data", dataset], "damaged"),
        (["predict", eventhpe, synth.open(dataset).path(0), *out], "--start"),
    ):
        status, said = cli(*arguments)
        assert status == 2 and message in said and not (tmp_path / "run").exists() and not (tmp_path / "ran").exists()


def test_predict_on_a_recording_is_what_evaluate_scores(eventhpe, dataset, tmp_path, cli):
    clips, run = synth.open(dataset), synth.load(eventhpe)
    clip = clips[0]
    assert cli("predict", eventhpe, clips.path(0), "--start", clips.path(0), "--out", tmp_path / "a")[0] == 0
    first = np.load(tmp_path / "a" / "poses.npz")
    scored = scores_of(run, [clip])["model"]["mpjpe_mm"]
    assert 1000 * np.linalg.norm(first["joints3d"] - clip.joints3d, axis=-1)[1:].mean() == pytest.approx(
        scored[0], rel=0.01
    )
    long = np.concatenate([clip.events] * 3)
    long["t"] += np.repeat(np.arange(3) * 1_066_667, len(clip.events)) + 10**15
    synth.write_events(recording := tmp_path / "long.aedat4", long, 64, 64)
    options = "--camera", "50,50,32,32", "--distortion", "-0.1,0,0,0", "--crop", "8,0,48,64"
    assert (
        cli("predict", eventhpe, recording, "--start", tmp_path / "a" / "poses.npz", *options, "--out", tmp_path / "b")[
            0
        ]
        == 0
    )
    second = np.load(tmp_path / "b" / "poses.npz")
    assert second["pose"].shape == (49, 24, 3) and second["t_us"][0] == long["t"][0]
    np.testing.assert_allclose(second["joints3d"][0], clip.joints3d[0], atol=1e-4)
    np.savez(tmp_path / "smpl.npz", betas=np.ones(10), pose=np.zeros(72), transl=[0, 0, 3])
    status, said = cli(
        "predict", eventhpe, recording, "--start", tmp_path / "smpl.npz", "--fov", 60, "--out", tmp_path / "c"
    )
    assert status == 2 and "--body-model" in said


def test_the_start_pose_model_feeds_evaluate_and_predict_on_its_own_body_only(
    eventhpe, dataset, smpl_file, tmp_path, cli
):
    start, path = tmp_path / "start", synth.open(dataset).path(0)
    assert (
        cli(
            "train",
            "start-pose",
            "--data",
            dataset,
            "--out",
            start,
            *as_flags(QUICK | {"model.crop_px": 32, "model.input": "gray"}),
        )[0]
        == 0
    )
    assert (
        "estimated_start"
        in cli("evaluate", eventhpe, "--data", dataset, "--start-pose", start, "--out", tmp_path / "a.json")[1]
    )
    assert cli("predict", eventhpe, path, "--start", start, "--out", tmp_path / "out")[0] == 0
    status, said = cli(
        "predict", eventhpe, path, "--start", start, "--body-model", smpl_file, "--out", tmp_path / "other"
    )
    assert status == 2 and "mean nothing" in said


def test_intervals_do_not_depend_on_the_blocks(dataset):
    events = synth.open(dataset)[0].events
    parts = [step.events for step in intervals(np.array_split(events, 7), range(0, 2_000_000, 50_000))]
    assert len(parts) == 21 and all(
        np.array_equal(part, events[events["t"] // 50_000 == n]) for n, part in enumerate(parts)
    )


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "data").glob("run-v1-*.pt")), ids=lambda path: path.stem)
def test_format_1_checkpoints_still_open_and_score_the_same(path, tmp_path, cli):
    shutil.copy(path, tmp_path / "model.pt")
    assert cli("evaluate", tmp_path, "--data", ROOT / "tests" / "data" / "dataset-v1")[0] == 0
    expected = json.loads(path.with_suffix(".json").read_text())
    scores = json.loads((tmp_path / "evaluation.json").read_text())
    assert scores["model"] == pytest.approx(expected["model"], rel=1e-3)
    assert "no test of unseen motion" in scores["notes"]["motions"]


def test_fine_tuning_that_does_harm_keeps_the_starting_weights(dataset, tmp_path, cli):
    first = synth.train("silhouette", dataset, tmp_path / "first", SILHOUETTE | {"train.precision": "32"})
    flags = as_flags(SILHOUETTE | {"train.learning_rate": 3, "train.schedule": "constant"})
    status, said = cli("train", "silhouette", "--data", dataset, "--init", first, "--out", tmp_path / "tuned", *flags)
    assert status == 0 and "so those are kept" in said
    torch.testing.assert_close(synth.load(tmp_path / "tuned").state_dict(), synth.load(first).state_dict())


def test_a_run_resumes_after_the_run_that_it_started_from_has_moved_or_gone(dataset, tmp_path, cli):
    def train(out, steps, *more):
        flags = as_flags(SILHOUETTE | {"train.steps": steps})
        return cli("train", "silhouette", "--data", dataset, "--out", tmp_path / out, *flags, *more)

    assert train("first", 2)[0] == train("other", 3)[0] == train("tuned", 2, "--init", tmp_path / "first")[0] == 0
    (tmp_path / "first").rename(tmp_path / "moved")
    for steps, init in ((3, "moved"), (4, "first")):
        assert f"for {steps} steps" in train("tuned", steps, "--init", tmp_path / init)[1]
    status, said = train("tuned", 5, "--init", tmp_path / "other")
    assert status == 2 and "init_sha256" in said


@pytest.mark.parametrize("room_bytes", [100, 20_000, 50_000])
def test_a_full_disk_stops_training_with_a_message(dataset, tmp_path, room_bytes):
    result = subprocess.run(
        [*COMMAND, "train", "silhouette", "--data", dataset, "--out", tmp_path, *as_flags(SILHOUETTE)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2 and "Traceback" not in result.stderr and not list(tmp_path.glob(".partial*"))


def test_tensorboard_reads_the_curves(eventhpe):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    scalars = EventAccumulator(str(eventhpe / "tensorboard")).Reload().Scalars("validation_loss")
    rows = list(csv.DictReader((eventhpe / "curves.csv").read_text().splitlines()))
    assert [scalar.value for scalar in scalars] == pytest.approx([float(row["validation_loss"]) for row in rows])


def test_no_command_replaces_a_user_s_picture_or_video(eventhpe, dataset, tmp_path, cli):
    clip = synth.open(dataset).path(0)
    for name, arguments in {
        "walk.mp4": ["evaluate", eventhpe, "--data", dataset, "--out", tmp_path / "walk.json"],
        "preview.png": ["preview", dataset, "--n", 1, "--out", tmp_path],
        "preview.mp4": ["preview", dataset, "--n", 1, "--out", tmp_path],
        "overlay.mp4": ["predict", eventhpe, clip, "--start", clip, "--out", tmp_path, "--overwrite"],
        "lab.png": ["calibrate", clip, "--out", tmp_path / "lab.toml", "--overwrite"],
    }.items():
        (tmp_path / name).write_text("the user's own")
        status, said = cli(*arguments)
        assert status == 2 and name in said and (tmp_path / name).read_text() == "the user's own"
        (tmp_path / name).unlink()
        assert cli(*arguments)[0] == cli(*arguments)[0] == 0
    assert cli("evaluate", eventhpe, "--data", dataset, "--out", eventhpe / "run.json")[0] == 2
