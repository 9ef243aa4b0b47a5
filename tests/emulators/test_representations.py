import numpy as np
import pytest
import torch

import synth
from synth_core.events import make_events

SIZE, T_US = (5, 7), np.array([100, 401, 1000])


def random_events(seed):
    rng = np.random.default_rng(seed)
    return make_events(
        {
            "x": rng.integers(7, size=400),
            "y": rng.integers(5, size=400),
            "t": np.sort(rng.integers(1100, size=400)),
            "p": rng.random(400) < 0.5,
        }
    )


def by_the_book(events):
    bins, counts, voxels, surfaces = (
        np.zeros((2, 4, 2, *SIZE)),
        np.zeros((2, 2, *SIZE)),
        np.zeros((2, 5, *SIZE)),
        np.zeros((3, 2, *SIZE)),
    )
    for x, y, t, p in events.tolist():
        for index in np.flatnonzero(t < T_US):
            surfaces[index, int(p), y, x] = np.exp((t - T_US[index]) / 30_000)
        for window in np.flatnonzero((T_US[:-1] <= t) & (t < T_US[1:])):
            share = (t - T_US[window]) / (T_US[window + 1] - T_US[window])
            bins[window, int(4 * share), int(p), y, x] = 1
            counts[window, int(p), y, x] += 1
            voxels[window, :, y, x] += (2 * p - 1) * (1 - np.abs(np.arange(5) - 4 * share)).clip(0)
    np.testing.assert_array_equal(synth.binary_bins(events, T_US, SIZE, polarity=True), bins.reshape(2, 8, *SIZE))
    return {
        synth.binary_bins: bins.max(2),
        synth.count_frames: counts,
        synth.voxel_grids: voxels,
        synth.time_surfaces: surfaces,
    }


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_each_matches_a_plain_loop_alone_batched_and_as_tensors(device):
    clips = [random_events(0), random_events(1), random_events(2)[:0]]
    expected = [by_the_book(events) for events in clips]
    tensors = [{name: torch.tensor(events[name].copy(), device=device) for name in "xytp"} for events in clips]
    for represent in expected[0]:
        np.testing.assert_allclose(represent(clips[0], T_US, SIZE), expected[0][represent], atol=1e-5)
        np.testing.assert_allclose(
            represent(tensors, np.tile(T_US, (3, 1)), SIZE).cpu(), [images[represent] for images in expected], atol=1e-5
        )


def test_the_caller_s_tensors_are_not_changed():
    events = random_events(0)
    tensors = {name: torch.tensor(events[name].astype(np.int64)) for name in "xytp"}
    synth.voxel_grids(tensors, T_US, SIZE)
    assert all(np.array_equal(tensors[name], events[name]) for name in "xytp")


def test_on_a_gpu_voxels_are_summed_without_racing_atomics(monkeypatch):
    events = random_events(0)
    expected = synth.voxel_grids(events, T_US, SIZE)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "scatter_add_", None)
    np.testing.assert_allclose(synth.voxel_grids(events, T_US, SIZE), expected, atol=1e-5)


def test_a_wrong_size_or_order_is_an_error():
    for events, size in ((random_events(0), SIZE[::-1]), (random_events(0)[::-1], SIZE)):
        with pytest.raises(synth.SynthError, match="sorted by time, and lie within"):
            synth.count_frames(events, T_US, size)
