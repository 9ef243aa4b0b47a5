"""The benchmark on real people, on made-up files."""

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from benchmarks.real_people import learning, poses, real, scores, stages
from benchmarks.real_people.__main__ import app
from benchmarks.real_people.examples import stacked

STANDING_PX = np.array(
    [[0, 0]]
    + [[x * side, y] for x, y in [(15, 25), (20, 50), (22, 75), (10, 70), (10, 110), (10, 150)] for side in (1, -1)]
) + [170, 50]
LEFT_WRIST = poses.DHP19_JOINTS.index("left_wrist")


@pytest.fixture
def people(tmp_path):
    """Two recordings of 10 and 5 frames that show only a spot on a waving left wrist, and three clips of masks."""
    random = np.random.default_rng(0)
    surfaces = tmp_path / "people" / "dhp19-surfaces"
    lines = ["image," + ",".join(f"{name}_{axis}" for name in poses.DHP19_JOINTS for axis in "xy")]
    for index in range(15):
        joints_px = STANDING_PX.copy()
        joints_px[LEFT_WRIST] += random.integers(0, 40, 2)
        x, y = joints_px[LEFT_WRIST]
        image = np.zeros((260, 346), np.uint8)
        image[y - 4 : y + 5, x - 4 : x + 5] = 255
        path = surfaces / ("long" if index < 10 else "short") / f"{index:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
        lines.append(",".join([path.relative_to(surfaces).as_posix(), *map(str, joints_px.ravel())]))
    (surfaces / "labels.csv").write_text("\n".join(lines))
    masks = np.zeros((3, 2, 240, 320), np.uint8)
    masks[..., 50:200, 140:180] = 1
    np.savez(surfaces.parent / "utd-silhouettes.npz", masks=masks, joints=random.normal([0, 0, 3], 0.3, (3, 2, 12, 3)))
    return surfaces.parent


def test_labels_follow_the_image_through_crop_and_augmentation(people):
    examples = stacked(real.read_examples("events", people))
    assert np.ptp(examples["half_side_px"]) == 0, "an arm's pose must not change the crop"
    batch = learning.draw_batch("events", examples, np.random.default_rng(0))
    for index, (image, joints) in enumerate(zip(batch["image"], batch["joints"])):
        spot_px = (np.indices(image.shape)[::-1] * image).sum(axis=(1, 2)) / image.sum()
        wrist = LEFT_WRIST if index % 2 else poses.DHP19_JOINTS.index("right_wrist")
        np.testing.assert_allclose((joints[wrist] + 1) * len(image) / 2 - 0.5, spot_px, atol=0.1)


def test_known_errors_give_known_scores(people):
    truth = stacked(real.read_examples("events", people))
    misses_px = np.where(truth["recording"] == "long", 2.0, 8.0)
    predicted = {"joints": truth["joints"] + (misses_px / truth["half_side_px"])[:, None, None] * [1, 0]}
    figures = scores.surface_scores(predicted, truth, truth, truth)
    assert [figures[name] for name in ("long", "short", "real", "real_no_offset")] == pytest.approx([2, 8, 5, 3])

    truth = stacked(real.read_examples("silhouettes", people))
    directions = truth["directions"].copy()
    directions[1:4] = poses.other_reading(directions[1:4])  # half of the first clip, and all of the second
    half_turned, turned, same = scores.clip_angles_deg(directions, truth)
    assert half_turned > 10 and turned < 0.1 and same < 0.1

    gain, low, high = scores.paired_interval([np.random.default_rng(0).normal(3, 1, 400)], in_blocks=False)
    assert gain == pytest.approx(3, abs=0.15) and high - low == pytest.approx(2 * 1.96 / 20, rel=0.15)


def test_a_run_resumes_repeats_and_refuses_other_options(people, tmp_path):
    def command(*words):
        return CliRunner().invoke(app, list(map(str, words)))

    work = tmp_path / "work"
    tiny = ["--motions", "builtin", "--set", "clip.width=48", "--set", "clip.height=48", "--set", "clip.frames=4"]
    run = ["run", people, work, "tiny", *tiny, "--event-clips=2", "--mask-clips=2", "--event-steps=3", "--mask-steps=3"]
    assert command(*run).output.count("| tiny | 0 |") == 2
    folder = work / "tiny" / "silhouettes"
    first_scores = stages.read_scores(folder)
    (folder / "network-0.pt").unlink()
    (folder / "scores-0.json").unlink()
    assert command(*run).output.count("CPU s") == 2
    assert stages.read_scores(folder) == first_scores
    assert command("compare", work, "tiny", "tiny").output.count("0.00 to 0.00") == 3
    assert "another name" in str(command(*run, "--set", "camera.speed=0").exception)
    assert "not the folder of real people" in str(command("run", tmp_path, work, "other").exception)
    assert command("sheet", people, tmp_path / "sheet.png", *tiny, "--networks", work / "tiny").exit_code == 0
    assert np.asarray(Image.open(tmp_path / "sheet.png")).any()
