"""What goes wrong with tensors on a GPU, shown with those of the CPU and the meta device."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fitting import new_model

import synth
from synth_core.cuda_backend import CudaBackend
from synth_core.events import UnsortedEvents
from synth_emulators.transfer import to_sensor_values
from synth_training.config import TrainConfig
from synth_training.data import collate
from synth_training.loop import Loop


@pytest.mark.parametrize("places", [("cpu", "meta"), ("meta", "cpu")])
def test_clips_from_disk_and_from_a_gpu_share_a_batch(dataset, places):
    clip = synth.open(dataset, fields=["t_us", "gray"])[0]
    batch = collate([{"image": torch.zeros(3, device=place), "clip": clip.to(place)} for place in places])
    assert batch["image"].is_meta and batch["image"].shape == (2, 3) and batch["clip"].gray.is_meta


@pytest.mark.parametrize("transfer", ["srgb", "pq"])
def test_a_caller_s_autocast_does_not_reach_the_sensor(transfer):
    frames = torch.rand((2, 8, 8, 3), generator=torch.Generator().manual_seed(0))
    expected = to_sensor_values(frames, transfer, False, CudaBackend("cpu"))
    with torch.autocast("cpu"):
        assert torch.equal(to_sensor_values(frames, transfer, False, CudaBackend("cpu")), expected)


@pytest.mark.parametrize("represent", [synth.binary_bins, synth.count_frames, synth.voxel_grids, synth.time_surfaces])
def test_unsorted_events_give_what_sorted_ones_give(dataset, represent):
    clip = synth.open(dataset)[0]
    events, size = clip.to("cpu").events, (clip.height, clip.width)
    unsorted = UnsortedEvents(events[torch.randperm(len(events), generator=torch.Generator().manual_seed(0))]).to("cpu")
    t_us = clip.events["t"][[len(events) // 5, len(events) // 2, -len(events) // 5]]  # Some events lie on each edge.
    torch.testing.assert_close(represent(unsorted, t_us, size), represent(events, t_us, size))
    assert np.array_equal(np.asarray(unsorted), clip.events)


def test_the_lstms_run_outside_autocast():
    network, seen = new_model("silhouette", width=2, hidden=8).network, []
    for lstm in network.lstms:
        lstm.register_forward_pre_hook(
            lambda _, inputs: seen.append((inputs[0].dtype, torch.is_autocast_enabled("cpu")))
        )
    with torch.autocast("cpu"):
        network(torch.zeros((1, 2, 100, 100), dtype=torch.uint8))
    assert seen == [(torch.float32, False)] * 2


def test_off_the_cpu_torch_picks_its_fast_optimiser():
    loop = Loop(new_model("silhouette", width=2, hidden=8), SimpleNamespace(config=TrainConfig())).to("meta")
    options = loop.configure_optimizers().defaults
    assert options["fused"] is None and options["foreach"] is None  # Only then does it choose `foreach`.


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_voxel_grids_are_the_same_every_time():
    t_us = torch.arange(1_000_000, device="cuda")
    events = {"x": t_us % 2, "y": 0 * t_us, "t": t_us, "p": t_us % 3 > 0}
    first, *others = (synth.voxel_grids(events, [0, 1_000_000], (1, 2)) for _ in range(5))
    assert all(torch.equal(first, other) for other in others)
