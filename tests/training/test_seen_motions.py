import csv
import itertools
import json

import pytest
import rigs

import synth
from synth.training_sources import GeneratedSources
from synth_training.data import hold_out

from support import ROOT, as_flags

QUICK = {"train.steps": 1, "train.batch": 2, "train.validation_clips": 2, "model.width": 2, "model.hidden": 8}
MASKS = {"preset": "silhouette", "clip.width": 32, "clip.height": 32, "workers": 1}


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    """Forty trials of ten subjects, named as CMU's are."""
    folder, text = tmp_path_factory.mktemp("takes"), rigs.bvh_text()
    for subject in range(1, 11):
        for trial in range(1, 5):
            (folder / f"{subject:02d}_{trial:02d}.bvh").write_text(text)
    return folder


def train(cli, out, *more):
    status, said = cli("train", "silhouette", "--out", out, *as_flags(QUICK), *more)
    assert status == 0, said
    return synth.load(out).seen_motions


def played_in(dataset):
    return {motion for ids in synth.open(dataset).motions_played() for motion in ids}


def test_scores_keep_off_the_motions_of_another_split(takes, tmp_path, cli):
    config = MASKS | {"motions": takes, "n": 40, "n_test": 20}
    by_subject = synth.generate(config | {"split.by": "subject"}, tmp_path / "by-subject")
    by_motion = synth.generate(config | {"n": 0}, tmp_path / "by-motion")
    trained_on, tested_on = played_in(by_subject), synth.open(by_motion, "test").motions()
    leaking = sum(motion in trained_on for motion in tested_on)
    run = tmp_path / "run"
    assert 0 < leaking < 20 and train(cli, run, "--data", by_subject).ids == trained_on

    said = cli("evaluate", run, "--data", by_motion)[1]
    assert f"on {20 - leaking} test clips" in said and f"Left out {leaking} of 20" in said
    assert "true pelvis" in json.loads((run / "evaluation.json").read_text())["notes"]["model"]

    flags = "--motions", takes, "--n", 20, "--vary", "seed=0", "--workers", 1
    status, said = cli("sweep", run, *flags, "--out", tmp_path / "sweep")
    rows = list(csv.DictReader((tmp_path / "sweep" / "results.csv").read_text().splitlines()))
    assert status == 0 and len(rows) == 20 and not {row["motion"] for row in rows} & trained_on
    assert "Left out" in said and "Left out" in (tmp_path / "sweep" / "report.html").read_text()
    assert "true pelvis" in rows[0]["given"]


def test_the_record_passes_through_init_mix_and_streams(takes, dataset, tmp_path, cli):
    first = train(cli, tmp_path / "first", "--stream", "--motions", takes, "--set", "motion.subjects=1")
    other = synth.generate(MASKS | {"motions": takes, "motion.include": "02_01", "n": 2}, tmp_path / "other")
    tuned = train(cli, tmp_path / "tuned", "--data", dataset, "--mix", other, "--init", tmp_path / "first")
    assert first.ids and all(motion.startswith("01_") for motion in first.ids)
    assert tuned.complete and tuned.ids == {*first.ids, "02_01", *played_in(dataset)}


def test_weights_with_no_record_are_said_to_have_none(dataset, tmp_path, cli):
    old = ROOT / "tests" / "data" / "run-v1-silhouette.pt"
    arguments = "--data", dataset, "--init", old, "--set", "train.steps=1", "--set", "train.batch=2"
    assert cli("train", "silhouette", "--out", tmp_path, *arguments)[0] == 0
    assert "no record of their training motions" in cli("evaluate", tmp_path, "--data", dataset)[1]


def test_other_people_s_and_chained_motions_count_as_seen(tmp_path):
    config = {"preset": "silhouette", "n": 3, "n_test": 1, "workers": 1, "scene.people": [0, 2], "motion.chain": True}
    clips = synth.open(synth.generate(config | {"n": 6, "clip.frames": 10, "clip.fps": 1}, tmp_path))
    played = {
        motion
        for clip in clips
        if clip.people
        for person in (clip.params, *clip.params.get("others", ()))
        for motion in person["motion"]["ids"]
    }
    split = GeneratedSources().dataset(tmp_path, "train", ["joints3d"], None)
    assert split.count == sum(clip.people > 0 for clip in clips) < 6
    assert {motion for ids in split.motions() for motion in ids} == played > {*clips.motions()} - {""}


def test_a_validation_motion_lends_its_arms_to_no_training_clip():
    trials = [f"01_{number:02d}" for number in range(1, 9)]
    motions = [(trial,) for trial in trials] + list(itertools.permutations(trials, 2)) + [()]
    train, validation = hold_out(motions.__getitem__, motions, 0.25)
    trained, validated = ({motion for ids in clips for motion in ids} for clips in (train, validation))
    assert not trained & validated and (len(trained), len(validated)) == (6, 2)
    assert (len(train), len(validation)) == (6 + 6 * 5 + 1, 2 + 2)
