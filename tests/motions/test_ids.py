import os
import shutil
import zipfile

import numpy as np
import pytest
import rigs

from synth_core.draws import stable_share
from synth_motions.config import MotionConfig, SplitConfig
from synth_motions.library import open_library
from synth_motions.loading import load_motion
from synth_motions.sources import list_sources, split_group

SUBJECTS = [f"s{number}" for number in range(8)]
NAMES = ["walk_poses.npz", "side step_poses.npz", "jeté.bvh", "take_3.amc", "take_01.bvh"]


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """Every subject has files of the same names and sizes."""
    root = tmp_path_factory.mktemp("motions") / "collection"
    for seed, subject in enumerate(SUBJECTS):
        folder = root / "lab" / subject
        folder.mkdir(parents=True)
        asf, amc = rigs.asf_amc_text()
        (folder / "skeleton.asf").write_text(asf)
        for name in NAMES:
            if name.endswith(".npz"):
                np.savez(folder / name, **rigs.amass_arrays(seed=seed))
            else:
                (folder / name).write_text(
                    f"#{seed}\n{amc}" if name.endswith(".amc") else rigs.bvh_text(scale=90 + seed)
                )
    return root


def listed(path, **settings):
    return list_sources(MotionConfig(source=str(path), **settings))


def ids_and_sides(path):
    return {(source.id, source.is_test(False), source.is_test(True)) for source in listed(path)}


def test_ids_and_sides_are_the_same_however_the_files_are_named(collection, tmp_path, monkeypatch):
    whole = ids_and_sides(collection)
    assert len({motion_id for motion_id, *_ in whole}) == len(SUBJECTS) * len(NAMES)
    assert {by_motion for _, by_motion, _ in whole} == {by_subject for *_, by_subject in whole} == {False, True}
    folders = [collection / "lab" / subject for subject in SUBJECTS]
    ways = [
        [collection / "lab"],
        [shutil.make_archive(tmp_path / "all", "zip", collection)],
        folders,
        [folder / name for folder in folders for name in NAMES],
        [shutil.make_archive(tmp_path / folder.name, "zip", folder) for folder in folders],
    ]
    for paths in ways:
        assert set().union(*map(ids_and_sides, paths)) == whole
    monkeypatch.chdir(folders[0])
    assert ids_and_sides(".") | ids_and_sides("../s1/..") == whole


def test_a_file_keeps_its_id_and_side_when_it_leaves_its_folder(collection, tmp_path):
    folder = collection / "lab" / "s3"
    moved = shutil.make_archive(tmp_path / "anything", "zip", folder)
    assert [(s.id, s.is_test(False)) for s in listed(moved)] == [(s.id, s.is_test(False)) for s in listed(folder)]


def test_a_zip_that_does_not_mark_its_names_as_utf8_gives_the_same_id(collection, tmp_path):
    file, archive = collection / "lab" / "s0" / "jeté.bvh", tmp_path / "old.zip"
    with zipfile.ZipFile(archive, "w") as writer:
        writer.write(file, "jetXX.bvh")
    archive.write_bytes(archive.read_bytes().replace(b"jetXX", "jeté".encode()))
    assert listed(archive)[0].id == listed(file)[0].id


def test_copies_and_latin_1_names_stay_usable(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / os.fsdecode(b"jet\xe9.bvh")).write_text(rigs.bvh_text())
    first, second = listed(tmp_path)
    assert first.id != second.id and split_group(first.id) == split_group(second.id)
    assert first.is_test(False) == second.is_test(False)
    assert load_motion(second, MotionConfig()).fps == rigs.FPS


def test_cmu_trials_keep_their_ids_and_sides(tmp_path):
    (folder := tmp_path / "CMU" / "some folder").mkdir(parents=True)
    trials = [f"{subject:02d}_{trial:02d}" for subject in (2, 16, 77) for trial in range(1, 9)]
    for ending in (".amc", ".bvh", "_poses.npz", "_stageii.npz"):
        files = [folder / f"{trial}{ending}" for trial in trials]
        for file in files:
            file.touch()
        assert ids_and_sides(tmp_path) == {
            (file.stem, *(stable_share("split", group) < 605 / 2605 for group in (trial, trial.partition("_")[0])))
            for file, trial in zip(files, trials)
        }
        for file in files:
            file.unlink()


def test_one_cmu_name_can_hold_several_motions(tmp_path):
    paths = ["18_19_Justin/18_01_poses.npz", "18_19_rory/18_01_poses.npz", "amc/02_01.amc", "bvh/02_01.bvh"]
    for path in paths:
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(path)
    ids = {source.member: source.id for source in listed(tmp_path)}
    assert len(set(ids.values())) == 4 and {split_group(motion_id) for motion_id in ids.values()} == {"18_01", "02_01"}
    assert [listed(tmp_path / path)[0].id for path in paths[:3]] == [ids[path] for path in paths[:3]]


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({"include": "lab/s1/*"}, 5),
        ({"include": "lab/s1/walk_poses"}, 1),
        ({"include": "*/take_01.bvh"}, 8),
        ({"include": "walk_poses"}, 8),
        ({"include": "*walk*", "exclude": "*/s[0-2]/*"}, 5),
        ({"exclude": "*9*"}, 40),  # Fingerprints hold that digit, but no name does.
        ({"subjects": ["s1", "lab/s2"]}, 10),
    ],
)
def test_filters_take_names_and_relative_paths(collection, settings, count):
    assert len(listed(collection, **settings)) == count


def test_a_filter_takes_a_whole_id(collection):
    wanted = listed(collection)[7]
    assert listed(collection, include=wanted.id) == [wanted]


def test_older_ids_fall_in_the_same_group(collection):
    for source in listed(collection):
        bare = source.member.rpartition(".")[0]
        older = [source.member, bare, bare.partition("/")[2], bare.rpartition("/")[2]]
        assert {split_group(motion_id) for motion_id in older} == {split_group(source.id)}
    assert len({split_group(source.id) for source in listed(collection)}) == len(NAMES)


@pytest.mark.parametrize(
    "same",
    [
        ["90_08", "121_08", "data/090/90_08", "90_08.amc", "CMU/90/90_08_poses", "90_08_stageii"],
        ["106_02", "141_02"],
        ["ACCAD/Male2Walking_c3d/B15 -  Walk turn around_poses", "B15_-__Walk_turn_around_stageii@0123abcd"],
        ["procedural_jumping_jack_00", "procedural_jumping_jack_23", "procedural_jumping_jack"],
    ],
)
def test_copies_share_a_group(same):
    assert len({split_group(motion_id) for motion_id in same}) == 1


@pytest.mark.parametrize("name", ["subject01_group1_time1", "", "take.2", "me@home", "procedural_", "_poses"])
def test_any_other_string_is_its_own_group(name):
    assert split_group(name) == name


@pytest.mark.parametrize("by", ["motion", "subject"])
def test_built_in_test_motions_are_whole_actions(by):
    sides = open_library(MotionConfig(), SplitConfig(by=by), 0.5).sides
    train, test = ({source.id[len("procedural_") : -3] for source in sides[side]} for side in ("train", "test"))
    assert test == {"jumping_jack", "squat", "throw"} and len(train) == 9 and not train & test
