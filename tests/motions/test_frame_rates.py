import shutil

import cmu_files
import numpy as np
import pytest
import rigs

from synth_motions.config import MotionConfig
from synth_motions.frame_rates import cmu_frame_rate
from synth_motions.loading import load_motion
from synth_motions.sources import list_sources


def fps_of(path, **settings):
    config = MotionConfig(source=str(path), **settings)
    (source,) = list_sources(config)
    return load_motion(source, config).fps


def write_bvh(path, fps, cmu_rig=True):
    names = {"LeftShoulder": "LHipJoint"} if cmu_rig else {}
    path.write_text(rigs.bvh_text(lambda name: names.get(name, name)).replace("0.016667", f"{1 / fps:.7f}"))
    return path


def write_amc(path, cmu_rig=True):
    asf, amc = (cmu_files.asf_text(), cmu_files.amc_text()) if cmu_rig else rigs.asf_amc_text()
    path.with_suffix(".asf").write_text(asf)
    path.write_text(amc)
    return path


def write_amass(path, fps=120.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **rigs.amass_arrays(fps))
    return path


def test_cmu_has_the_525_trials_that_were_checked_by_eye_and_two_from_its_site():
    names = [f"{subject:02d}_{trial:02d}" for subject in range(1, 145) for trial in range(1, 100)]
    assert sum(cmu_frame_rate(name) == 60 for name in names) == 525 + 2


@pytest.mark.parametrize(
    ("trial", "true_fps"),
    [(trial, 60) for trial in ("62_11", "90_08", "121_08", "106_01", "141_02", "143_01", "74_08")]
    + [(trial, 120) for trial in ("02_01", "90_05", "74_09", "77_21", "87_01", "62_99")],
)
def test_a_cmu_trial_has_one_rate_in_every_format(tmp_path, trial, true_fps):
    files = [
        write_amc(tmp_path / f"{trial}.amc"),
        write_bvh(tmp_path / f"{trial}.bvh", 120),
        write_amass(tmp_path / f"{trial}_stageii.npz"),
        write_amass(tmp_path / f"{trial}_poses.npz", true_fps),
    ]
    assert [fps_of(file) for file in files] == [true_fps] * 4
    assert [fps_of(file, fps=120) for file in files] == [120] * 4
    assert [fps_of(file, fps=90) for file in files] == [90] * 4


def test_resampled_files_and_namesakes_keep_their_own_rates(tmp_path):
    assert fps_of(write_bvh(tmp_path / "62_11.bvh", 30)) == 30
    assert fps_of(write_amass(tmp_path / "62_11_stageii.npz", 30)) == 30
    assert fps_of(write_amass(tmp_path / "Trial_upper_left_005_poses.npz", 30)) == 30
    assert fps_of(write_bvh(tmp_path / "62_11.bvh", 120, cmu_rig=False)) == 120
    assert fps_of(write_amc(tmp_path / "62_11.amc", cmu_rig=False)) == 120
    assert fps_of(write_amass(tmp_path / "62_11.npz")) == 120


@pytest.mark.parametrize(
    ("path", "true_fps"),
    [
        ("BMLhandball/S01_Expert/Trial_upper_left_005_poses.npz", 240),
        ("SSM_synced/20161014_50033/punch_kick_sync_poses.npz", 60),
        ("SSM/20160330_03333/walking_stageii.npz", 60),
        ("TotalCapture/s1/walking1_stageii.npz", 60),
        ("TCDHands/ExperimentDatabase/FingerTP_stageii.npz", 150),
        ("TCDHands/ExperimentDatabase/BottleA_stageii.npz", 120),
        ("KIT/3/walk_6m_straight_line04_stageii.npz", 100),
        ("EKUT/234/SLP101_stageii.npz", 100),
        ("DFaust/50004/50004_chicken_wings_stageii.npz", 60),
        ("MoSh/50004/misc_stageii.npz", 100),
        ("MoSh/50002/misc_stageii.npz", 120),
        ("Eyes_Japan_Dataset/kudo/jump-01-normal-kudo_stageii.npz", 250),
        ("Eyes_Japan_Dataset/takiguchi/jump-01-normal-takiguchi_stageii.npz", 120),
        ("CMU/125/125_01_stageii.npz", 120),  # EKUT has a subject 125 too.
        ("GRAB/s1/airplane_fly_1_stageii.npz", 120),
        # These have the same name and bytes as files above, so a parse cached for those must not be reused.
        ("mine/3/walk_6m_straight_line04_stageii.npz", 120),
        ("mine/ann/walking1_stageii.npz", 120),
    ],
)
def test_amass_rates_hold_at_every_folder_level_and_in_zips(tmp_path, path, true_fps):
    file = write_amass(tmp_path / "amass" / path)
    subject, collection, everything = file.parents[:3]
    zips = [
        shutil.make_archive(tmp_path / "download", "zip", everything),
        shutil.make_archive(tmp_path / collection.name, "zip", collection),
        shutil.make_archive(subject, "zip", subject),
        shutil.make_archive(tmp_path / "elsewhere" / collection.name / subject.name, "zip", collection, subject.name),
    ]
    assert {fps_of(source) for source in (file, subject, collection, everything, *zips)} == {true_fps}
