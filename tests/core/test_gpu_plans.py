"""Writing down a GPU's work, which needs no GPU."""

import pickle
from typing import Any, NamedTuple

import numpy as np
import pytest

from synth_core.gpu.memory import clear, copy_bytes
from synth_core.gpu.plan import Plan
from synth_core.keyframes import Curve


class Job(NamedTuple):
    value: Any


@pytest.mark.parametrize("value", [0.5, np.zeros(3)])
def test_a_job_with_doubles_is_refused(value):
    with pytest.raises(TypeError, match="no doubles"):
        Plan().steps.add(copy_bytes, 1, Job(value))


def test_a_job_with_more_items_than_32_bits_count_is_refused():
    with pytest.raises(ValueError, match="4,294,967,296 items"):
        Plan().steps.add(copy_bytes, 1 << 32, Job(1))


def test_scopes_share_their_memory_and_a_program_can_travel():
    plan = Plan()
    for rows in (4, 16, 8):
        with plan.scope():
            clear(plan.steps, plan.temporary((rows, 256), np.uint8))
    program = plan.finish()
    assert program.work_bytes == 16 * 256
    assert pickle.loads(pickle.dumps(program)).launches == program.launches and len(program.launches) == 3


@pytest.mark.parametrize("keys", [1, 2, 3, 40])
def test_a_curve_s_cubics_follow_it_to_the_end_of_the_longest_clip(keys):
    rng = np.random.default_rng(0)
    curve = Curve(np.linspace(599, 600, keys), rng.normal(size=(keys, 2)))
    edges_us, coefficients = curve.cubics(599.2, 600.1)
    t_us = rng.integers(599_200_000, 600_100_000, 200)
    held_us = t_us.clip(edges_us[0], edges_us[-1])
    piece = np.searchsorted(edges_us[1:-1], held_us, "right")
    since_middle_s = (held_us - (edges_us[piece].astype(int) + edges_us[piece + 1]) // 2) / 1e6
    values = coefficients[piece].reshape(-1, 2, 4) @ (since_middle_s[:, None] ** np.arange(4))[..., None]
    np.testing.assert_allclose(values[..., 0], curve(t_us / 1e6), atol=1e-5)
