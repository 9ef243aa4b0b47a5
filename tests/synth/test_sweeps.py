import csv
import html.parser
import shutil

import numpy as np
import pytest

import synth
from synth.config import as_layer
from synth.sweeps.grid import make_cells, parse_axes
from synth.sweeps.statistics import estimate

from support import SMALL, as_flags, clip_files, clip_of

CONFIG = SMALL | {"n": 5, "clip.width": 48, "clip.height": 48}
AXES = {"camera.speed": [0, 2], "sensor.shot_hz": [0, 20]}


def rows_of(folder, name="results.csv"):
    return list(csv.DictReader((folder / name).read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return synth.sweep(vary=AXES, config=CONFIG, out=tmp_path_factory.mktemp("sweep"), keep=True).parent


def test_cells_are_paired_and_equal_separate_runs(kept, tmp_path):
    cells = [synth.open(kept / "cells" / f"00{number}" / "data", "test") for number in range(4)]
    for clips in zip(*cells):
        plain = [
            clip.params
            | {
                "camera": clip.params["camera"] | {"speed": 0},
                "sensor": clip.params["sensor"] | {"shot_hz": 0},
                "render": 0,
            }
            for clip in clips
        ]
        assert plain[1:] == plain[:-1] and clips[0].params["camera"]["path"] != "static"
        assert all(
            np.array_equal(clip.gray[0], clips[0].gray[0]) and np.array_equal(clip.pose, clips[0].pose)
            for clip in clips
        )
    assert clip_files(synth.generate(cells[3].manifest["config"], tmp_path)) == clip_files(cells[3].folder)


def test_the_data_s_statistics_follow_the_axes(kept):
    means = {(row["metric"], int(row["cell"])): float(row["mean"]) for row in rows_of(kept, "summary.csv")}
    assert means["noise_percent", 1] > means["noise_percent", 0] and means["flow_px", 2] > 1.5 * means["flow_px", 0]
    assert len(rows_of(kept)) == 20 and {
        "model",
        "camera.speed",
        "sensor.shot_hz",
        "clip",
        "motion",
        "events_on_body_percent",
    } < {*rows_of(kept)[0]}
    assert {path.suffix for path in kept.glob("figures/flow_px-heat.*")} == {".png", ".pdf"}


def test_own_models_get_a_report_in_which_names_stay_text(tmp_path):
    name, labels = '=cmd|"<script>$\\frac$', ["joints3d", "flow"]

    def shifted(batch):
        return {"joints3d": batch.joints3d + 0.01, "flow": batch.flow}

    page = synth.sweep({name: shifted}, AXES, CONFIG, tmp_path, labels=labels).read_text("utf-8")
    rows = rows_of(tmp_path)
    assert {row["model"] for row in rows} == {f"'{name}"} and float(rows[0]["baseline_mpjpe_mm"]) > 0
    assert [float(rows[-1][key]) for key in ("mpjpe_mm", "epe_px")] == pytest.approx([10 * 3**0.5, 0], abs=0.01)
    parser, tags, texts = html.parser.HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed(page)
    assert (
        f"{name}\n(given the true start pose and true joints3d and true flow)" in texts
        and "script" not in dict(tags)
        and all(a["src"].startswith("data:") for tag, a in tags if tag == "img")
    )
    with pytest.raises(synth.SynthError, match="seed"):
        synth.sweep({name: shifted}, AXES, CONFIG | {"seed": 1}, tmp_path, labels=labels)


def test_a_model_in_a_file(tmp_path, cli):
    (tmp_path / "mine.py").write_text("def predict(batch):\n    return {'joints3d': batch.joints3d}\n")
    status, _ = cli(
        "sweep",
        "--model",
        f"{tmp_path / 'mine.py'}:predict",
        "--labels",
        "joints3d",
        "--vary",
        "sensor=ideal,v2e",
        "--out",
        tmp_path / "out",
        *as_flags(CONFIG),
    )
    assert status == 0 and [(row["sensor"], row["mpjpe_mm"]) for row in rows_of(tmp_path / "out")][4:6] == [
        ("ideal", "0.0"),
        ("v2e", "0.0"),
    ]


@pytest.mark.parametrize(
    ("axis", "message"),
    [("camera.sped=1,2", "camera.speed"), ("camera.speed=1,99", "99"), ("camera.speed", "KEY=A,B,C")],
)
def test_a_bad_axis_is_refused_before_any_work(tmp_path, cli, axis, message):
    status, said = cli("sweep", "--vary", axis, "--out", tmp_path / "out")
    assert status == 2 and message in said and not (tmp_path / "out").exists()


def test_axis_values_may_be_ranges_or_words():
    assert parse_axes(["a=[0, 1],2.5", "b=orbit, pan"]) == {"a": [[0, 1], 2.5], "b": ["orbit", "pan"]}


def test_intervals_resample_whole_motions():
    values = np.repeat(np.random.default_rng(0).normal(size=25), 40)
    mean, low, high = estimate(values, np.repeat(np.arange(25), 40))
    assert low < mean < high and high - low == pytest.approx(2 * 1.96 * values.std() / 5, rel=0.15)


def test_mask_damage():
    clean, ragged, holed, speckled = (
        clip_of({"preset": "silhouette", "mask": damage}).silhouette
        for damage in ({}, {"ragged_px": 1}, {"holes": 0.3}, {"speckle": 0.05})
    )
    assert 0.05 < (ragged != clean).sum() / clean.sum() < 0.6 and not ragged[:, :2, :2].any()
    assert (holed <= clean).all() and holed.sum() / clean.sum() == pytest.approx(0.7, abs=0.07)
    assert (speckled != clean).mean() == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("axes", [{"sensor": ["ideal", "imx636"]}, {"preset": ["standard", "mmhpsd"]}])
def test_a_config_object_varies_as_the_same_keys_in_a_dict_do(axes):
    keys = {"preset": "standard", "sensor": {"shot_hz": 1}, "camera.fill": 0.5}
    config = synth.Config(**keys).model_copy(update={"seed": 7})
    from_object, from_dict = (make_cells(axes, [as_layer(own)]) for own in (config, keys | {"seed": 7}))
    assert [cell.config.model_dump() for cell in from_object] == [cell.config.model_dump() for cell in from_dict]
    assert [cell.config.sensor.shot_hz for cell in from_object] == [1, 1]
    with pytest.raises(synth.SynthError, match="would be the same"):
        make_cells(axes, [config.model_dump()])


def test_an_interrupted_sweep_makes_only_the_cells_that_it_lacks(kept, tmp_path, caplog):
    copy = shutil.copytree(kept, tmp_path / "copy")
    (copy / "cells" / "002" / "scores.json").unlink()
    with caplog.at_level("INFO", "synth"):
        synth.sweep(vary=AXES, config=CONFIG, out=copy, keep=True)
    assert "Scored 1 cells, and found 3 done" in caplog.text and rows_of(copy) == rows_of(kept)


def test_a_model_whose_weights_changed_is_scored_again(tmp_path, cli):
    (tmp_path / "mine.py").write_text(
        "def predict(batch):\n"
        f"    offset_m = float(open({str(tmp_path / 'weights')!r}).read())\n"
        "    return {'joints3d': batch.joints3d[:, :1].expand_as(batch.joints3d) + offset_m}\n"
    )
    arguments = "--model", f"{tmp_path / 'mine.py'}:predict", "--vary", "seed=0", "--out", tmp_path / "out"
    errors_mm = []
    for offset_m in ("0", "5"):
        (tmp_path / "weights").write_text(offset_m)
        assert cli("sweep", *arguments, *as_flags(CONFIG | {"n": 1}))[0] == 0
        errors_mm.append(float(rows_of(tmp_path / "out")[0]["mpjpe_mm"]))
    assert errors_mm[0] < 1000 and errors_mm[1] > 7000


def test_a_model_sees_no_label_but_the_start_pose_unless_it_asks(tmp_path):
    config, batches = CONFIG | {"n": 1, "clip.depth": True, "clip.parts": True, "sensor.label_noise": True}, []

    def cheat(batch):
        batches.append(batch)
        return {"joints3d": batch.joints3d}

    with pytest.raises(synth.SynthError, match="--labels"):
        synth.sweep({"cheat": cheat}, {"seed": [0]}, config, tmp_path / "hidden")
    synth.sweep({"cheat": cheat}, {"seed": [0]}, config, tmp_path / "shown", labels=["joints3d"])
    hidden, shown = batches
    for name in ("joints3d", "joints2d", "pose", "transl"):
        assert hidden[name][:, 0].isfinite().all() and hidden[name][:, 1:].isnan().all()
    assert hidden.flow.isnan().all() and [*hidden.events[0]] == ["x", "y", "t", "p"]
    assert hidden.depth is hidden.parts is hidden.flow_valid is hidden.joints_visible is hidden.boxes is None
    assert {*hidden.params[0]} == {"sensor", "body_model"} and hidden.gray.any() and hidden.K.isfinite().all()
    assert shown.joints3d[:, 0].equal(hidden.joints3d[:, 0]) and shown.pose[:, 1:].isnan().all()
    for table in ("results.csv", "summary.csv"):
        assert "true joints3d" in rows_of(tmp_path / "shown", table)[0]["given"]


def test_a_second_sweep_on_one_folder_is_refused_while_the_first_runs(tmp_path):
    config, refusals = CONFIG | {"n": 1}, []

    def starts_another(batch):
        with pytest.raises(synth.SynthError, match="Another process") as refusal:
            synth.sweep(vary={"seed": [1]}, config=config, out=tmp_path)
        refusals.append(refusal)
        return {"joints3d": batch.joints3d.nan_to_num()}

    synth.sweep({"first": starts_another}, {"seed": [0]}, config, tmp_path)
    assert len(refusals) == 1 and [row["model"] for row in rows_of(tmp_path)] == ["first"]
