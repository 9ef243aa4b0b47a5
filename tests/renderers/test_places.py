import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import synth
from synth import Backdrop, Box, Camera, Glow, Lens, Lighting, Pattern, Scene, SynthError, Trajectory, look_at
from synth.sampling.props import model_files
from synth.sampling.props.prop import lathe, sphere
from synth_motions.supports import seat_under
from synth_renderers.frame_rates import high_rate_moments
from synth_renderers.native import NativeRenderer

from support import SMALL, STILL_PLACE, clip_of, labels_of, scene_of

FLAT = Lighting(ambient=1.0, lamps=np.zeros((0, 4)))
GRAY = (Pattern(albedo=0.4, contrast=0.0),)
EMPTY = {"scene.people": 0, "clip.width": 96, "clip.height": 96}


def film(scene, t_s):
    """With no lens blur."""
    return NativeRenderer(scene, scene.cameras[0]).render(np.asarray(t_s, float))


def camera_at(position, target, size=64):
    lens = Lens.from_intrinsics([size, size, (size - 1) / 2, (size - 1) / 2])
    return Camera(size, size, lens, Trajectory.from_matrices(look_at(position, target)))


def plain_scene(props=(), people=(), **more):
    cameras = [camera_at([0, 1.5, 4], [0, 0.3, 0])]
    return Scene(people, cameras, Box((0, 2, 0), (14, 4, 14), patterns=GRAY), props, **{"lighting": FLAT} | more)


def ideal_event_count(frames):
    levels = np.log(frames + 0.01)
    reference, count = levels[0].copy(), 0
    for level in levels[1:]:
        steps = np.trunc((level - reference) / 0.2)
        reference += 0.2 * steps
        count += np.abs(steps).sum()
    return count


def finely_filmed(scene, t_s):
    """At four times the size, and averaged down."""
    camera = scene.cameras[0]
    K = camera.lens.K * [[4], [4], [1]] + [[0, 0, 1.5], [0, 0, 1.5], [0, 0, 0]]
    fine = replace(camera, width=4 * camera.width, height=4 * camera.height, lens=Lens(K))
    frames = film(replace(scene, cameras=[fine]), t_s)
    return frames.reshape(len(t_s), camera.height, 4, camera.width, 4).mean((2, 4))


def test_textures_give_the_events_of_a_finer_render():
    busy = EMPTY | {"camera.path": "orbit", "scene.props": 0, "scene.plain_share": 0, "scene.outdoor_share": 0}
    scenes, t_s = [scene_of(busy, index) for index in range(6)], np.arange(20) / 60
    ours, fine = (sum(ideal_event_count(way(scene, t_s)) for scene in scenes) for way in (film, finely_filmed))
    assert ours / fine == pytest.approx(1, abs=0.15)


def test_a_texture_that_is_too_fine_to_see_makes_no_false_events():
    """Stripes a third of a pixel wide would alias, on the floor above all."""
    room = Box((0, 2, 0), (14, 4, 14), patterns=(Pattern("stripes", 1, contrast=0.5, tile_m=0.1),))
    t_s = np.linspace(0, 1, 40)
    path = Trajectory.from_matrices(look_at(np.c_[0.2 * t_s, 1 + 0 * t_s, 4 - 0.2 * t_s], [0, 0.5, 0]), t_s)
    scene = replace(plain_scene(), room=room, cameras=[replace(camera_at([0, 1, 4], [0, 0, 0]), trajectory=path)])
    assert ideal_event_count(film(scene, t_s)) <= ideal_event_count(finely_filmed(scene, t_s))


def test_boxes_out_of_order_keep_their_soft_edges():
    """The post is in front of the wall, though the wall's centre is nearer."""
    post = Box((1.5, 1, 0.2), (0.03, 2, 0.03), patterns=(Pattern(albedo=0.05, contrast=0.0),))
    wall = Box((0, 1, 0), (5, 2, 0.1), patterns=GRAY)
    with_post, without = (film(plain_scene(props), [0])[0, 14] for props in ([post, wall], [wall]))
    width_px = (without - with_post).sum() / (0.85 * (0.4 - 0.05))
    assert width_px == pytest.approx(64 * 0.03 * (1 + 1.5 / 3.8) / 3.8, rel=0.15)


def test_about_half_of_the_walls_are_plain():
    scenes = [scene_of(EMPTY | {"scene.props": 0, "scene.outdoor_share": 0}, index) for index in range(40)]
    assert 12 <= sum(scene.room.pattern(2).contrast <= 0.04 for scene in scenes) <= 28


def test_a_soft_shadow_is_wider_and_fainter():
    scene = plain_scene(people=scene_of(SMALL).people)
    lamps = np.array([[3.0, 3, 0, 0]])
    lit, hard, soft = (
        film(replace(scene, lighting=Lighting(1.0, lamps, shadow_depth=depth, shadow_softness=softness)), [0])
        for depth, softness in [(0, 0), (0.5, 0), (0.5, 0.3)]
    )
    assert (hard / lit).min() < (soft / lit).min() - 0.05
    assert (soft < 0.99 * lit).sum() > 1.5 * (hard < 0.99 * lit).sum() > 0


def test_the_reflection_lies_where_a_mirror_would_show_the_person():
    scene = plain_scene(people=scene_of(SMALL | {"motion.include": "*_box_*"}).people)
    scene = replace(scene, cameras=[camera_at([0, 1.5, 4], [0, 0, 0], 96)])
    change = np.abs(film(replace(scene, floor_gloss=0.5), [0]) - film(scene, [0]))[0]
    views = scene.cameras[0].views(np.zeros(1))
    mirrored_trunk = scene.people[0].poses(np.zeros(1)).joints[:, [0, 3, 6]] * [1, -1, 1]
    x, y = views.to_pixels(views.to_camera(mirrored_trunk))[0].round().astype(int).T
    assert (change[y, x] > 0.6 * change.max()).all() and 0.02 < (change > 0).mean() < 0.15
    assert not change[labels_of(scene, [0]).depth[0] > 9].any()


@pytest.mark.parametrize("glow", [Glow(flicker_depth=0.5, flicker_hz=7), Glow(picture_s=0.2), Glow(1, 0, 0, 9, 0.5)])
def test_a_glowing_box_changes_and_nothing_else_does(glow):
    scene = plain_scene([Box((0.5, 1, 0), (1, 0.6, 0.01), patterns=(Pattern("clutter", contrast=0.6),), glow=glow)])
    frames = film(scene, np.arange(8) / 20)
    on_box = labels_of(scene, [0]).depth[0] != labels_of(plain_scene(), [0]).depth[0]
    changes = np.ptp(frames, axis=0) > 0.004  # one gray level
    assert changes[on_box].mean() > 0.9 and not changes[cv2.dilate(on_box.astype(np.uint8), np.ones((3, 3))) == 0].any()


def test_a_still_camera_s_shortcut_misses_no_shadow_reflection_or_screen():
    config = {"camera.path": "static", "scene.screen_share": 0.7, "scene.props": 20, "scene.glossy_share": 1}
    scene, t_s = scene_of(SMALL | config | {"scene.outdoor_share": 0, "camera.fill": 0.5}), np.arange(4) / 4
    np.testing.assert_allclose(film(scene, t_s), np.concatenate([film(scene, [t]) for t in t_s]), atol=2e-3)


@pytest.mark.parametrize(("z_m", "rate_hz"), [(0, 1600), (6, 120)])
def test_a_lamp_s_flicker_is_resolved_only_while_it_is_in_view(z_m, rate_hz):
    scene = plain_scene([Box((0, 1, z_m), (0.2, 0.2, 0.2), glow=Glow(flicker_depth=0.5))])
    assert 1e6 / np.diff(high_rate_moments(scene, scene.cameras[0], None, 0.6).t_us).mean() == pytest.approx(
        rate_hz, rel=0.02
    )


def test_moving_props_make_events_and_flow_and_still_ones_none():
    still = EMPTY | SMALL | {"scene.people": 0, "camera.path": "static", "sensor": "ideal", "scene.props": 20}
    quiet, lively = clip_of(still | STILL_PLACE), clip_of(still | STILL_PLACE | {"scene.moving_share": 1})
    assert len(quiet.events) == 0 < len(lively.events) and not quiet.flow.any() and lively.flow.any()


def test_round_solids_are_closed_and_face_outwards():
    assert trimesh.Trimesh(*lathe([1, 1], [0, 2], 64)).volume == pytest.approx(2 * np.pi, rel=0.01)
    assert trimesh.Trimesh(*sphere(1.0)).is_volume


def solid_points(scene, t_s):
    """The corners of the props, and the vertices of the meshes wherever they move."""
    signs = np.array(np.meshgrid([-1, 1], [-1, 1], [-1, 1])).reshape(3, -1).T
    points = [Rotation.from_euler("y", box[6]).apply(signs * box[3:6]) + box[:3] for box in scene.boxes[1:]]
    for mesh in scene.meshes:
        points += [mesh.vertices @ T[:3, :3].T + T[:3, 3] for T in mesh.trajectory.matrices(t_s)]
    return np.vstack(points)


@pytest.mark.parametrize("index", range(8))
def test_props_stay_in_the_room_and_clear_of_people_cameras_and_the_line_of_sight(index):
    config = {"scene.props": 24, "scene.moving_share": 0.3, "scene.outdoor_share": index % 2, "scene.seats": False}
    scene, t_s = scene_of(SMALL | config | {"clip.frames": 17}, index), np.linspace(0, 1, 5)
    points = solid_points(scene, t_s)
    above_floor = points.clip([-np.inf, 0.01, -np.inf])  # A bush is partly sunk.
    assert (np.abs(above_floor - scene.room.centre_m) < np.divide(scene.room.size_m, 2)).all()
    visited = np.vstack([*scene.people[0].poses(t_s).joints, scene.cameras[0].views(t_s).positions])
    assert np.linalg.norm(points[:, None] - visited, axis=2).min() > 0.25
    alone = replace(scene, props=(), meshes=())
    assert np.array_equal(labels_of(scene, t_s).silhouette, labels_of(alone, t_s).silhouette)


def test_a_place_survives_its_file_and_the_camera_s_speed(tmp_path):
    config = SMALL | {"scene.props": 20, "scene.outdoor_share": 1, "scene.moving_share": 0.3, "scene.screen_share": 0.3}
    scene, fast = (scene_of(config | {"camera.path": "orbit", "camera.speed": speed}) for speed in (1, 3))
    assert scene.meshes and any(box.glow for box in scene.props)
    synth.save_scene(tmp_path / "scene.npz", scene)
    for other in (synth.load_scene(tmp_path / "scene.npz"), replace(fast, cameras=scene.cameras)):
        np.testing.assert_array_equal(film(other, [0, 0.1]), film(scene, [0, 0.1]))


def test_whoever_sits_gets_a_stool():
    from synth.sampling.action import Action
    from synth.sampling.room import seats_for

    pose = np.zeros((1, 24, 3))
    pose[0, [1, 2], 0], pose[0, [4, 5], 0] = -np.pi / 2, np.pi / 2
    ankle_height_m = synth.Person.from_smpl(pose, np.zeros(3)).poses(np.zeros(1)).joints[0, 7, 1]
    sitter = Action.trace(synth.Person.from_smpl(pose, [0, 0.08 - ankle_height_m, 0]).moved(1, 2, 70), 1.0)
    (stool,) = seats_for([sitter, Action.trace(scene_of({"motion.include": "*_walk_*"}).people[0], 1.0)])
    top, hips = stool.boxes[0], sitter.joints[0, 1:3].mean(0)
    assert np.abs(np.subtract(top.centre_m, hips)[::2]).max() < 0.01 and 0.05 < hips[1] - top.centre_m[1] < 0.15
    assert top.heading_rad == seat_under(sitter.joints).heading_rad


@pytest.mark.parametrize(("target", "column"), [((0, 1.6, 1), 128), ((-1, 1.6, 0), 192), ((1, 1.6, 1), 96)])
def test_a_panorama_is_seen_in_its_directions_and_not_mirrored(tmp_path, target, column):
    panorama = np.full((128, 256), 60, np.uint8)
    panorama[52:56, column + 6 : column + 10] = 255  # 14 degrees up, and 11.25 to the right
    cv2.imwrite(path := str(tmp_path / "sky.png"), panorama)
    scene = replace(plain_scene(backdrop=Backdrop(path, radiance=0.1)), cameras=[camera_at([0, 1.6, 0], target)])
    y, x = np.nonzero(film(scene, [0])[0] > 1)
    right, up = np.radians([11.25, 14.06])
    assert (x.mean(), y.mean()) == pytest.approx(
        31.5 + 64 * np.array([np.tan(right), -np.tan(up) / np.cos(right)]), abs=0.7
    )


def test_panoramas_come_from_a_folder_and_other_images_are_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((32, 64), 90, np.uint8))
    config = SMALL | {"scene.panoramas": str(tmp_path), "scene.panorama_share": 1}
    assert scene_of(config).backdrop.image == str(tmp_path / "a.png")
    cv2.imwrite(str(tmp_path / "b.png"), np.zeros((48, 64), np.uint8))
    with pytest.raises(SynthError, match="png is 64x48"):
        scene_of(config)


def write_gltf(folder, shape):
    for name, data in trimesh.exchange.gltf.export_gltf(trimesh.Scene(shape), merge_buffers=True).items():
        (folder / name).write_bytes(data)
    return folder / "model.gltf"


@pytest.mark.parametrize("suffix", ["obj", "glb", "gltf"])
@pytest.mark.parametrize(("scale", "height_m"), [(1, 0.8), (1000, 1)])
def test_the_user_s_models_stand_among_the_props(tmp_path, suffix, scale, height_m):
    shape = trimesh.creation.box(np.array([0.4, 0.8, 0.2]) * scale)
    write_gltf(tmp_path, shape) if suffix == "gltf" else shape.export(tmp_path / f"crate.{suffix}")
    scene = scene_of(SMALL | STILL_PLACE | {"scene.models": str(tmp_path), "scene.model_share": 1, "scene.props": 3})
    model = trimesh.Trimesh(scene.meshes[0].vertices, scene.meshes[0].faces)
    np.testing.assert_allclose(model.bounds, np.array([[-0.25, 0, -0.125], [0.25, 1, 0.125]]) * height_m, atol=1e-6)
    assert model.is_volume


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_a_model_reads_no_file_outside_its_folder(tmp_path, way):
    (folder := tmp_path / "models").mkdir()
    path = write_gltf(folder, trimesh.creation.box())
    tree = json.loads(path.read_text())
    outside = (folder / tree["buffers"][0]["uri"]).rename(tmp_path / "outside.bin")
    (folder / "link.bin").symlink_to(outside)
    tree["buffers"][0]["uri"] = {"relative": "../outside.bin", "absolute": str(outside), "link": "link.bin"}[way]
    path.write_text(json.dumps(tree))
    with pytest.raises(SynthError, match="outside its folder"):
        model_files.read_model(path)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.obj", "", "0 triangles"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 nan 0\nf 1 2 3\n", "not finite"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", "damaged"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\n" + "f 1 2 3\n" * 50_001, "50,001 triangles"),
        ("a.glb", "nonsense", "damaged"),
        ("a.gltf", "{", "damaged"),
        ("a.txt", "", "not a folder with models"),
    ],
    ids=range(7),
)
def test_a_bad_model_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(SynthError, match=cause):
        scene_of({"scene.models": str(tmp_path)})
