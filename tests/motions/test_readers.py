import os
import re
import zipfile

import cmu_files
import numpy as np
import pytest
import rigs
from scipy.spatial.transform import Rotation

from synth import SynthError
from synth_core.joints import HIPS, JOINT, leg_length, limb_vectors
from synth_motions.body import poses_to_smpl
from synth_motions.body_files import load_body_model
from synth_motions.config import MotionConfig
from synth_motions.library import Excerpt
from synth_motions.loading import load_motion
from synth_motions.retarget import retarget
from synth_motions.sources import list_sources

from support import SHARED, angle_deg, needs_shared

BODY = load_body_model().shaped(np.linspace(-1, 1, 10))


def read(path, **settings):
    config = MotionConfig(source=str(path), **settings)
    return load_motion(list_sources(config)[0], config)


def played(motion, first=0, last=None):
    first, last = max(first, motion.segments[0, 0]), last or motion.segments[0, 1]
    t_s = np.arange(last - first + 1) / motion.fps
    return retarget(Excerpt("", motion, first / motion.fps, 1.0), BODY, t_s[-1], 0.0).poses(BODY, t_s)


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def renamer(words, pattern):
    def rename(name):
        side, part = re.fullmatch(r"(Left|Right)?(.*)", name).groups()
        return (
            pattern.format(part=words.get(part, part), side=side, s=side[0], low=side[0].lower())
            if side
            else words.get(part, part)
        )

    return rename


RIGS = {
    "plain": {},
    "mixamo": {"rename": lambda name: f"mixamorig7:{name}", "order": "XYZ"},
    "blender": {
        "rename": renamer({"Arm": "upper_arm", "UpLeg": "thigh", "Leg": "shin"}, "{part}.{s}"),
        "scale": 1.0,
        "z_up": True,
    },
    "unreal": {
        "rename": renamer(
            {"Arm": "upperarm", "ForeArm": "lowerarm", "UpLeg": "thigh", "Leg": "calf", "Shoulder": "clavicle"},
            "{part}_{low}",
        ),
        "order": "YZX",
    },
    "xsens": {
        "rename": renamer(
            {
                "Shoulder": "Collar",
                "Arm": "Shoulder",
                "ForeArm": "Elbow",
                "Hand": "Wrist",
                "UpLeg": "Hip",
                "Leg": "Knee",
                "Foot": "Ankle",
            },
            "{side}{part}",
        ),
        "order": "YXZ",
    },
    "rokoko": {
        "rename": renamer({"UpLeg": "Thigh", "Leg": "Shin"}, "{side}{part}"),
        "t_pose_first": True,
        "scale": 39.37,
    },
}


@pytest.mark.parametrize("rig", RIGS)
def test_bvh_limbs_point_where_the_source_s_do(tmp_path, rig):
    poses = played(read(written(tmp_path / "take.bvh", rigs.bvh_text(**RIGS[rig]))))
    assert angle_deg(limb_vectors(poses.joints), rigs.limb_directions()).max() < 0.5


def test_asf_amc_keeps_limbs_twist_and_travel(tmp_path):
    asf, amc = rigs.asf_amc_text()
    written(tmp_path / "actor.asf", asf)
    poses = played(read(written(tmp_path / "actor_walk.amc", amc), fps=rigs.FPS))
    assert angle_deg(limb_vectors(poses.joints), rigs.limb_directions()).max() < 0.5
    own, source = Rotation.from_matrix(poses.rotations[:, JOINT["left_elbow"]]), rigs.world()[0]["LeftForeArm"]
    assert np.degrees(((own * own[0].inv()).inv() * (source * source[0].inv())).magnitude()).max() < 0.5
    assert np.ptp(poses.joints[:, 0, 2]) / np.ptp(rigs.ROOT_M[:, 2]) == pytest.approx(
        leg_length(BODY.joints) / 0.84, rel=0.02
    )


def test_files_in_cmu_s_own_layout_match_a_plain_reading(tmp_path):
    asf, amc = cmu_files.asf_text(), cmu_files.amc_text()
    assert "e-016" in asf and "e-016" in amc
    written(tmp_path / "01.asf", asf)
    joints = played(read(written(tmp_path / "01_01.amc", amc))).joints

    frames = [cmu_files.bone_ends(frame) for frame in range(cmu_files.FRAMES)]
    spans = [("hipjoint", "femur"), ("femur", "tibia"), ("clavicle", "humerus"), ("humerus", "wrist")]
    limbs = [[ends[side + end] - ends[side + start] for start, end in spans for side in "lr"] for ends in frames]
    assert angle_deg(limb_vectors(joints), np.array(limbs)).max() < 0.1

    source_leg = cmu_files.BONES["lfemur"][2] + cmu_files.BONES["ltibia"][2]
    source_hips = np.array([(ends["lhipjoint"] + ends["rhipjoint"]) / 2 for ends in frames]) / source_leg
    hips = joints[:, HIPS].mean(1) / leg_length(BODY.joints)
    np.testing.assert_allclose(hips - hips[0], source_hips - source_hips[0], atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.replace("\n", "\r\n"),
        lambda t: t.replace("\n", "\r"),
        lambda t: "\ufeff" + t,
        lambda t: t.replace(" ", "\t"),
    ],
)
def test_files_as_people_save_them(tmp_path, change):
    asf, amc = rigs.asf_amc_text()
    for folder, alter, names in (
        (tmp_path / "a", str, "x.bvh x.asf x.amc"),
        (tmp_path / "prise née", change, "X.BVH X.ASF X.AMC"),
    ):
        for name, text in zip(names.split(), (rigs.bvh_text(), asf, amc)):
            written(folder / name, alter(text))
    for name in ("x.bvh", "x.amc"):
        np.testing.assert_array_equal(
            read(tmp_path / "a" / name).quats, read(tmp_path / "prise née" / name.upper()).quats
        )


def test_an_unknown_rig_lists_what_is_missing_and_takes_a_mapping(tmp_path):
    text = rigs.bvh_text(lambda name: name.replace("LeftForeArm", "Coude"))
    path = written(tmp_path / "a.bvh", text.replace("OFFSET 25.0", "OFFSET 95.0"))  # Its shape is no person's either.
    with pytest.raises(SynthError, match=r"left_elbow.*Coude"):
        read(path)
    assert (
        angle_deg(limb_vectors(played(read(path, joints={"left_elbow": "Coude"})).joints), rigs.limb_directions()).max()
        < 0.5
    )


@pytest.mark.parametrize(
    ("joints", "rate_key", "gender"), [(52, "mocap_framerate", b"male"), (55, "mocap_frame_rate", "female")]
)
def test_amass_is_turned_y_up_and_keeps_its_pose(tmp_path, joints, rate_key, gender):
    t_s = np.arange(100) / 50
    pose = 0.3 * np.sin(t_s[:, None, None] + np.random.default_rng(0).uniform(0, 6, (joints, 3)))
    pose[:, 0] = [np.pi / 2, 0, 0]
    np.savez(tmp_path / "shape.npz", betas=np.zeros(16))
    np.savez(
        tmp_path / "walk.npz",
        poses=pose.reshape(100, -1),
        trans=np.outer(t_s, [0, -1, 0]),
        gender=gender,
        **{rate_key: 50.0},
    )
    assert [source.member for source in list_sources(MotionConfig(source=str(tmp_path)))] == ["walk.npz"]
    stored, transl = poses_to_smpl(BODY, played(read(tmp_path)))
    np.testing.assert_allclose(stored[:, 1:22], pose[:, 1:22], atol=1e-4)
    assert np.abs(stored[:, 0]).max() < 1e-4 and np.ptp(transl[:, 2]) > 1.5 > 10 * np.ptp(transl[:, 1])


def test_dropouts_and_flips_are_cut_out(tmp_path):
    asf, amc = rigs.asf_amc_text()
    amc = re.sub(r"(\n[1-4]\nroot) .*", r"\1 0 0 0 0 0 0", amc)
    amc = re.sub(r"(\n80\n(?:.*\n)*?lhumerus) \S+", r"\1 170", amc, count=1)
    written(tmp_path / "a.asf", asf)
    assert read(written(tmp_path / "a.amc", amc), fps=60, bridge_s=0).segments.tolist() == [[4, 78], [80, 149]]
    assert read(tmp_path / "a.amc", fps=60).segments.tolist() == [[4, 149]]


def test_rotations_have_no_kink_at_the_source_s_frames(tmp_path):
    animation = retarget(Excerpt("", read(written(tmp_path / "a.bvh", rigs.bvh_text())), 0.5, 1.0), BODY, 1.0, 0.0)
    jerk = np.linalg.norm(
        np.diff(animation.poses(BODY, np.arange(960) / 960).joints[:, JOINT["left_wrist"]], 2, axis=0), axis=1
    )
    assert jerk.max() < 3 * np.median(jerk)  # Straight pieces would put it all in every 16th sample.


@pytest.mark.parametrize("kind", ["bvh", "amc", "asf"])
def test_any_damage_gives_an_error_or_a_valid_motion(tmp_path, kind):
    rng, outcomes = np.random.default_rng(0), set()
    texts = dict(zip(("asf", "amc", "bvh"), (*rigs.asf_amc_text(), rigs.bvh_text())))
    for _ in range(60):
        words = re.split(r"(\s+)", texts[kind])
        at = int(rng.integers(len(words)) * rng.choice([1, 0.05]))
        junk = str(rng.choice(["", "nan", "1e999", "-1", "0", "{", "}", "é", "end", "1e30", "\0", "99999999999"]))
        damaged = words[:at] if rng.random() < 0.2 else words[:at] + [junk] + words[at + int(rng.choice([1, 1, 30])) :]
        for suffix, text in (texts | {kind: "".join(damaged)}).items():
            written(tmp_path / f"a.{suffix}", text)
        try:
            assert np.isfinite(played(read(tmp_path / ("a.bvh" if kind == "bvh" else "a.amc"))).joints).all()
            outcomes.add("valid")
        except SynthError as error:
            assert str(tmp_path) in str(error)
            outcomes.add("error")
    assert outcomes == {"valid", "error"}


def test_a_zip_that_is_written_again_is_parsed_again(tmp_path):
    for modified_s, fps in enumerate((60, 30)):  # Both texts have one length, so only the checksum tells them apart.
        text = re.sub(r"(Frame Time:).*", rf"\1 {1 / fps:.7f}", rigs.bvh_text())
        with zipfile.ZipFile(tmp_path / "takes.zip", "w") as archive:
            archive.writestr("take.bvh", text)
        os.utime(tmp_path / "takes.zip", (modified_s, modified_s))
        assert read(tmp_path / "takes.zip").fps == fps


def test_a_zip_is_read_in_place_and_within_limits(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "takes.zip", "w") as archive:
        for name in ("../../escape.bvh", "fine.bvh"):
            archive.writestr(name, rigs.bvh_text())
    assert read(tmp_path / "takes.zip").fps == 60
    assert not list(tmp_path.parent.parent.glob("escape.bvh"))
    monkeypatch.setattr("synth_core.formats.npz_files.LARGEST_FILE_BYTES", 1000)
    with pytest.raises(SynthError, match="limit"):
        read(tmp_path / "takes.zip")


@needs_shared
@pytest.mark.parametrize(
    ("file", "trial", "extra_frames"),
    [("cmu_01_01", "01_01", 1), ("cmu_daz_11_01", "11_01", 1), ("cmu_max_131_01", "131_01", 0)],
)
def test_cmu_conversions_match_their_amc_twins(file, trial, extra_frames):
    twin = played(read(SHARED / "cmu-subset.zip", include=trial), 10, 230)
    own = played(read(SHARED / "bvh" / f"{file}.bvh"), 10 + extra_frames, 230 + extra_frames)
    assert angle_deg(limb_vectors(own.joints), limb_vectors(twin.joints)).mean() < 2


@needs_shared
@pytest.mark.parametrize("file", ["mixamo_jump", "bandai_bow", "fair_dab"])
def test_real_rigs_stand_upright_on_the_floor(file):
    joints = played(read(SHARED / "bvh" / f"{file}.bvh")).joints
    assert joints[0, JOINT["head"], 1] > 1.1 and -0.03 < joints[..., 1].min() < 0.08


@needs_shared
def test_cmu_limbs_match_a_plain_reading_of_the_files():
    with zipfile.ZipFile(SHARED / "cmu-subset.zip") as archive:
        asf, amc = (archive.read(f"all_asfamc/subjects/01/{name}").decode() for name in ("01.asf", "01_01.amc"))
    bones = {}
    for block in asf.split(":bonedata")[1].split(":hierarchy")[0].split("begin")[1:]:
        fields = {words[0]: words[1:] for words in map(str.split, block.splitlines()) if words}
        bones[fields["name"][0]] = fields
    parents = {
        child: words[0] for words in map(str.split, asf.split(":hierarchy")[1].splitlines()) for child in words[1:]
    }
    frames = [
        {w[0]: list(map(float, w[1:])) for w in map(str.split, text.splitlines()) if w}
        for text in re.split(r"\n\d+\r?\n", amc)[1:300]
    ]

    def turn(name, frame):
        if name == "root":
            return Rotation.from_euler("xyz", frame["root"][3:], degrees=True)
        angles, axes = (
            dict(zip(bones[name].get("dof", []), frame.get(name, []))),
            Rotation.from_euler("xyz", np.float64(bones[name]["axis"][:3]), degrees=True),
        )
        return (
            turn(parents[name], frame)
            * axes
            * Rotation.from_euler("xyz", [angles.get(f"r{a}", 0) for a in "xyz"], degrees=True)
            * axes.inv()
        )

    limbs = [side + bone for bone in ("femur", "tibia", "humerus", "radius") for side in "lr"]
    expected = np.array(
        [[turn(limb, frame).apply(np.float64(bones[limb]["direction"])) for limb in limbs] for frame in frames[10::30]]
    )
    own = limb_vectors(played(read(SHARED / "cmu-subset.zip", include="01_01"), 10, 298).joints[::30])
    assert angle_deg(own, expected).mean(0).max() < 2
