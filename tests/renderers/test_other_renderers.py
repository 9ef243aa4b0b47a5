import os
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.ndimage

import synth
from synth import Lighting, Outfit, Pattern
from synth.sampling.props.prop import sphere
from synth_renderers.filming import check_renderer

from support import DAVIS, SMALL, STILL_PLACE, clip_of, labels_of, radiance_of, scene_of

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


@pytest.mark.parametrize("lens", [{}, DAVIS])
def test_the_outline_agrees_with_the_silhouette(renderer, lens):
    scene = scene_of({"camera.path": "orbit", "camera.fill": 1, "motion.include": "*_box_*", "scene.props": 0} | lens)
    black, white = (Pattern("noise", 0, albedo, 0.0, 1.0) for albedo in (0.0, 0.9))
    outfit = Outfit(skin=0.9, hair=0.9, shoes=0.9, top=white, bottom=white, folds=0.0)
    scene = replace(
        scene,
        people=[replace(scene.people[0], outfit=outfit)],
        backdrop=None,
        floor_gloss=0.0,
        room=replace(scene.room, patterns=(black,)),
        lighting=Lighting(ambient=1.0, lamps=scene.lighting.lamps * [1, 1, 1, 0], shadow_depth=0.0),
    )
    silhouette = labels_of(scene, [0.3]).silhouette[0] > 0
    image = radiance_of(scene, [0.3], renderer)[0]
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
    config = TINY | {"camera.path": "orbit", "camera.speed": 3, "scene.brightness": 0.6, "scene.people": 2}
    own, native = synth.open(synth.generate(config | {"renderer": renderer, "n": 1}, tmp_path))[0], clip_of(config)
    assert np.array_equal(own.flow, native.flow) and len(own.events) > 0
    assert np.corrcoef(own.gray.ravel(), native.gray.ravel())[0, 1] > 0.9 and own.gray.mean() == pytest.approx(
        native.gray.mean(), rel=0.15
    )


def test_the_sky_a_screen_and_a_mesh_look_like_the_native_ones(renderer):
    config = {"scene.people": 0, "scene.outdoor_share": 1, "scene.props": 0, "scene.shadow": 0, "scene.brightness": 1}
    scene = scene_of(SMALL | config)
    camera = replace(
        scene.cameras[0], trajectory=synth.Trajectory.from_matrices(synth.look_at([0, 1.5, 3], [0, 1.5, 0]))
    )
    glow = synth.Glow(1.5, picture_s=1, phase_rad=1)
    screen = synth.Box(
        (0.5, 1.5, 0), (0.9, 0.9, 0.01), patterns=(Pattern("clutter", contrast=0.5, tile_m=4),), glow=glow
    )
    ball = synth.Mesh(sphere(0.4)[0] + [-0.5, 1.5, 0], sphere(0.4)[1], Pattern(albedo=0.8))
    scene = replace(scene, cameras=[camera], props=[screen], meshes=[ball])
    own, native = radiance_of(scene, [0.0], renderer), radiance_of(scene, [0.0])
    assert np.corrcoef(own.ravel(), native.ravel())[0, 1] > 0.95
    assert np.median(np.abs(own / native - 1)[0, :40]) < 0.1
    assert own[0, 48:].mean() == pytest.approx(native[0, 48:].mean(), rel=0.25)


def test_a_still_scene_gives_no_events(renderer):
    assert (
        len(
            clip_of(
                TINY
                | STILL_PLACE
                | {"renderer": renderer, "camera.path": "static", "motion.speed": 0, "sensor": "ideal"}
            ).events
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
