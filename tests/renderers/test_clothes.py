from dataclasses import replace

import numpy as np
import pytest
import torch

import synth
from synth import Cut, Outfit, Pattern
from synth_core.joints import JOINT
from synth_motions.body_files import load_body_model
from synth_renderers.garments.swing import SKIRT, swing_of
from synth_renderers.surfaces import person_surface

from support import SMALL, clip_of, labels_of, radiance_of, scene_of, warp_errors

CLOSE = {"camera.path": "static", "camera.fill": 1, "scene.props": 0, "motion.include": "*_run_*"}
DRESS = Cut(skirt=0.6, skirt_of_top=True, hair_piece="ponytail", hair_m=0.03)


def wearing(scene, **outfit):
    return replace(scene, people=[replace(person, outfit=replace(person.outfit, **outfit)) for person in scene.people])


@pytest.mark.parametrize("own_model", [False, True])
def test_clothes_widen_the_outline_and_leave_the_body_s_labels(smpl_file, own_model):
    config = CLOSE | {"clip.frames": 3, "clip.outputs": ["silhouette", "bare_silhouette"], "scene.people": 2}
    config |= {"body_model": smpl_file} if own_model else {}
    for index in range(5):
        dressed, painted = (clip_of(config | {"body.clothes": kind}, index) for kind in ("shaped", "painted"))
        assert all(
            np.array_equal(dressed[name], painted[name]) for name in ("pose", "betas", "joints3d", "landmarks3d")
        )
        assert np.array_equal(dressed.bare_silhouette, painted.silhouette)
        assert 1.05 < dressed.silhouette.sum() / painted.silhouette.sum() < 1.8
        assert (dressed.instances[painted.instances > 0] > 0).mean() > 0.985


@pytest.mark.parametrize("index", range(4))
def test_no_skin_shows_through_cloth(index):
    scene = scene_of(CLOSE | {"motion.include": ["*_run_*", "*_kick_*"]}, index)
    black = Pattern(albedo=0.01, contrast=0)
    outfit = Outfit(skin=0.9, top=black, bottom=black, sleeve=0.97, trouser=0.0, cut=DRESS, hair=0.01)
    scene = replace(scene, people=[replace(scene.people[0], outfit=outfit)], meshes=())
    scene = replace(scene, room=synth.Box(scene.room.centre_m, scene.room.size_m, patterns=(black,)), props=())
    scene = replace(scene, lighting=synth.Lighting(1.0, np.array([[0, 2, 0, 0.0]])))
    t_s = np.linspace(0, 1, 8)
    covered = [1 + JOINT[name] for name in ("pelvis", "spine1", "spine2", "left_hip", "right_hip", "left_shoulder")]
    on_cloth, radiance = np.isin(labels_of(scene, t_s).parts, covered), radiance_of(scene, t_s)
    inside = torch.nn.functional.max_pool2d(torch.tensor(~on_cloth).float(), 3, 1, 1).numpy() == 0
    assert inside.sum() > 2000 and radiance.max() > 0.5 and radiance[inside].max() < 0.3


def test_cloth_lags_swings_and_settles():
    t_s = np.arange(240) / 60
    transl = np.outer(0.5 - 0.5 * np.cos(np.pi * (t_s / 0.5).clip(0, 1)), [0.4, 0, 0])  # One step to the side.
    person = replace(synth.Person.from_smpl(np.zeros((240, 24, 3)), transl, fps=60), outfit=Outfit(cut=DRESS))
    sideways = swing_of(person)(t_s)[:, SKIRT, 0]
    assert sideways[12] < -0.3 and sideways[30:60].max() > 0.3 and np.abs(sideways[200:]).max() < 0.02


@pytest.mark.parametrize("index", range(4))
def test_no_vertex_pops(index):
    scene = replace(wearing(scene_of(CLOSE, index), cut=DRESS), meshes=())
    bare, dressed = (synth.Triangles(each).posed(np.arange(300) / 500)[0] for each in (wearing(scene, cut=None), scene))
    sharpest = [np.linalg.norm(np.diff(vertices, 2, axis=0), axis=2).max() for vertices in (bare, dressed)]
    assert sharpest[1] < 1.3 * sharpest[0]


def test_flow_follows_a_swinging_skirt():
    scene = scene_of(CLOSE | {"camera.path": "follow", "clip.frames": 3, "clip.fps": 30, "scene.brightness": 0.8})
    scene = wearing(scene, cut=DRESS, top=Pattern("blotches", albedo=0.3, contrast=0.6, tile_m=1.0))
    clip, bare = (
        synth.render(each, {"clip.outputs": ["gray", "silhouette", "flow"]})
        for each in (scene, wearing(scene, cut=None))
    )
    warped, unwarped = warp_errors(clip.gray[1], clip.gray[2], clip.flow[1])
    only_cloth = (clip.silhouette[1] > bare.silhouette[1]) & (clip.flow_valid[1] > 0)
    assert only_cloth.sum() > 300 and np.median(warped[only_cloth]) < 0.4 * np.median(unwarped[only_cloth])


def test_a_stored_clip_gives_its_clothes_and_meshes_back(tmp_path):
    clips = synth.open(synth.generate(SMALL | {"n": 6, "n_test": 0, "scene.people": [1, 2]}, tmp_path))
    for index, clip in enumerate(clips):
        flow, valid = clips.flow_between(index, 1, 2)
        assert (np.abs(flow - clip.flow[1]).max(-1) > 0.02).mean() < 0.001 and (
            valid != clip.flow_valid[1]
        ).mean() < 0.002
    assert len(next(iter(torch.utils.data.DataLoader(clips, 6))).to("cpu").cloth_swing) == 6


def test_the_default_wardrobe_is_varied_and_mostly_plain():
    people = [scene_of({"scene.props": 0, "motion.include": "*_box_00"}, index).people[0] for index in range(40)]
    outfits = [person.outfit for person in people]
    assert 0.5 < np.mean([outfit.top.contrast <= 0.05 for outfit in outfits]) < 0.95
    assert 0.05 < np.mean([outfit.cut.skirt > 0.25 for outfit in outfits]) < 0.45
    assert len({outfit.cut.hair_piece for outfit in outfits}) > 2
    for person in people[:12]:
        surface = person_surface(person)
        assert np.isfinite(surface.rest).all() and surface.rest[:, 1].min() >= person.body.vertices[:, 1].min() - 1e-6
        assert 0 <= surface.uv.min() <= surface.uv[..., 1].max() <= 1 and len(surface.faces) < 1.07 * len(
            load_body_model().faces
        )
