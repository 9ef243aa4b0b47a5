import contextlib
import os
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.ndimage

import synth
from synth_core.backend import CPU
from synth_renderers.filming import check_renderer, film, open_renderer
from synth_renderers.labels import Labels
from synth_renderers.scene import Pattern

from support import SMALL, clip_of, sample_of

TINY = SMALL | {"clip.width": 40, "clip.height": 32, "clip.frames": 2, "render.rate_hz": 45, "scene.props": 1}


@pytest.fixture(params=["native", "pyrender", "blender"])
def renderer(request):
    try:
        check_renderer(request.param)
    except synth.SynthError as error:
        if os.environ.get("SYNTH_TEST_ALL_RENDERERS"):
            raise
        pytest.skip(str(error))
    return request.param


def filmed(scene, renderer):
    with contextlib.closing(open_renderer(renderer, scene, CPU, 16)) as opened:
        return film(scene, opened, CPU, np.array([0.3]))[0]


def test_the_outline_agrees_with_the_silhouette(renderer):
    scene = sample_of({"camera.path": "orbit", "camera.fill": 1, "motion.include": "*_box_*", "scene.props": 0}).scene
    black, white = (Pattern("noise", 0, albedo, 0.0, 1.0) for albedo in (0.0, 0.9))
    outfit = replace(scene.looks.outfit, skin=0.9, hair=0.9, shoes=0.9, top=white, bottom=white, inner=None, folds=0.0)
    lighting = replace(
        scene.looks.lighting,
        ambient=1.0,
        brightness=1.0,
        lamps=scene.looks.lighting.lamps * [1, 1, 1, 0],
        shadow_depth=0.0,
    )
    scene = replace(scene, looks=replace(scene.looks, surfaces=[black] * 6, outfit=outfit, lighting=lighting))
    t_s = np.array([0.3])
    silhouette = (
        Labels(
            scene.performance.body, scene.boxes, scene.performance.poses(t_s), scene.camera.views(t_s), CPU
        ).silhouette[0]
        > 0
    )
    image = filmed(scene, renderer)
    image = (
        image ** (1 / 2.2) if renderer == "pyrender" else image
    )  # OpenGL averages its samples after the gamma curve.
    dark, light = np.median(image[~silhouette]), np.median(image[silhouette])
    outline = scipy.ndimage.binary_fill_holes(image > (dark + light) / 2)  # The face has dark features.
    assert (outline & silhouette).sum() / (outline | silhouette).sum() >= 0.97
    edge = scipy.ndimage.binary_dilation(outline, iterations=2) * ((image - dark) / (light - dark)).clip(0, 1)
    coverage = np.where(scipy.ndimage.binary_erosion(outline), 1, edge)
    assert np.linalg.norm(np.subtract(*map(scipy.ndimage.center_of_mass, (coverage, silhouette)))) < 0.2


def test_a_tiny_clip_looks_like_the_native_one_and_shares_its_labels(renderer, tmp_path):
    config = TINY | {"camera.path": "orbit", "camera.speed": 3, "scene.brightness": 0.6}
    own, native = synth.open(synth.generate(config | {"renderer": renderer, "n": 1}, tmp_path))[0], clip_of(config)
    assert np.array_equal(own.flow, native.flow) and len(own.events) > 0
    assert np.corrcoef(own.gray.ravel(), native.gray.ravel())[0, 1] > 0.9 and own.gray.mean() == pytest.approx(
        native.gray.mean(), rel=0.15
    )


def test_a_still_scene_gives_no_events(renderer):
    assert (
        len(
            clip_of(TINY | {"renderer": renderer, "camera.path": "static", "motion.speed": 0, "sensor": "ideal"}).events
        )
        == 0
    )


def test_a_missing_renderer_says_what_to_install(cli, tmp_path, monkeypatch):
    from synth_renderers.pyrender_renderer import import_pyrender

    import_pyrender.cache_clear()
    monkeypatch.setitem(sys.modules, "pyrender", None)
    monkeypatch.setenv("SYNTH_BLENDER_PYTHON", str(tmp_path / "python"))
    for name, wanted in (("pyrender", ".[pyrender]"), ("blender", "pip install bpy")):
        status, said = cli("generate", "--renderer", name, "--out", tmp_path / "data")
        assert status == 2 and wanted in said and not (tmp_path / "data").exists()
