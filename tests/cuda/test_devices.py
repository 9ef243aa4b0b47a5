"""Choosing and sharing GPUs, with stand-ins for what torch says of them."""

import pickle
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data import DataLoader

import synth
from synth import streams
from synth.cluster import open_workers
from synth.config import make_config
from synth.gpu.feed import Made
from synth.training_sources import GeneratedSources
from synth.workers import Machine
from synth_core import cuda_backend, devices
from synth_training.devices import torch_device

from support import SMALL

SILHOUETTES = SMALL | {"clip.outputs": ["silhouette"], "device": "auto"}


@pytest.fixture
def machine(monkeypatch):
    """A machine with 16 cores and two working GPUs. A test changes what it likes."""
    state = SimpleNamespace(starts=True, count=2, capability=(9, 0), current=0, has_compiler=True)
    for name, stand_in in {
        "is_available": lambda: state.starts,
        "init": lambda: None,
        "device_count": lambda: state.count,
        "current_device": lambda: state.current,
        "get_arch_list": lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"],
        "get_device_capability": lambda gpu: state.capability,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(cuda_backend.cuda, "is_available", lambda: state.has_compiler)
    monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr("loky.cpu_count", lambda: 16)
    for name in ("CUDA_VISIBLE_DEVICES", "LOCAL_RANK", "SLURM_LOCALID"):
        monkeypatch.delenv(name, raising=False)
    devices.warn_of_unused_gpu.cache_clear()
    yield state
    devices.get_backend.cache_clear()


def test_a_working_gpu_is_taken_without_a_word(machine, caplog):
    assert devices.resolve_device("auto") == "cuda" == torch_device("auto").type and not caplog.text
    with pytest.raises(synth.SynthError, match="The last GPU is cuda:1"):
        devices.resolve_device("cuda:2")


@pytest.mark.parametrize(
    ("fault", "remedy", "trains_on"),
    [
        ("old driver", "update the driver", "cpu"),  # NVML still counts its GPUs.
        ("old GPU", "compute capability 6.1, and this torch needs 7.5", "cpu"),
        ("torch for CPUs", "Install a CUDA build", "cpu"),
        ("plain install", "not installed: pip install '.[cuda]'", "cuda"),
        ("no compiler", "NVVM", "cuda"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_explained(machine, monkeypatch, caplog, fault, remedy, trains_on):
    machine.starts = fault not in ("old driver", "torch for CPUs")
    machine.capability = (6, 1) if fault == "old GPU" else (7, 5)
    machine.has_compiler = fault != "no compiler"
    if fault == "torch for CPUs":
        monkeypatch.setattr(torch.version, "cuda", None)
    if fault == "plain install":
        monkeypatch.setitem(sys.modules, "numba_cuda", None)
    assert devices.resolve_device("auto") == "cpu" and torch_device("auto").type == trains_on
    assert caplog.text.count(remedy) == 1
    with pytest.raises(synth.SynthError) as refusal:
        devices.resolve_device("cuda")
    assert remedy in str(refusal.value)


def test_gpus_that_the_user_hid_are_not_missed(machine, monkeypatch, caplog):
    machine.starts = False
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.resolve_device("auto") == "cpu" == torch_device("auto").type and not caplog.text


@pytest.mark.parametrize(("workers", "owners", "helpers"), [(None, 2, 7), (6, 2, 2), (1, 1, 0)])
def test_one_process_owns_each_gpu_and_the_others_help(machine, workers, owners, helpers):
    assert (Machine("cuda", workers).slots, Machine("cuda", workers).helpers) == (owners, helpers)


@pytest.mark.parametrize(
    ("config", "plugins", "part"),
    [
        ({"emulator": "v2e"}, {}, "the v2e emulator"),
        ({"renderer": "blender"}, {}, "the blender renderer"),
        ({}, {"sensor_model": print}, "your own sensor model"),
        ({}, {"renderer": print}, "your own renderer"),
        ({}, {"camera_path": print}, None),
        (SILHOUETTES | {"renderer": "blender", "workers": None}, {"sensor_model": print}, None),
    ],
)
def test_what_has_no_gpu_kernels_takes_all_the_cores(machine, caplog, config, plugins, part):
    with open_workers(make_config(config), synth.Plugins(**plugins)) as workers:
        assert (workers.device, workers.slots) == (("cpu", 16) if part else ("cuda", 2))
    assert part in caplog.text if part else not caplog.text


@pytest.mark.parametrize(
    ("variable", "count", "current", "expected"),
    [("LOCAL_RANK", 4, 0, 3), ("SLURM_LOCALID", 4, 0, 3), ("SLURM_LOCALID", 1, 0, 0), ("UNKNOWN_LAUNCHER", 4, 2, 2)],
)
def test_each_rank_streams_on_its_own_gpu(machine, monkeypatch, variable, count, current, expected):
    machine.count, machine.current = count, current
    monkeypatch.setenv(variable, "3")
    monkeypatch.setattr(streams, "get_backend", lambda device: device)

    def feed_that_names_its_gpu(source, device, *options):
        return SimpleNamespace(make=lambda *_: [Made(0, {}, [device])], close=lambda: None)

    monkeypatch.setattr(streams, "Feed", feed_that_names_its_gpu)
    stream, for_training = synth.stream(SILHOUETTES), GeneratedSources().stream([SILHOUETTES], (), 0.3)

    machine.current = 0  # From here on, as in a spawned worker.
    monkeypatch.setattr("os.getpid", lambda: -1)
    assert next(iter(pickle.loads(pickle.dumps(stream)))) == next(iter(for_training.train)) == f"cuda:{expected}"


def test_a_forked_worker_does_not_touch_the_gpu(machine):
    def first_batch(device):
        stream = synth.stream(SILHOUETTES | {"device": device})
        return next(iter(DataLoader(stream, num_workers=1, multiprocessing_context="fork")))

    assert first_batch("auto").backend == ["cpu"]
    with pytest.raises(synth.SynthError, match='multiprocessing_context="spawn"'):
        first_batch("cuda")


def test_a_sweep_scores_on_the_device_that_it_is_given(machine, monkeypatch, tmp_path):
    def moved_to(device):
        raise LookupError(str(device))

    monkeypatch.setattr("synth_training.any_model.read_model", lambda run: SimpleNamespace(to=moved_to))
    with pytest.raises(LookupError, match="cuda:1"):
        synth.sweep({"model": "run"}, config={"device": "cuda:1"}, out=tmp_path)
