"""The exports to COCO keypoints and YOLO pose, read back as their own tools read them."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import synth

from support import ROOT, SMALL

WIDTH, HEIGHT = 128, 96
SPLITS = {"train": "train", "val": "test"}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Two people before a stereo pair, so near that they are cut off."""
    scene = {"scene.people": 2, "camera.rig": "stereo", "camera.fill": 1.7}
    config = SMALL | scene | {"n": 2, "n_test": 1, "clip.width": WIDTH, "clip.height": HEIGHT}
    return synth.generate(config, tmp_path_factory.mktemp("pairs"))


@pytest.fixture
def export(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 1)  # Workers take seconds to start.

    def run(folder, format_name, *flags):
        out = tmp_path / "-".join(map(str, (format_name, *flags)))
        status, said = cli("export", folder, "--format", format_name, "--out", out, *flags)
        assert status == 0, said
        return out

    return run


def read_coco(out, split):
    return COCO(out / "annotations" / f"person_keypoints_{split}.json")


def average_precision(coco, kind, shift_px=0):
    results = [
        {key: label[key] for key in ("image_id", "category_id")}
        | {"score": 1, kind: (np.array(label[kind]) + shift_px).tolist()}
        for label in coco.anns.values()
        if kind == "bbox" or label["num_keypoints"]
    ]
    evaluation = COCOeval(coco, coco.loadRes(results), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


@pytest.mark.parametrize("view", [0, 1])
def test_coco_holds_every_person_who_can_be_seen(pairs, export, view):
    out, people, visibilities = export(pairs, "coco", "--view", view), set(), set()
    for split, our_split in SPLITS.items():
        coco, clips = read_coco(out, split), synth.open(pairs, our_split, view=view)
        assert len(coco.imgs) == 3 * len(clips) == len(list((out / "images" / split).iterdir()))
        for image in coco.imgs.values():
            clip = clips[image["clip"]]
            frame = clip.t_us.tolist().index(image["t_us"])
            assert Image.open(out / "images" / split / image["file_name"]).size == (image["width"], image["height"])
            labels = coco.imgToAnns[image["id"]]
            assert {label["person"] + 1 for label in labels} == set(np.unique(clip.instances[frame])) - {0}
            for label in labels:
                truth = synth.keypoints(clip, "coco17", label["person"])
                points = np.reshape(label["keypoints"], (17, 3))
                in_view = points[:, 2] > 0
                assert np.array_equal(points[:, 2], truth.visibility[frame]) and not points[~in_view].any()
                np.testing.assert_allclose(points[in_view, :2], truth.joints2d[frame, in_view], atol=0.006)
                y, x = np.nonzero(clip.instances[frame] == label["person"] + 1)
                left, top, width, height = label["bbox"]
                assert label["area"] == len(x) and label["num_keypoints"] == in_view.sum()
                assert 0 <= left <= x.min() + 0.51 and x.max() + 0.49 <= left + width <= WIDTH + 0.01
                assert 0 <= top <= y.min() + 0.51 and y.max() + 0.49 <= top + height <= HEIGHT + 0.01
                people.add(label["person"])
                visibilities.update(points[:, 2])
    assert people == {0, 1} and visibilities == {0, 1, 2}


def test_cocoeval_scores_the_labels_as_perfect_and_moved_ones_as_not(pairs, export):
    coco = read_coco(export(pairs, "coco"), "train")
    for kind in ("keypoints", "bbox"):
        assert average_precision(coco, kind) == pytest.approx(1)
        assert average_precision(coco, kind, shift_px=6) < 0.8
    names, bones = coco.cats[1]["keypoints"], coco.cats[1]["skeleton"]
    assert names[:3] == ["nose", "left_eye", "right_eye"]
    assert {"left_knee", "left_ankle"} in [{names[a - 1], names[b - 1]} for a, b in bones]


@pytest.mark.parametrize("skeleton, count", [("coco17", 17), ("dhp19", 13)])
def test_yolo_keeps_the_format_s_rules_and_agrees_with_coco(pairs, export, skeleton, count):
    out, coco_out = (export(pairs, name, "--skeleton", skeleton) for name in ("yolo", "coco"))
    data = yaml.safe_load((out / "data.yaml").read_text())
    names = data["kpt_names"][0]
    assert data["kpt_shape"] == [count, 3] and data["names"] == {0: "person"}
    other_side = [name.replace("left", "right") if "left" in name else name.replace("right", "left") for name in names]
    assert [names[index] for index in data["flip_idx"]] == other_side != names
    for split in SPLITS:
        coco = read_coco(coco_out, split)
        assert {path.name for path in (out / data[split]).iterdir()} == {i["file_name"] for i in coco.imgs.values()}
        for image in coco.imgs.values():
            lines = (out / "labels" / split / image["file_name"]).with_suffix(".txt").read_text().splitlines()
            for line, label in zip(lines, coco.imgToAnns[image["id"]], strict=True):
                row = np.array(line.split(), float)
                centre, extent = row[1:5].reshape(2, 2) * [WIDTH, HEIGHT]
                points, expected = row[5:].reshape(count, 3), np.reshape(label["keypoints"], (count, 3))
                assert row[0] == 0 and row.min() >= 0 and max(row[1:5].max(), points[:, :2].max()) <= 1
                np.testing.assert_allclose([*(centre - extent / 2), *extent], label["bbox"], atol=0.01)
                from_corner = (expected + [0.5, 0.5, 0]) * (expected[:, 2:] > 0)
                np.testing.assert_allclose(points * [WIDTH, HEIGHT, 1], from_corner, atol=0.01)


def test_images_are_what_the_manual_says(pairs, export):
    clip, size = synth.open(pairs, "test")[0], (HEIGHT, WIDTH)
    off, on = 0.6 ** synth.count_frames(clip.events, clip.t_us, size)[1]
    filtered = synth.drop_background_activity(synth.drop_hot_pixels(clip.events, size), size)
    for kind, expected, tolerance in [
        ("events", 255 * np.dstack([off, off * on, on]), 1.001),
        ("gray", clip.gray[2], 0),
        ("eros", synth.eros_surfaces(filtered, clip.t_us, size)[2], 0),
    ]:
        image = Image.open(export(pairs, "yolo", "--images", kind) / "images" / "val" / "000000_0002.png")
        assert np.abs(np.asarray(image, float) - expected).max() <= tolerance


def test_images_of_nobody_are_kept_as_background(export, tmp_path):
    empty = synth.generate(SMALL | {"n": 1, "n_test": 1, "scene.people": 0}, tmp_path / "empty")
    coco = read_coco(export(empty, "coco"), "train")
    assert len(coco.imgs) == 3 and not coco.anns
    assert [path.read_text() for path in (export(empty, "yolo") / "labels" / "val").iterdir()] == [""] * 3


def test_a_dataset_without_masks_gets_areas_from_its_boxes(export, tmp_path):
    folder = synth.generate(SMALL | {"n": 1, "n_test": 0, "clip.outputs": ["events"]}, tmp_path / "bare")
    labels = list(read_coco(export(folder, "coco"), "train").anns.values())
    assert len(labels) == 3
    assert [label["area"] for label in labels] == pytest.approx([0.53 * np.prod(a["bbox"][2:]) for a in labels], 1e-3)


def test_a_format_1_dataset_is_exported(export):
    coco = read_coco(export(ROOT / "tests" / "data" / "dataset-v1", "coco"), "train")
    assert len(coco.anns) == len(coco.imgs) > 0 and average_precision(coco, "keypoints") == pytest.approx(1)


def test_other_formats_take_a_view_too(pairs, export):
    out = export(pairs, "npz", "--view", 1)
    first, second = (synth.open(pairs, view=view)[0].joints2d for view in (0, 1))
    assert np.array_equal(np.load(out / "train" / "000" / "000000.npz")["joints2d"], second)
    assert not np.allclose(first, second) and json.loads((out / "synth-export.json").read_text())["view"] == 1


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["coco", "--view", 2], "no view 2"),
        (["coco", "--skeleton", "coco"], "coco17"),
        (["yolo", "--images", "depth"], "eros"),
        (["npz", "--images", "gray"], "coco and yolo"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(pairs, cli, tmp_path, flags, cause):
    status, said = cli("export", pairs, "--out", tmp_path / "out", "--format", *flags)
    assert status == 2 and cause in said and not (tmp_path / "out").exists()


def test_another_export_is_never_mixed_in(pairs, export, cli):
    command = ("export", pairs, "--format", "yolo", "--out", export(pairs, "yolo"), "--overwrite")
    for flags in (["--view", 1], ["--skeleton", "dhp19"], ["--images", "gray"]):
        assert cli(*command, *flags)[0] == 2
    assert cli(*command)[0] == 0
