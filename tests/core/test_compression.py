import io

import h5py
import numpy as np
import pytest
import torch

import synth
from synth_core.formats.clip_files import encode_clip
from synth_core.formats.hdf5 import read_rows, write_compressed
from synth_core.rounding import DEPTH_STEP_M, FLOW_STEP_PX, rounded


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4", "i8", ">i4"])
def test_any_chunks_agree_with_hdf5_s_own_filters_both_ways(dtype):
    rng = np.random.default_rng(0)
    with h5py.File(io.BytesIO(), "w") as file:
        for case in range(20):
            shape = tuple(map(int, rng.integers(1, 8, 1 + case % 4)))
            chunks = tuple(int(rng.integers(1, length + 1)) for length in shape)
            array, shuffle = rng.uniform(0, 255, shape).astype(dtype), bool(rng.integers(2))
            write_compressed(file, f"ours{case}", array, chunks, shuffle)
            file.create_dataset(f"theirs{case}", data=array, chunks=chunks, shuffle=shuffle, compression="gzip")
            assert np.array_equal(file[f"ours{case}"][()], array)
            for rows in (slice(None), slice(*sorted(rng.integers(0, 9, 2)))):
                assert np.array_equal(read_rows(file, f"theirs{case}", rows), array[rows])


@pytest.mark.parametrize("step", [FLOW_STEP_PX, DEPTH_STEP_M])
def test_rounding_gives_the_nearest_step_for_arrays_and_tensors(step):
    rng = np.random.default_rng(0)
    values = (step * rng.choice([-1, 1], 5000) * 2 ** rng.uniform(-5, 22, 5000)).astype(np.float32)
    nearest = np.rint(values.astype(float) / step) * step
    assert np.array_equal(rounded(values, step), nearest)
    assert np.array_equal(rounded(torch.from_numpy(values), step), nearest)
    assert not np.signbit(rounded(values, step)[nearest == 0]).any()


def test_rounding_shrinks_a_moving_camera_s_flow_and_depth(monkeypatch):
    config = {"clip.frames": 3, "clip.outputs": ["flow", "depth"], "camera.path": "orbit", "device": "cpu"}
    scene = synth.sample_scene(config)
    clip = synth.render(scene, config)
    monkeypatch.setattr("synth.labelling.rounded", lambda values, step: values)
    exact = synth.render(scene, config)
    assert np.abs(clip.depth - exact.depth).max() < 5e-5
    np.testing.assert_allclose(clip.flow, exact.flow, atol=0.008, rtol=2**-10)
    with h5py.File(io.BytesIO(encode_clip(clip))) as small, h5py.File(io.BytesIO(encode_clip(exact))) as large:
        for name in ("flow", "depth"):
            assert small[name].id.get_storage_size() < 0.75 * large[name].id.get_storage_size()
