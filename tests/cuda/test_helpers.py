"""The processes around a GPU, which need none to be tested."""

import contextlib
import multiprocessing
import os
import time

import numpy as np
import pytest

import synth
from synth.gpu import helpers as helpers_module
from synth.gpu.helpers import Helpers
from synth.gpu.mailboxes import Mailbox
from synth.workers import Machine

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="helpers need Linux")


def test_a_mailbox_carries_arrays_to_another_opener_and_grows():
    with contextlib.closing(Mailbox.create()) as ours, open(ours.path, "r+b") as file:
        theirs = Mailbox(file)
        for size in (0, 10, 100_000, 3):
            sent = {"odd": np.arange(size, dtype=np.uint8), "strided": np.arange(2.0 * size)[::2], "name": "clip"}
            for writer, reader in ((ours, theirs), (theirs, ours)):
                np.testing.assert_equal(reader.get(writer.put(sent)), sent)
        assert len(ours.put(np.zeros(100_000)).pickled) < 1000, "the array must not go through the pipe"


@pytest.fixture
def helpers():
    with contextlib.closing(Helpers(list, 1)) as opened:
        yield opened


def test_a_helper_keeps_its_state_and_its_failures_are_named(helpers):
    assert helpers.submit(list.append, 7)().value is None and helpers.submit(list.copy)().value == [7]
    with pytest.raises(ValueError, match="8 is not in list"):
        helpers.submit(list.index, 8)()
    with pytest.raises(synth.SynthError, match="A worker died"):
        helpers.submit(lambda _: os._exit(1))()


def test_large_calls_are_not_left_to_pile_up(helpers, monkeypatch):
    monkeypatch.setattr(helpers_module, "_MOST_QUEUED_BYTES", 1_000_000)
    assert helpers.most_calls(list.append, 32) == 2, "their size is not known yet"
    for size_bytes, queued in ((100, 32), (200_000, 4), (2_000_000, 1)):
        helpers.submit(list.append, np.zeros(size_bytes, np.uint8))().release()
        assert helpers.most_calls(list.append, 32) == 1 + queued


def test_a_daemon_starts_no_helper(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert Helpers(list, 4).count == 0


def growing_task():
    """A function that takes more memory with each call, and gives its process. loky checks every second."""

    def grow(kept):
        kept.append(np.ones(1_000_000))
        time.sleep(0.6)
        return os.getpid()

    return grow


def test_a_helper_that_grows_is_not_replaced(monkeypatch, helpers):
    monkeypatch.setenv("LOKY_MAX_MEMORY_LEAK_SIZE", "1e6")
    assert len({helpers.submit(growing_task())().value for _ in range(4)}) == 1


def test_each_gpu_keeps_its_one_owner_as_that_grows(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_MEMORY_LEAK_SIZE", "1e6")
    monkeypatch.setattr("synth.workers.gpu_count", lambda: 2)
    grow = growing_task()

    def open_owner(device):
        kept = []
        return lambda task: (device, grow(kept))

    owners = set(Machine("cuda", 2).run(open_owner, range(9)))
    assert len(owners) == len({device for device, _ in owners})
