"""Rigs whose names, rest poses or axes cannot be trusted."""

import re

import cmu_files
import numpy as np
import pytest
from performances import FRAMES, OFFSETS_M, Y_TO, axes_along_bones, bvh_text, errors_deg, performance, read
from scipy.spatial.transform import Rotation

from synth import SynthError
from synth_core.joints import JOINT, JOINT_NAMES, MIRRORED, PARENTS
from synth_motions.config import MotionConfig
from synth_motions.loading import load_motion
from synth_motions.rig_names import joints_by_name
from synth_motions.sources import list_sources

WORLD, HIPS_M = performance()


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, name="take.bvh", **settings):
        (tmp_path / name).write_text(text)
        return read(tmp_path / name, **settings)

    return read_text


@pytest.mark.parametrize("axis", "xyz")
@pytest.mark.parametrize("action", ["walk", "box"])
def test_a_rig_with_its_bones_along_one_axis_needs_no_rest_pose(read_text, axis, action):
    world, hips_m = performance(action)
    errors = errors_deg(read_text(bvh_text(world, hips_m, axes=axes_along_bones(axis))), world)
    assert errors.mean() < 3 and errors.max() < 12


def test_collars_that_rest_pointing_up_are_not_played_hanging_down(read_text):
    axes = np.tile(np.eye(3), (24, 1, 1))
    arms = slice(JOINT["left_shoulder"], None)
    for part in (JOINT["left_collar"], JOINT["right_collar"], arms):
        axes[part] = axes_along_bones("y")[part]
    assert errors_deg(read_text(bvh_text(WORLD, HIPS_M, axes=axes)), WORLD).max() < 12


def test_arms_that_rest_with_another_roll_bend_at_the_elbow_s_hinge(read_text):
    world, hips_m = performance("box")
    axes = np.tile(np.eye(3), (24, 1, 1))
    axes[JOINT["left_shoulder"]] = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    assert errors_deg(read_text(bvh_text(world, hips_m, axes=axes)), world).max() < 2


NAMINGS = {
    "meaningless": [f"bone{index}" for index in range(24)],
    "mirrored": [JOINT_NAMES[joint] for joint in MIRRORED],
    "only the arms mirrored": [*JOINT_NAMES[:13], *(JOINT_NAMES[joint] for joint in MIRRORED[13:])],
    "no head": [name.replace("head", "neck1") for name in JOINT_NAMES],
    "named for the bone that ends there": [
        re.sub(
            "hip|knee|ankle|foot",
            lambda kind: {"hip": "buttock", "knee": "thigh", "ankle": "shin"}.get(kind[0], "foot"),
            name,
        )
        for name in JOINT_NAMES
    ],
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_the_shape_decides_where_the_names_are_wrong(read_text, naming):
    motion = read_text(bvh_text(WORLD, HIPS_M, NAMINGS[naming]))
    assert errors_deg(motion, WORLD).max() < 0.1 and not motion.warnings


@pytest.mark.parametrize(
    "names",
    [
        "lhip lknee lfoot lshoulder lelbow lhand lcollar",
        "upperleg01.L lowerleg01.L foot.L upperarm01.L lowerarm01.L wrist.L upperleg02.L shoulder01.L",
        "UpLeg_L LoLeg_L Foot_L UpArm_L LoArm_L Hand_L",
        "lfemur ltibia lfoot lhumerus lradius lhand lwrist lhipjoint",
    ],
)
def test_names_of_mocapnet_makehuman_and_cmu(names):
    found = joints_by_name(["__UpLeg_L", *names.split()])
    assert [found[f"left_{kind}"] for kind in ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")] == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_names_axes_and_up_axis_gives_the_same_motion(read_text, seed):
    rng = np.random.default_rng(seed)
    world, hips_m = performance(rng.choice(["walk", "run", "kick", "squat"]))
    names = NAMINGS[rng.choice(list(NAMINGS))]
    text = bvh_text(world, hips_m, names, axes_along_bones(rng.choice(list("xyz"))), list(Y_TO.values())[seed])
    assert errors_deg(read_text(text), world).mean() < 4


def test_someone_who_stands_at_the_origin_of_a_z_up_world_is_not_laid_flat(read_text):
    world, hips_m = performance("wave")
    text = bvh_text(world, hips_m * [0, 1, 0], turn=Y_TO["z"])
    assert errors_deg(read_text(text), world).max() < 0.1
    assert "motion.up_axis" in read_text(text, up_axis="y").warnings[0]


@pytest.mark.parametrize(("up", "height_m"), [("y", 0.12), ("y", 0.6), ("z", 0.12)])
@pytest.mark.parametrize("head_towards", ["z", "-z", "x"])
def test_someone_who_lies_is_not_stood_up(read_text, up, height_m, head_towards):
    world = np.tile(np.eye(3), (FRAMES, 24, 1, 1))
    world[:, [7, 8, 10, 11]] = Rotation.from_euler("x", 35, degrees=True).as_matrix()  # Relaxed feet droop.
    heading_deg = {"-z": 0, "z": 180, "x": -90}[head_towards]
    world = Rotation.from_euler("xy", [-90, heading_deg], degrees=True).as_matrix() @ world
    motion = read_text(bvh_text(world, np.tile([-2, height_m, 2], (FRAMES, 1)), turn=Y_TO[up]))
    assert errors_deg(motion, world).max() < 0.1
    assert bool(motion.warnings) == (height_m > 0.5)


def test_a_plank_with_its_toes_at_the_origin_is_not_stood_up(read_text):
    world = np.tile(Rotation.from_euler("x", 70, degrees=True).as_matrix(), (FRAMES, 24, 1, 1))
    motion = read_text(bvh_text(world, np.tile([0, 0.45, 0.85], (FRAMES, 1))))
    assert errors_deg(motion, world).max() < 0.1 and not motion.warnings


def test_a_root_that_is_turned_apart_from_the_hips_does_not_twist_the_pelvis(read_text):
    hierarchy, rows = bvh_text(WORLD, HIPS_M).split("Frame Time: 0.0333333\n")
    helper = "JOINT helper\n{\nOFFSET 0 0 0\nCHANNELS 1 Yrotation\n"
    # Each of the root's three children hangs from a helper, which turns back a last turn of the root.
    hierarchy = hierarchy.replace("Yrotation\n", "Yrotation Yrotation\n", 1).replace("CHANNELS 6", "CHANNELS 7")
    hierarchy = hierarchy.replace("JOINT left_hip", helper + "JOINT left_hip").replace("MOTION", "}\nMOTION")
    for name in ("right_hip", "spine1"):
        hierarchy = hierarchy.replace(f"JOINT {name}", f"}}\n{helper}JOINT {name}")
    values = np.insert(np.loadtxt(rows.splitlines()), [6, 6, 18, 30], [90, -90, -90, -90], axis=1)
    text = hierarchy + "Frame Time: 0.0333333\n" + "\n".join(" ".join(map(str, row)) for row in values)
    errors = errors_deg(read_text(text), WORLD)
    assert np.delete(errors, JOINT["spine1"], axis=1).max() < 0.1
    assert errors[:, JOINT["spine1"]].max() < 5  # The helper counts as the first joint of the spine.


def test_a_rig_of_positions_alone_turns_its_torso(read_text):
    world = Rotation.from_euler("y", 150, degrees=True).as_matrix() @ WORLD
    hierarchy = bvh_text(world, HIPS_M).split("MOTION")[0]
    order = [JOINT[name] for name in re.findall(r"JOINT (\w+)", hierarchy)]
    bones_m = [world[:, PARENTS[joint]] @ OFFSETS_M[joint] for joint in order]
    rows = "\n".join(" ".join(map(str, row)) for row in 100 * np.hstack([HIPS_M, *bones_m]))
    hierarchy = re.sub("CHANNELS.*", "CHANNELS 3 Xposition Yposition Zposition", hierarchy)
    errors = errors_deg(read_text(f"{hierarchy}MOTION\nFrames: {FRAMES}\nFrame Time: 0.0333333\n{rows}"), world)
    assert errors[:, [JOINT["pelvis"], JOINT["spine3"], JOINT["left_knee"]]].max() < 10


def with_zero_position_channels(text):
    hierarchy, rows = text.split("Frame Time: 0.0333333\n")
    values = np.insert(np.loadtxt(rows.splitlines()), np.repeat(np.arange(6, 75, 3), 3), 0, axis=1)
    hierarchy = hierarchy.replace("CHANNELS 3", "CHANNELS 6 Xposition Yposition Zposition")
    return hierarchy + "Frame Time: 0.0333333\n" + "\n".join(" ".join(map(str, row)) for row in values)


QUIRKS = {
    "one row more than promised": lambda text: text.replace(f"Frames: {FRAMES}", f"Frames: {FRAMES - 1}"),
    "one row fewer": lambda text: text.replace(f"Frames: {FRAMES}", f"Frames: {FRAMES + 1}"),
    "a count that was never filled in": lambda text: text.replace(f"Frames: {FRAMES}", "Frames: 0"),
    "six numbers in an OFFSET": lambda text: re.sub(r"(OFFSET .*)", r"\1 0 0 0", text),
    "decimal commas": lambda text: text.replace(".", ","),
    "padding at the end": lambda text: text + "\0\0",
    "position channels that add to the offsets": with_zero_position_channels,
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_quirks_of_exporters(read_text, quirk):
    motion = read_text(QUIRKS[quirk](bvh_text(WORLD, HIPS_M)))
    assert motion.fps == 30 and errors_deg(motion, WORLD).max() < 0.1


def test_rows_that_do_not_fit_the_channels_are_refused(read_text):
    text = bvh_text(WORLD, HIPS_M)
    with pytest.raises(SynthError, match="74 channels, but its first frame has 75"):
        read_text(text.replace("3 Zrotation", "2", 1))
    with pytest.raises(SynthError, match=r"promises 48 frames .* holds 40"):
        read_text("\n".join(text.splitlines()[:-8]))


def test_hdm05_actors_in_one_folder_get_their_own_skeletons(tmp_path):
    for actor in ("bd", "dg"):
        (tmp_path / f"HDM_{actor}.asf").write_text(cmu_files.asf_text())
    (tmp_path / "HDM_bd_01-01_01_120.amc").write_text(cmu_files.amc_text())
    (tmp_path / "HDM_dg_walk2Steps_003_60.amc").write_text(cmu_files.amc_text())
    (tmp_path / "HDM_dg_mine.amc").write_text(":SAMPLES-PER-SECOND 100\n" + cmu_files.amc_text())
    config = MotionConfig(source=str(tmp_path))
    found = [(source.subject, *source.skeletons, load_motion(source, config).fps) for source in list_sources(config)]
    assert found == [("HDM_bd", "HDM_bd.asf", 120), ("HDM_dg", "HDM_dg.asf", 100), ("HDM_dg", "HDM_dg.asf", 60)]
