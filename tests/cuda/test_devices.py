"""Choosing and sharing GPUs, with stand-ins for what torch says of them."""

import pickle
import sys
from types import SimpleNamespace

import pytest
import torch
from fitting import new_model
from torch.utils.data import DataLoader

import synth
from synth import streams
from synth.training_sources import GeneratedSources
from synth.workers import Machine
from synth_core import cuda_backend, devices
from synth_training.config import TrainConfig
from synth_training.data import Clips
from synth_training.devices import torch_device
from synth_training.loop import Loop
from synth_training.trainer import _make_plan

from support import SMALL

SILHOUETTES = SMALL | {"clip.outputs": ["silhouette"], "device": "auto"}


@pytest.fixture
def machine(monkeypatch):
    """A machine with 16 cores and two working GPUs. A test changes what it likes."""
    state = SimpleNamespace(starts=True, count=2, capability=(9, 0), memory_gb=80, current=0, has_compiler=True)
    for name, stand_in in {
        "is_available": lambda: state.starts,
        "init": lambda: None,
        "device_count": lambda: state.count,
        "current_device": lambda: state.current,
        "get_arch_list": lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"],
        "get_device_capability": lambda gpu: state.capability,
        "get_device_properties": lambda gpu: SimpleNamespace(total_memory=state.memory_gb * 1e9),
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


@pytest.mark.parametrize(("memory_gb", "workers"), [(1, 2), (8, 8), (80, 16)])
def test_workers_fit_the_cards(machine, memory_gb, workers):
    machine.memory_gb = memory_gb
    assert Machine("cuda", None).slots == workers


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("memory_gb", "processes"), [(8, 1), (24, 4), (80, 8)])
def test_few_processes_render_for_a_trainer(machine, tmp_path, memory_gb, processes):
    machine.count, machine.memory_gb = 1, memory_gb
    clips = Clips(int, None, on_gpu=True)
    data = SimpleNamespace(train=clips, validation=clips, test=None)
    loop = Loop(new_model("silhouette", width=2, hidden=8), _make_plan(TrainConfig(), data, None, tmp_path, False))
    loop.trainer = SimpleNamespace(world_size=1, global_rank=0)
    loaders = [loop.train_dataloader(), *loop.val_dataloader()]
    assert sum(loader.num_workers for loader in loaders) == processes
    assert all(len(pickle.dumps(loader.dataset)) < 5000 for loader in loaders), "the model must not travel"


@pytest.mark.parametrize(
    ("variable", "count", "current", "expected"),
    [("LOCAL_RANK", 4, 0, 3), ("SLURM_LOCALID", 4, 0, 3), ("SLURM_LOCALID", 1, 0, 0), ("UNKNOWN_LAUNCHER", 4, 2, 2)],
)
def test_each_rank_streams_on_its_own_gpu(machine, monkeypatch, variable, count, current, expected):
    machine.count, machine.current = count, current
    monkeypatch.setenv(variable, "3")
    monkeypatch.setattr(streams, "get_backend", lambda device: device)
    monkeypatch.setattr(streams, "make_clip", lambda config, scene, device, *_: SimpleNamespace(to=lambda _: device))
    stream, for_training = synth.stream(SILHOUETTES), GeneratedSources().stream([SILHOUETTES], (), 0.3)

    machine.current = 0  # From here on, as in a spawned worker.
    monkeypatch.setattr("os.getpid", lambda: -1)
    assert next(iter(pickle.loads(pickle.dumps(stream)))) == for_training.train.read(0) == f"cuda:{expected}"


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
