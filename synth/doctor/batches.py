"""Checking and timing a GPU's batches."""

import itertools
import time
from collections.abc import Sequence

import numpy as np

from synth.doctor.trials import Trial
from synth.gpu.batches import DeviceBatch
from synth.gpu.owner import MOST_CLIPS_IN_A_BATCH, GpuOwner
from synth.gpu.request import Request
from synth_core.backend import Backend
from synth_core.clip import PATH_OF_FIELD, Clip

TIMED_CLIPS = 4 * MOST_CLIPS_IN_A_BATCH


def differing_fields(clip: Clip, other: Clip) -> list[str]:
    """The fields in which two clips of NumPy arrays differ at all."""

    def contents(array: np.ndarray | None) -> object:
        return None if array is None else (array.shape, array.dtype, array.tobytes())

    return [name for name in PATH_OF_FIELD if contents(clip[name]) != contents(other[name])]


def run_batches(trials: Sequence[Trial], alone: Sequence[Clip], backend: Backend) -> tuple[float, list[str]]:
    """The seconds that the first trial's clip takes in full batches, once it is planned, and any problems.

    All the trials in one batch must give exactly the clips that this GPU made of each `alone`.
    """
    owner = GpuOwner(backend, lambda number: Request(trials[number].config, [trials[number].scene]))
    planned = [owner.plan(number) for number in range(len(trials))]
    problems = [
        f"{trial.name}: {', '.join(fields)} changed in a batch"
        for trial, expected, (_, (clip,)) in zip(trials, alone, owner.make(planned, DeviceBatch))
        if (fields := differing_fields(expected, clip.numpy()))
    ]
    started_s = time.perf_counter()
    for _ in owner.make(itertools.repeat(planned[0], TIMED_CLIPS), DeviceBatch):
        pass
    backend.mark()()  # type: ignore[attr-defined]
    return (time.perf_counter() - started_s) / TIMED_CLIPS, problems
