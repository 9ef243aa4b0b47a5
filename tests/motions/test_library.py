import functools
import hashlib
import http.server
import threading
import zipfile
from collections import Counter

import numpy as np
import pytest
import rigs

from synth import SynthError
from synth_core.draws import Draws
from synth_core.joints import MIRRORED
from synth_motions import cmu
from synth_motions.config import MotionConfig, SplitConfig
from synth_motions.library import open_library
from synth_motions.procedural import PROCEDURAL_IDS
from synth_motions.sources import Source, list_sources, split_group

from support import SMALL, as_flags, scene_of


def test_the_split_is_2000_to_605_and_keeps_copies_together():
    def is_test(subject, trial, by_subject=False):
        return Source(f"{subject:02d}_{trial:02d}", f"{subject:02d}").is_test(by_subject)

    assert np.mean([is_test(s, t) for s in range(1, 60) for t in range(1, 60)]) == pytest.approx(605 / 2605, abs=0.02)
    for copy, original in {63: 64, 73: 70, 84: 74, 117: 85, 121: 90, 103: 93, 139: 77, 141: 106}.items():
        assert all(is_test(copy, trial) == is_test(original, trial) for trial in range(1, 30))
    assert all(len({is_test(subject, trial, True) for trial in range(1, 20)}) == 1 for subject in range(1, 40))


def test_every_procedural_action_moves_and_meets_the_floor():
    actions = sorted({name.rpartition("_")[0] for name in PROCEDURAL_IDS})
    assert len(actions) >= 10
    for action in actions:
        person = scene_of({"motion.include": f"{action}_??", "clip.frames": 46}).people[0]
        joints = person.poses(np.linspace(0, 3, 60)).joints
        assert -0.02 < joints[..., 1].min() < 0.08, action
        assert np.ptp(joints, axis=0).max() > 0.15, action
        assert (joints[..., 1].min(1).max() > 0.2) == (action == "procedural_jump") or action.endswith(("run", "jack"))


def test_mirroring_and_speed():
    def joints(t_s, **more):
        config = {"motion.include": "procedural_kick_*", "motion.start_s": 1.0, "body.shape_sigma": 0}
        # The corrections of the feet depend on how much of the trial a clip plays.
        config |= {"motion.grounded": False} | {f"motion.{k}": v for k, v in more.items()}
        points = scene_of(config).people[0].poses(np.array(t_s)).joints
        return np.linalg.norm(points[:, :, None] - points[:, None], axis=-1)

    plain = joints([0, 0.8])
    np.testing.assert_allclose(joints([0, 0.8], mirror=1)[:, MIRRORED][:, :, MIRRORED], plain, atol=2e-3)
    np.testing.assert_allclose(joints([0, 0.4], speed=2), plain, atol=1e-4)


def test_bad_and_short_files_are_skipped_named_and_counted(tmp_path, cli):
    (folder := tmp_path / "takes").mkdir()
    (folder / "cut.bvh").write_text(rigs.bvh_text()[:-900])
    status, said = cli("generate", "--motions", folder, "--n", 1, "--out", tmp_path / "none")
    assert status == 2 and "No usable motion" in said and "cut.bvh" in said and not (tmp_path / "none").exists()
    (folder / "good.bvh").write_text(rigs.bvh_text())
    (folder / "short.bvh").write_text(rigs.bvh_text().replace("0.016667", "0.001"))
    status, said = cli(
        "generate", "--motions", folder, "--n", 8, "--out", tmp_path / "data", *as_flags(SMALL | {"clip.outputs": "[]"})
    )
    assert (
        status == 0 and "Skipped" in said and "1 bad, 1 with no clean stretch" in said and "training clips only" in said
    )
    assert not (tmp_path / "data" / "test").exists()


def test_long_trials_do_not_drown_short_ones(tmp_path):
    for name, frame_s in (("long", "0.1"), ("short", "0.016667")):
        (tmp_path / f"{name}.bvh").write_text(rigs.bvh_text().replace("0.016667", frame_s))
    library = open_library(MotionConfig(source=str(tmp_path)), SplitConfig(), 1.0)
    assert 70 < Counter(split_group(library.draw("train", Draws(index)).id) for index in range(200))["short"] < 130


def test_filters():
    config = MotionConfig(include="*_walk_*", exclude="*_01", subjects=[1, 2])
    assert [source.id for source in list_sources(config)] == ["procedural_walk_02"]
    with pytest.raises(SynthError, match="None of the"):
        list_sources(MotionConfig(include="dance*"))


def test_the_archive_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("all_asfamc/subjects/01/01_01.amc", "")
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(cmu, "ARCHIVE_URL", f"http://127.0.0.1:{server.server_port}/all.zip")
    with pytest.raises(SynthError, match="SHA256"):
        cmu.locate_archive()
    assert not list((tmp_path / "cache").rglob("*.zip"))
    monkeypatch.setattr(cmu, "ARCHIVE_SHA256", hashlib.sha256((tmp_path / "all.zip").read_bytes()).hexdigest())
    first = cmu.locate_archive()
    server.shutdown()
    server.server_close()
    assert cmu.locate_archive() == first and first.read_bytes() == (tmp_path / "all.zip").read_bytes()
