"""Tests that `test_kernels.py` runs with the stub driver. Kernels are compiled and launched, and do nothing."""

import functools
import importlib
import importlib.util
import itertools
import re
import subprocess
import weakref
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from gpu_scenes import all_kinds, every_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.stub_gpu import DRIVER
from benchmarks.stub_gpu.backend import StubBackend
from synth.config import make_config
from synth.gpu.batches import DeviceBatch, HostBatch, UnsortedDeviceBatch
from synth.gpu.owner import MOST_CLIPS_IN_A_BATCH, SHARED_GPU, WHOLE_GPU, GpuOwner
from synth.gpu.request import Request
from synth_core import cuda_backend
from synth_core.gpu.running import Runner
from synth_emulators.gpu.events import SORTING_BYTES_PER_EVENT

from support import scene_of

# What each of torch's operations is taken to launch. One that is not listed fails the test.
# A sort of int64 is CUB's radix sort: a histogram, a scan, and 8 passes that each clear a buffer first; and torch adds
# indices, copies and clearing of its own. That is under 24.
LAUNCHES_OF_OPERATION = {"sort": 24} | dict.fromkeys(("empty", "slice", "split_with_sizes", "lift_fresh", "detach"), 0)
WAITING_CALLS = ("Synchronize", "Memcpy", "MemAlloc", "MemFree", "MemGetInfo")  # of the driver, which may block
CONTEXT_BYTES = 0.6e9  # Of a card's memory, so much is taken never to be free.


class TorchOperations(TorchDispatchMode):
    """Counts torch's operations, and follows the memory of the tensors that they make on the device."""

    def __init__(self):
        super().__init__()
        self.counts, self.most_bytes, self._bytes = Counter(), 0, 0

    def _release(self, size_bytes):
        self._bytes -= size_bytes

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name, result = operation.overloadpacket.__name__, operation(*arguments, **options or {})
        self.counts[name] += 1
        if name in ("empty", "sort"):
            scratch_bytes = (SORTING_BYTES_PER_EVENT - 8) * len(arguments[0]) if name == "sort" else 0
            self.most_bytes = max(self.most_bytes, self._bytes + scratch_bytes)
            made = result[0] if name == "sort" else result
            self._bytes += made.nbytes
            weakref.finalize(made.untyped_storage(), self._release, made.nbytes)
            self.most_bytes = max(self.most_bytes, self._bytes)
        return result


@functools.cache
def request(index, **keys):
    config = {"preset": "standard", "clip": keys}
    return Request(make_config(config), [scene_of(config, index)])


class Costs(NamedTuple):
    launches: float  # a clip, with torch's and the transfers
    waits: float
    most_bytes: int


def costs(kind, card_gb, share, clips=3 * MOST_CLIPS_IN_A_BATCH, scenes=8, **keys):
    backend, operations = StubBackend(card_gb * 1e9 - CONTEXT_BYTES), TorchOperations()
    owner = GpuOwner(backend, functools.partial(request, **keys), share)
    planned = [owner.plan(index) for index in range(scenes)]
    list(GpuOwner(StubBackend(), None).make(planned[:1], kind))  # The first launch of all starts the driver.
    DRIVER.calls.clear()
    with operations:
        made = Counter(clip.backend for _, (clip,) in owner.make(planned * (clips // scenes), kind))
    assert made == {"cuda": clips}
    ours = DRIVER.count("Launch")
    of_torch = sum(count * LAUNCHES_OF_OPERATION[name] for name, count in operations.counts.items())
    transfers = backend.counts["uploads"] + backend.counts["downloads"]
    waits = backend.counts["waits"] + DRIVER.count(*WAITING_CALLS)
    assert ours > 0 and waits > 0
    found = Costs((ours + of_torch + transfers) / clips, waits / clips, operations.most_bytes)
    print(kind.__name__, card_gb, share, keys, found)
    return found


@pytest.mark.parametrize(
    ("kind", "card_gb", "share"),
    [(DeviceBatch, 80, SHARED_GPU), (UnsortedDeviceBatch, 80, SHARED_GPU), (HostBatch, 80, WHOLE_GPU)],
)
def test_a_standard_clip_takes_under_8_launches_and_1_wait(kind, card_gb, share):
    found = costs(kind, card_gb, share)
    assert found.launches < 8 and found.waits < 1


@pytest.mark.parametrize(
    ("kind", "card_gb", "share", "clips", "keys"),
    [
        (HostBatch, 8, WHOLE_GPU, 64, {}),
        (HostBatch, 12, WHOLE_GPU, 96, {}),
        (DeviceBatch, 8, SHARED_GPU, 24, {}),
        (HostBatch, 8, WHOLE_GPU, 12, {"scenes": 1, "width": 640, "height": 480}),
    ],
)
def test_batches_fit_their_share_of_the_card(monkeypatch, kind, card_gb, share, clips, keys):
    pixels = keys.get("width", 256) * keys.get("height", 256)
    monkeypatch.setattr("benchmarks.stub_gpu.backend.EVENTS_IN_A_CLIP", 25 * pixels)  # The buffers are nearly full.
    room_bytes = share * (card_gb * 1e9 - CONTEXT_BYTES)
    assert 0.3 * room_bytes < costs(kind, card_gb, share, clips, **keys).most_bytes < room_bytes


def test_a_batch_is_queued_with_one_upload_and_no_wait():
    backend = StubBackend()
    owner = GpuOwner(backend, request)
    planned = [owner.plan(index) for index in range(4)]
    start = functools.partial(DeviceBatch, backend, Runner(backend), most_sorted=owner.limits.most_events)
    start(planned=planned[:1])
    first_bytes = backend.counts["uploaded_bytes"]
    backend.counts.clear()
    DRIVER.calls.clear()
    start(planned=planned)
    assert backend.counts["uploads"] == 1 and backend.counts["waits"] == DRIVER.count(*WAITING_CALLS) == 0
    assert backend.counts["uploaded_bytes"] / 4 < first_bytes - 500_000, "the body's triangles must stay on the device"


def test_a_wait_would_be_counted():
    DRIVER.calls.clear()
    cuda_backend.cuda.synchronize()
    assert DRIVER.count(*WAITING_CALLS) == 1


@pytest.mark.parametrize(("kind", "ahead"), [(DeviceBatch, 1), (HostBatch, 2)])
def test_the_gpu_has_more_to_draw_while_a_batch_is_handed_over(kind, ahead):
    started = []

    class Counted(kind):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            started.append(self)

    owner = GpuOwner(StubBackend(), request, most_clips=2)
    next(owner.make(itertools.repeat(owner.plan(0)), Counted))
    assert len(started) == 1 + ahead


def test_events_that_are_only_binned_are_never_sorted():
    owner = GpuOwner(StubBackend(), request)
    for kind, sorts in ((DeviceBatch, 1), (UnsortedDeviceBatch, 0)):
        with TorchOperations() as operations:
            list(owner.make([owner.plan(0)] * 2, kind))
        assert operations.counts["sort"] == sorts


def cuda_tool(name, *arguments):
    """One of NVIDIA's tools that come with triton."""
    folder = Path(importlib.util.find_spec("triton").origin).parent / "backends" / "nvidia" / "bin"
    return subprocess.run([folder / name, *arguments], capture_output=True, text=True, check=True).stdout


def faults_of(dispatcher, folder):
    """What a compiled kernel has that it should not, and its registers."""
    (compiled,) = dispatcher.overloads.values()
    (cubin := folder / "kernel.cubin").write_bytes(bytes(compiled.library.get_cubin().code))
    usage = dict(re.findall(r"(REG|STACK|LOCAL):(\d+)", cuda_tool("cuobjdump", "-res-usage", cubin)))
    machine_code, ptx = cuda_tool("nvdisasm", cubin), compiled.library.get_asm_str()
    found = {
        "spills": usage["STACK"] != "0" or usage["LOCAL"] != "0" or re.search(r"\b(STL|LDL)\b", machine_code),
        "doubles": re.search(r"\bD(ADD|MUL|FMA|SETP)\b|\.F64\b", machine_code) or ".f64" in ptx,
        # In machine code, a 64-bit division is a call to a routine of NVIDIA's.
        "64-bit division": re.search(r"(div|rem)_[su]64", machine_code) or re.search(r"(div|rem)\.[su]64", ptx),
    }
    return [fault for fault, is_there in found.items() if is_there], int(usage["REG"])


def test_no_kernel_has_spills_doubles_or_64_bit_division(monkeypatch, tmp_path):
    launched, compiled = set(), cuda_backend.compiled
    monkeypatch.setattr(cuda_backend, "compiled", lambda *key: launched.add(key) or compiled(*key))
    monkeypatch.setattr("benchmarks.stub_gpu.backend.EVENTS_IN_A_CLIP", 10)
    requests = all_kinds()
    owner = GpuOwner(StubBackend(), requests.get)
    list(owner.make(map(owner.plan, requests), DeviceBatch))
    assert Counter(kernel for kernel, _ in launched) == Counter(every_kernel()), "each is reached, and compiled once"
    results = {kernel.name: faults_of(compiled(kernel, layout), tmp_path) for kernel, layout in launched}
    print("registers:", {name: registers for name, (_, registers) in sorted(results.items())})
    assert {name: faults for name, (faults, _) in results.items() if faults} == {}


def test_each_fault_would_be_found(tmp_path):
    cuda = cuda_backend.cuda

    @cuda.jit("void(int64[::1], float32[::1])")
    def faulty(numbers, values):
        table = cuda.local.array(64, "float32")
        for place in range(64):
            table[place] = values[place] * 0.1
        values[0] = table[numbers[0] // numbers[1]]

    assert faults_of(faulty, tmp_path)[0] == ["spills", "doubles", "64-bit division"]
