"""`synth.windows`: its cuts, its targets, and that inputs and labels move alike."""

import dataclasses
import functools
import itertools
import re

import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset

import synth
from synth.samples import datasets
from synth_core.events import make_events

from support import ROOT, SMALL, clip_of

SIZE = (96, 128)
WIDE = SMALL | {"clip.height": SIZE[0], "clip.width": SIZE[1], "clip.frames": 7}
# Off centre, and with tangential terms, so that a mirror that forgets either is seen.
LENS = {"camera.intrinsics": [120, 114, 60, 51], "camera.distortion_coeffs": [-0.3, 0.1, 0.01, -0.02, 0]}
AUGMENTATIONS = {
    "none": {},
    "flip": {"flip": 1},
    "shift": {"shift": 0.3},
    "shrink": {"scale": (0.4, 0.7)},
    "resize": {"size": (150, 100)},
    "crop": {"crop": True, "size": (160, 120)},
    "all": {"crop": True, "size": (80, 80), "flip": 0.5, "shift": 0.2, "scale": (0.7, 1.4), "drop": 0.5},
}


@pytest.fixture(scope="module")
def clip():
    return clip_of(WIDE | LENS)


def between(events, start_us, end_us):
    return events[(events["t"] >= int(start_us)) & (events["t"] < int(end_us))]


def fingerprints(samples):
    return [(image.numpy().tobytes(), target["joints2d"].numpy().tobytes()) for image, target in samples]


def test_by_default_windows_span_label_frames_and_have_their_labels(clip):
    samples, labels = list(synth.windows(clip, skeleton="dhp19")), synth.keypoints(clip, "dhp19")
    assert np.array_equal([image for image, _ in samples], synth.count_frames(clip.events, clip.t_us, SIZE))
    for name in ("joints2d", "joints3d", "visibility", "box"):
        np.testing.assert_allclose([target[name] for _, target in samples], getattr(labels, name)[1:], atol=2e-3)


def test_windows_by_time_may_overlap(clip):
    samples = list(synth.windows(clip, duration_us=100_000, step_us=30_000))
    assert [target["t_us"].tolist() for _, target in samples] == [[t, t + 100_000] for t in range(0, 300_001, 30_000)]
    for image, target in samples:
        assert image.sum() == len(between(clip.events, *target["t_us"])) > 0


def test_windows_by_count_hold_just_that_many_filtered_events_though_times_tie(clip):
    coarse = clip.events.copy()
    coarse["t"] = coarse["t"] // 20_000 * 20_000
    clip, filters = dataclasses.replace(clip, events=coarse), [synth.drop_hot_pixels, synth.drop_background_activity]
    kept = synth.drop_background_activity(synth.drop_hot_pixels(coarse, SIZE), SIZE)
    count = len(kept) // 30
    samples = list(synth.windows(clip, count=count, filters=filters))
    assert len(kept) < len(coarse) and len(samples) == len(kept) // count
    for index, (image, target) in enumerate(samples):
        events = kept[index * count : (index + 1) * count]
        assert np.array_equal(image, synth.count_frames(events, [0, 10**7], SIZE)[0])
        assert target["t_us"].tolist() == [events["t"][0], events["t"][-1] + 1]


def test_windows_by_count_can_end_at_even_times(clip):
    count = len(clip.events) // 2
    samples = list(synth.windows(clip, count=count, step_us=50_000))
    assert [int(target["t_us"][1]) for _, target in samples] == list(range(50_000, 400_001, 50_000))
    for image, target in samples:
        latest = between(clip.events, 0, target["t_us"][1])[-count:]
        assert np.array_equal(image, synth.count_frames(latest, [0, 10**7], SIZE)[0])


def test_each_representation_is_that_of_the_whole_clip_in_any_order(clip):
    events, t_us = clip.events, clip.t_us
    for representation, expected in [
        ("binary_bins", synth.binary_bins(events, t_us, SIZE)),
        (functools.partial(synth.voxel_grids, bins=3), synth.voxel_grids(events, t_us, SIZE, 3)),
        ("time_surfaces", synth.time_surfaces(events, t_us[1:], SIZE)),
        (functools.partial(synth.time_surfaces, tau_us=5000), synth.time_surfaces(events, t_us[1:], SIZE, 5000)),
        (synth.eros_surfaces, synth.eros_surfaces(events, t_us[1:], SIZE)[:, None] / 255),
        (lambda e, t, size: np.full(size, len(e)), np.diff(np.searchsorted(events["t"], t_us))[:, None, None, None]),
    ]:
        samples = synth.windows(clip, representation=representation)
        for index in (0, 1, 4, 4, 2, 5):
            image = samples[index][0]
            assert image.dtype == torch.float32 and image.ndim == 3
            assert np.abs(image.numpy() - expected[index]).max() < 1e-5


@pytest.mark.parametrize("dense", [False, True])
def test_targets_between_label_frames_are_where_the_person_then_is(dense):
    config = WIDE | {"camera.speed": 0, "motion.start_s": 1.0}
    clip = clip_of(config | {"clip.joint_rate_hz": 1000} if dense else config)
    truth = clip_of(config | {"clip.fps": 45, "clip.frames": 19})
    true_joints = synth.keypoints(truth, "coco17").joints3d
    samples = synth.windows(clip, duration_us=22_222)
    errors_m = np.linalg.norm([target["joints3d"] for _, target in samples] - true_joints[1:], axis=-1)
    nearest_frame = synth.keypoints(clip, "coco17").joints3d[np.round(np.arange(1, 19) / 3).astype(int)]
    assert errors_m.mean() < np.linalg.norm(nearest_frame - true_joints[1:], axis=-1).mean() / (100 if dense else 10)


@pytest.mark.parametrize("options", AUGMENTATIONS.values(), ids=AUGMENTATIONS)
def test_joints3d_project_onto_joints2d_through_the_returned_lens(clip, options):
    for _, target in synth.windows(clip, duration_us=45_000, **options):
        points, K, distortion = (target[name].double().numpy() for name in ("joints3d", "K", "distortion"))
        pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), K, distortion)[0][:, 0]
        assert K[0, 0] > 0 and np.abs(pixels - target["joints2d"].numpy()).max() < 0.01


@pytest.mark.parametrize("options", AUGMENTATIONS.values(), ids=AUGMENTATIONS)
@pytest.mark.parametrize("representation", ["count_frames", "events"])
def test_events_at_a_joint_stay_on_its_label(clip, options, representation):
    """ON events mark the left wrist, and OFF events the right ankle, with their mean on the joint itself."""
    labels = synth.keypoints(clip, "coco17")
    rows = []
    for frame, (polarity, name) in itertools.product(range(1, 7), enumerate(["right_ankle", "left_wrist"])):
        joint = labels.joints2d[frame, labels.names.index(name)]
        spread = np.stack(np.meshgrid(*[np.arange(-1.5, 1.5, 0.05) + 0.025] * 2), -1).reshape(-1, 2)
        rows += [(x, y, clip.t_us[frame] - 1, polarity) for x, y in np.round(joint + spread)]
    marked = dataclasses.replace(clip, events=make_events(dict(zip("xytp", np.transpose(rows)))))

    checked = 0
    for network_input, target in synth.windows(marked, representation=representation, **options):
        is_mirror, zoom = target["sample_from_sensor"][0, 0] < 0, float(target["sample_from_sensor"][1, 1])
        height, width = options.get("size", SIZE)
        for polarity, name in enumerate(["left_ankle", "right_wrist"] if is_mirror else ["right_ankle", "left_wrist"]):
            joint = target["joints2d"][labels.names.index(name)].numpy()
            if min(*joint, width - 1 - joint[0], height - 1 - joint[1]) < 3 * zoom + 1:
                continue  # Part of the mark is cut off.
            if representation == "events":
                centre = network_input[network_input[:, 3] == 2 * polarity - 1, :2].mean(0).numpy()
            else:
                moments = cv2.moments(network_input[polarity].numpy())
                centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
            assert np.abs(centre - joint).max() < 0.1 * max(zoom, 1)
            checked += 1
    assert checked >= 5


@pytest.mark.parametrize("options", AUGMENTATIONS.values(), ids=AUGMENTATIONS)
def test_the_person_s_pixels_stay_in_the_box_and_under_the_seen_joints(clip, options):
    frames, y, x = np.nonzero(clip.silhouette[1:])
    on_person = make_events({"x": x, "y": y, "t": clip.t_us[1:][frames] - 1, "p": x >= 0})
    samples = synth.windows(dataclasses.replace(clip, events=on_person), skeleton="smpl", **options | {"drop": 0})
    for image, target in samples:
        mask, joints = image[1].numpy() > 0, target["joints2d"].numpy()
        slack_px = 2.5 * max(float(target["sample_from_sensor"][1, 1]), 1)
        rows, columns = np.nonzero(mask)
        assert np.abs([columns.min(), rows.min(), columns.max(), rows.max()] - target["box"].numpy()).max() < slack_px
        inside = ((joints >= -0.5) & (joints < np.array(mask.shape[::-1]) - 0.5)).all(axis=1)
        assert not target["visibility"][~inside].any()
        seen = joints[target["visibility"] == 2].round().astype(int)
        assert len(seen) and mask[seen[:, 1], seen[:, 0]].all()


def test_a_crop_fits_the_box_with_its_margin(clip):
    _, target = synth.windows(clip, crop=True, size=(120, 90), margin=0.25)[2]
    top_left, bottom_right = target["box"].view(2, 2).numpy()
    np.testing.assert_allclose((top_left + bottom_right) / 2, [44.5, 59.5], atol=1e-3)
    assert ((bottom_right - top_left) / [90, 120]).max() == pytest.approx(1 / 1.5)


def test_with_nobody_there_a_crop_shows_the_whole_sensor_and_no_joint():
    empty = clip_of(WIDE | {"scene.people": 0})
    image, target = synth.windows(empty, crop=True, duration_us=50_000)[1]
    assert np.array_equal(image, synth.count_frames(empty.events, [50_000, 100_000], SIZE)[0])
    assert not target["visibility"].any() and target["box"].isnan().all()


def test_a_mirrored_fisheye_keeps_its_coefficients():
    lens = LENS | {"camera.model": "equidistant", "camera.distortion_coeffs": [0.05, -0.02, 0.01, 0.3]}
    _, target = synth.windows(clip_of(WIDE | lens), duration_us=45_000, flip=1, crop=True)[3]
    points, K, distortion = (target[name].double().numpy() for name in ("joints3d", "K", "distortion"))
    pixels = cv2.fisheye.projectPoints(points[None], np.zeros(3), np.zeros(3), K, distortion[:4])[0][0]
    assert target["fisheye"] and np.abs(pixels - target["joints2d"].numpy()).max() < 0.01


def test_another_person_is_labelled_where_there_is_one(clip):
    pair = clip_of(WIDE | {"scene.people": 2})
    samples = synth.windows([pair, clip], person=1)
    np.testing.assert_allclose(samples[0][1]["joints2d"], synth.keypoints(pair, person=1).joints2d[1], atol=2e-3)
    assert samples[-1][1]["joints3d"].isnan().all() and not samples[-1][1]["visibility"].any()


def test_a_format_1_dataset_gives_windows():
    clips = synth.open(ROOT / "tests" / "data" / "dataset-v1")
    np.testing.assert_allclose(synth.windows(clips)[0][1]["joints2d"], synth.keypoints(clips[0]).joints2d[1], atol=2e-3)


def test_dropping_takes_events_away_and_leaves_the_labels(clip):
    whole, thinned = synth.windows(clip)[3], synth.windows(clip, drop=0.6)
    shares = []
    for image, target in (thinned[3] for _ in range(30)):
        assert (image <= whole[0]).all() and torch.equal(target["joints2d"], whole[1]["joints2d"])
        shares.append(float(image.sum() / whole[0].sum()))
    assert 0.35 < min(shares) < 0.55 and max(shares) > 0.85


@pytest.mark.parametrize("persistent", [False, True])
def test_epochs_are_fresh_and_the_same_with_any_workers(dataset, persistent):
    def windows(seed=1):
        clips = Subset(synth.open(dataset), [0, 1])
        return synth.windows(clips, duration_us=300_000, seed=seed, **AUGMENTATIONS["all"])

    alone = windows()
    epochs = [fingerprints(alone), fingerprints(alone)]
    assert len({*epochs[0], *epochs[1], *fingerprints(windows(seed=2))}) == 3 * 6
    loader = DataLoader(windows(), batch_size=None, shuffle=True, num_workers=2, persistent_workers=persistent)
    assert [set(fingerprints(loader)) for _ in epochs] == list(map(set, epochs))
    loader.dataset.set_epoch(1)
    assert set(fingerprints(loader)) == set(epochs[1])


def test_a_dataset_in_order_decodes_each_clip_once_and_no_images(dataset, monkeypatch):
    samples, read = synth.windows(synth.open(dataset, "test"), count=2000), []
    read_clip = datasets.read_clip
    monkeypatch.setattr(datasets, "read_clip", lambda *arguments: read.append(read_clip(*arguments)) or read[-1])
    images, targets = next(iter(DataLoader(samples, batch_size=len(samples))))
    counts = [len(clip.events) // 2000 for clip in synth.open(dataset, "test")]
    assert images.shape == (sum(counts), 2, 64, 64) and targets["joints3d"].shape == (sum(counts), 17, 3)
    assert samples.locate(counts[0]) == (1, 0)
    assert len(read) == 1 and read[0].gray is None and read[0].flow is None  # The first was opened by the call.


def test_the_sampler_mixes_clips_and_decodes_each_once(dataset, monkeypatch):
    samples, read = synth.windows(synth.open(dataset), duration_us=200_000), []
    read_clip, sampler = datasets.read_clip, samples.sampler(clips_at_once=3)
    monkeypatch.setattr(datasets, "read_clip", lambda path, fields: read.append(path) or read_clip(path, fields))
    first, second = list(sampler), list(sampler)
    assert sorted(first) == sorted(second) == list(range(8 * 5)) and first != second
    assert len({samples.locate(index)[0] for index in first[:5]}) > 1
    sampler.set_epoch(0)
    assert list(sampler) == first
    assert len(list(DataLoader(samples, sampler=sampler))) == 40 and len(read) <= 8


def test_a_shuffled_stream_gives_the_same_windows_in_another_order():
    in_order = fingerprints(itertools.islice(synth.windows(synth.stream(SMALL)), 9))
    shuffled = fingerprints(itertools.islice(synth.windows(synth.stream(SMALL)).shuffled(3), 9))
    assert shuffled != in_order and sorted(shuffled) == sorted(in_order)


def test_a_stream_whose_clips_are_all_too_short_says_so(monkeypatch):
    monkeypatch.setattr(datasets, "_MOST_CLIPS_WITHOUT_A_WINDOW", 2)
    with pytest.raises(synth.SynthError, match="long enough"):
        next(iter(synth.windows(synth.stream(SMALL), count=10**8)))


def test_a_stream_gives_its_clips_windows_afresh_in_each_epoch():
    def first_four(samples):
        return fingerprints(itertools.islice(samples, 4))

    clips = list(itertools.islice(synth.stream(SMALL), 2))
    assert first_four(synth.windows(synth.stream(SMALL))) == first_four(synth.windows(clips))
    samples = synth.windows(synth.stream(SMALL), **AUGMENTATIONS["all"])
    epochs = [first_four(samples), first_four(samples)]
    assert len({*epochs[0], *epochs[1]}) == 8
    assert first_four(synth.windows(synth.stream(SMALL), **AUGMENTATIONS["all"])) == epochs[0]


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"duration_us": 1000, "count": 10}, "not both"),
        ({"duration_us": 0.05}, "whole number"),
        ({"step_us": 1000}, "duration_us or count"),
        ({"duration_us": 10**7}, "long enough"),
        ({"size": 128}, "height, width"),
        ({"crop": (64, 64)}, "True or False"),
        ({"person": 1}, "no person 1"),
        ({"flip": True}, "chance"),
        ({"scale": 1.2}, "pair"),
        ({"filters": synth.drop_hot_pixels}, "list of functions"),
        ({"skeleton": "coco"}, "coco17"),
        ({"representation": "voxels"}, "voxel_grids"),
        ({"representation": lambda events, t_us, size: events["x"]}, "must give an image"),
        ({"representation": functools.partial(synth.eros_surfaces, newest_first=True)}, "window's start"),
    ],
)
def test_bad_options_are_refused_by_the_call(clip, options, cause):
    with pytest.raises(synth.SynthError, match=cause):
        synth.windows(clip, **options)


def test_the_manual_s_first_example_runs(dataset, capsys):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "samples.md").read_text(), re.DOTALL)[1]
    exec(example.replace('"data"', repr(str(dataset))))
    assert "[32, 5, 256, 192]) torch.Size([32, 17, 2])" in capsys.readouterr().out


def test_what_is_not_clips_with_events_is_refused(clip):
    for clips, cause in [("data", "synth.open"), ([], "no clips"), (dataclasses.replace(clip, events=None), "events")]:
        with pytest.raises(synth.SynthError, match=cause):
            synth.windows(clips)
