"""Tests that `test_kernels.py` runs in Numba's simulator, and on a real GPU if there is one."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from gpu_scenes import SIZE, all_kinds, every_kernel, request_of

import synth
from synth import clip_makers
from synth.cpu_clips import make_on_cpu
from synth.doctor import batches as doctor_batches
from synth.doctor import report
from synth.doctor.agreement import disagreements
from synth.doctor.batches import differing_fields
from synth.doctor.trials import Trial
from synth.gpu import owner as owners
from synth.gpu.batches import DeviceBatch, HostBatch, UnsortedDeviceBatch, with_events_unpacked
from synth.gpu.owner import GpuOwner
from synth.gpu.planning import plan_request
from synth_core import cuda_backend
from synth_core.backend import CPU
from synth_core.clip import PATH_OF_FIELD
from synth_core.devices import get_backend
from synth_core.draws import Draws
from synth_core.events import UnsortedEvents, events_to_host, join_events
from synth_core.gpu.plan import Plan
from synth_core.gpu.running import Runner
from synth_core.tiles import tile_grid
from synth_emulators.config import SensorConfig, draw_sensor
from synth_emulators.kernels.gpu import sensing
from synth_emulators.native import NativeEmulator
from synth_renderers.gpu.optics import plan_optics
from synth_renderers.optics import Optics

GPU = get_backend("cuda")
BUSY, CROWD = "standard, in two blocks", "three people through a lens"
ROUNDED_FIELDS = {"gray", "events", "flow", "flow_valid", "depth", "parts", "instances", "person_box"}
ROUNDED_FIELDS |= {"silhouette", "bare_silhouette", "joints_visible", "landmarks_visible"}
ON_GPU = SIZE | {"device": "cuda", "workers": 1, "render.rate_hz": 60, "camera.path": "orbit"}


@pytest.fixture(autouse=True)
def dirty_memory(monkeypatch):
    """New memory is full of bytes that differ every time, so a kernel that reads what none has written is found."""
    empty, rng = cuda_backend.CudaBackend.empty, np.random.default_rng(0)

    def dirty(backend, shape, dtype):
        tensor = empty(backend, shape, dtype)
        if tensor.numel():
            tensor.view(-1).view(torch.uint8).fill_(int(rng.integers(1, 256)))
        return tensor

    monkeypatch.setattr(cuda_backend.CudaBackend, "empty", dirty)


def on_host(clip):
    return with_events_unpacked(clip).numpy()


def made(requests, kind=DeviceBatch):
    """The clips of some requests, in one batch."""
    owner = GpuOwner(GPU, requests.__getitem__)
    return [on_host(clip) for _, clips in owner.make(map(owner.plan, range(len(requests))), kind) for clip in clips]


@functools.cache
def alone(name):
    return made([all_kinds()[name]])[0]


def on_cpu(request):
    return make_on_cpu(request.config, request.scenes, request.plugins, request.view)[0]


def assert_same(clip, other):
    assert clip.backend == other.backend == "cuda" and clip.params == other.params
    assert differing_fields(clip, other) == []


def assert_agrees(clip, reference):
    assert (clip.backend, reference.backend) == ("cuda", "cpu")
    assert disagreements(reference, clip) == []
    assert {name.removeprefix("others_") for name in differing_fields(clip, reference)} <= ROUNDED_FIELDS
    for name in PATH_OF_FIELD:
        if reference[name] is not None:
            assert clip[name].dtype == reference[name].dtype, name
    if reference.events is not None:  # Their times agree too, and not just their label intervals.
        assert (np.diff(clip.events["t"]) >= 0).all()
        edges_us, size = np.arange(0, clip.t_us[-1] + 5001, 5000), (clip.height, clip.width)
        ours, expected = (synth.count_frames(own.events, edges_us, size) for own in (clip, reference))
        assert (ours - expected).clip(0).sum() <= 0.02 * expected.sum()


@pytest.mark.parametrize("name", all_kinds())
def test_a_clip_agrees_with_the_cpu_s(name):
    assert_agrees(alone(name), on_cpu(all_kinds()[name]))


def test_those_clips_cover_every_kernel_several_tiles_and_several_people(monkeypatch):
    launched, compiled = set(), cuda_backend.compiled
    monkeypatch.setattr(cuda_backend, "compiled", lambda *key: launched.add(key[0]) or compiled(*key))
    made(list(all_kinds().values()))
    assert launched == every_kernel()
    assert min(tile_grid(alone(BUSY).height, alone(BUSY).width)) >= 3
    assert np.unique(alone(CROWD).instances).tolist() == [0, 1, 2, 3]
    assert all(len(alone(name).events) > 150 for name in all_kinds() if alone(name).events is not None)
    assert 0 < alone("joints alone").joints_visible.mean() < 1


def test_a_standard_clip_agrees_with_the_cpu_s_at_its_full_size():
    size = {"clip.width": 256, "clip.height": 256, "clip.frames": 6}
    request = request_of({"preset": "standard"} | size)
    assert_agrees(made([request])[0], on_cpu(request))


@pytest.mark.parametrize("kind", [DeviceBatch, UnsortedDeviceBatch, HostBatch])
def test_a_batch_gives_exactly_the_clips_of_one_at_a_time(kind):
    names = [*reversed(all_kinds()), CROWD]
    for name, clip in zip(names, made([all_kinds()[name] for name in names], kind), strict=True):
        assert_same(clip, alone(name))


def test_a_round_that_is_drawn_in_parts_gives_the_same_clip(monkeypatch):
    expected = alone(BUSY)
    monkeypatch.setattr("synth_renderers.gpu.renderer._SAMPLED_PIXELS", 5 * expected.width * expected.height)
    assert_same(made([all_kinds()[BUSY]])[0], expected)


@pytest.mark.parametrize("kind", [DeviceBatch, HostBatch])
@pytest.mark.parametrize(("spare_events", "made_again"), [(0, []), (-1, [BUSY]), (-5000, [BUSY])])
def test_a_full_event_buffer_loses_nothing(kind, spare_events, made_again):
    asked = []
    owner = GpuOwner(GPU, lambda name: asked.append(name) or all_kinds()[name])
    tight = owner.limits._replace(most_events=len(alone(BUSY).events) + spare_events)
    planned = [plan_request(name, all_kinds()[name], tight) for name in (CROWD, BUSY, CROWD)]
    for own, (clip,) in owner.make(planned, kind):
        assert_same(on_host(clip), alone(own.key))
    assert asked == made_again


@pytest.mark.parametrize("kind", [DeviceBatch, HostBatch])
def test_events_that_one_sort_cannot_take_are_sorted_in_several(kind):
    owner = GpuOwner(GPU, all_kinds().get)
    owner.limits = owner.limits._replace(most_events=len(alone(BUSY).events) + 1)
    for own, (clip,) in owner.make(map(owner.plan, ["a lively place", CROWD, BUSY, CROWD]), kind):
        assert_same(on_host(clip), alone(own.key))


@pytest.mark.parametrize("limit", [{"most_events": 100}, {"work_bytes": 1000}, {"held_bytes": 1000}])
def test_the_cpu_makes_what_does_not_fit_and_says_so(limit, caplog):
    owner = GpuOwner(GPU, all_kinds().get)
    owner.limits = owner.limits._replace(**limit)
    ((_, (clip,)),) = owner.make([owner.plan(CROWD)], DeviceBatch)
    assert clip.backend == "cpu" and clip.gray.device == GPU.device and "made on the CPU" in caplog.text
    assert differing_fields(clip.numpy(), on_cpu(all_kinds()[CROWD])) == []


@pytest.mark.filterwarnings("ignore:invalid value")
def test_what_the_cpu_refuses_is_refused(monkeypatch):
    request = all_kinds()[CROWD]
    (scene,) = request.scenes
    negative = replace(scene, lighting=replace(scene.lighting, flicker_depth=3, flicker_hz=7))
    with pytest.raises(synth.SynthError, match="negative value"):
        made([replace(request, scenes=[negative])])
    monkeypatch.setattr(owners, "MOST_EVENTS_IN_A_CLIP", 100)
    with pytest.raises(synth.SynthError, match="more than the limit"):
        made([request])


def test_a_caller_s_autocast_does_not_reach_the_renderer():
    expected = alone("blend shapes")
    with torch.autocast(GPU.device.type):
        assert_same(made([all_kinds()["blend shapes"]])[0], expected)


@pytest.mark.parametrize("blur_px", [0, 0.7, 20])
def test_blur_and_vignetting_agree_with_the_cpu_s(blur_px):
    (scene,) = request_of({"clip.width": 37, "camera.blur_px": blur_px, "camera.vignetting": 0.3}).scenes
    optics, plan = Optics(scene, scene.cameras[0]), Plan()
    frames = np.random.default_rng(0).random((3, scene.cameras[0].height, 37), np.float32)
    on_gpu = GPU.put(frames)
    plan_optics(plan, plan.steps, optics, plan.on_device(on_gpu))
    Runner(GPU).run([plan.finish()], [{}])
    np.testing.assert_allclose(on_gpu.cpu(), optics.apply(frames), atol=1e-5)


@pytest.mark.parametrize("share_of_tiles", [None, 0.3])
def test_the_emulator_alone_agrees_with_the_cpu_s(share_of_tiles):
    noisy = SensorConfig(name="dvxplorer", shot_hz=50, threshold_on=0.05, refractory_us=20, label_noise=True)
    size, t_us = (50, 75), np.arange(7) * 3000
    frames = np.exp(np.random.default_rng(0).normal(-1, 0.6, (7, *size))).astype(np.float32)
    tiles = (np.random.default_rng(1).random((7, *tile_grid(*size))) < (share_of_tiles or 0)).astype(np.uint8)

    def emulated(backend):
        emulator = NativeEmulator(draw_sensor(noisy, Draws(0)), *size, backend)
        blocks = [
            emulator.push(backend.put(frames[part]), t_us[part], backend.put(tiles[part]) if share_of_tiles else None)
            for part in (slice(3), slice(3, 7))
        ]
        return events_to_host(join_events([*blocks, emulator.finish()]))

    expected, ours = emulated(CPU), emulated(GPU)
    assert len(expected) > 10 * size[0] * size[1], "the buffer must have had to grow"
    assert len(set(ours.tolist()) ^ set(expected.tolist())) <= 0.01 * len(expected)


def helper_processes():
    return [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]


def test_helpers_write_the_files_that_one_process_writes(monkeypatch, tmp_path):
    config = ON_GPU | {"n": 4, "n_test": 1, "camera.rig": "stereo"}
    by_one = synth.generate(config, tmp_path / "one")
    assert_agrees(
        synth.open(by_one, view=1)[3], synth.render(synth.sample_scene(config, 3), ON_GPU | {"device": "cpu"}, 1)
    )

    monkeypatch.setattr(clip_makers, "encode_clip", None)  # This process can now neither write nor plan.
    monkeypatch.setattr("synth.gpu.planning._plan", None)
    monkeypatch.setattr("synth.gpu.feed.MOST_CLIPS_IN_A_BATCH", 2)  # So mailboxes are used again.
    monkeypatch.setattr("synth.workers.gpu_count", lambda: 1)
    helped = synth.generate(config | {"workers": 2}, tmp_path / "helped")
    files = [path.relative_to(by_one) for path in by_one.rglob("*.h5")]
    assert len(files) == 10 and all((by_one / file).read_bytes() == (helped / file).read_bytes() for file in files)
    assert not helper_processes()


def test_a_stream_gives_the_same_clips_however_it_is_made(monkeypatch):
    monkeypatch.setattr("synth.gpu.feed.MOST_CLIPS_IN_A_BATCH", 2)
    monkeypatch.setattr("synth.gpu.feed._MOST_CLIPS_WITH_NO_HELPER", 3)
    expected = list(itertools.islice(synth.stream(ON_GPU), 8))
    assert expected[0].gray.device == expected[0].pose.device == expected[0].events["t"].device == GPU.device
    assert_agrees(expected[0].numpy(), next(iter(synth.stream(ON_GPU | {"device": "cpu"}))).numpy())

    helped = iter(synth.stream(ON_GPU | {"workers": 2}, start=1, sort_events=False))
    clips = list(itertools.islice(helped, 7))
    for clip, other in zip(clips, expected[1:], strict=True):
        assert isinstance(clip.events, UnsortedEvents)
        assert_same(clip.numpy(), other.numpy())
        bins = [synth.binary_bins(own.events, own.t_us, (own.height, own.width)) for own in (clip, other)]
        assert torch.equal(*bins)
    (helper,) = helper_processes()
    assert not any("libtorch" in mapped.path for mapped in helper.memory_maps())
    del helped
    assert not helper_processes()


def test_a_stream_that_a_gpu_has_no_kernels_for_says_so_once(caplog):
    class Gray:
        def __init__(self, scene, camera):
            self.render = lambda t_s: np.ones((len(t_s), camera.height, camera.width), np.float32)

    clips = list(itertools.islice(synth.stream(ON_GPU, plugins=synth.Plugins(renderer=Gray)), 2))
    assert [(clip.backend, clip.gray.device) for clip in clips] == [("cpu", GPU.device)] * 2
    assert caplog.text.count("your own renderer") == 1


def test_a_sweep_s_cells_that_share_a_rendering_get_their_own_clips(tmp_path):
    config, levels = ON_GPU | {"n_test": 2, "sensor.label_noise": True}, [0.1, 30]
    synth.sweep(None, {"sensor.shot_hz": levels}, config, tmp_path, keep=True)
    cells = sorted(path.parent for path in tmp_path.rglob("dataset.json"))
    for cell, level in zip(cells, levels, strict=True):
        own = config | {"sensor.shot_hz": level}
        clip = synth.open(cell, "test")[1]
        assert clip.backend == "cuda"
        assert differing_fields(clip, synth.render(synth.sample_scene(own, 1, "test"), own)) == []


def test_a_trainer_takes_unsorted_clips_from_its_own_process_beside_stored_ones(monkeypatch, tmp_path):
    keys = {"clip.width": 64, "clip.height": 64, "clip.frames": 4, "render.rate_hz": 60}
    data = synth.generate(keys | {"n": 4, "n_test": 0, "device": "cpu", "workers": 1}, tmp_path / "data")
    started, start = [], UnsortedDeviceBatch.__init__
    monkeypatch.setattr(UnsortedDeviceBatch, "__init__", lambda *own: started.append(own) or start(*own))
    monkeypatch.setattr(cuda_backend.CudaBackend, "sorted", None)
    settings = keys | {"device": "cuda", "model": {"side_px": 64, "flow_width": 4, "intervals": 2}}
    settings["train"] = {"steps": 2, "batch": 2, "workers": 0, "validation_clips": 2}
    for name, sources in {"alone": {"data": "stream"}, "mixed": {"data": data, "mix": "stream"}}.items():
        started.clear()
        run = synth.train("flownet", out=tmp_path / name, size="small", settings=settings, **sources)
        assert started and synth.load(run)


@pytest.fixture
def doctor(cli, monkeypatch):
    """Runs `synth doctor` on two small clips."""
    requests = {name: all_kinds()[name] for name in (CROWD, "joints alone")}
    trials = [Trial(name, request.config, *request.scenes) for name, request in requests.items()]
    monkeypatch.setattr(report, "sample_trials", lambda: trials)
    monkeypatch.setattr(report.machine, "optional_parts", dict)
    monkeypatch.setattr(doctor_batches, "TIMED_CLIPS", 2)
    return lambda: cli("doctor")


def test_the_doctor_passes_a_sound_gpu(doctor):
    status, said = doctor()
    assert status == 0 and "agrees with the CPU" in said and "the same as one at a time" in said, said


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("no sensor", "events: 0 in place of"),
        ("no kernels", "no kernel image"),
        ("no memory", "too little free memory"),
        ("batches differ", "gray changed in a batch"),
    ],
)
def test_the_doctor_finds_a_faulty_gpu(doctor, monkeypatch, fault, finding):
    run = Runner.run

    def faulty_run(runner, programs, outputs):
        if fault == "no kernels":
            raise RuntimeError("no kernel image")
        lost = {"no sensor": sensing.sense_pixel.name, "batches differ": len(programs) > 1 and "gray_pixel"}.get(fault)
        kept = [{key: jobs for key, jobs in own.launches.items() if key.kernel.name != lost} for own in programs]
        run(runner, [replace(own, launches=launches) for own, launches in zip(programs, kept)], outputs)

    monkeypatch.setattr(Runner, "run", faulty_run)
    if fault == "no memory":
        monkeypatch.setattr(cuda_backend.CudaBackend, "free_bytes", lambda _: 100_000)
    status, said = doctor()
    assert status == 1 and finding in said, said
