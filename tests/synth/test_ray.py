"""A real Ray with two nodes on loopback, in a process of its own."""

import os
import socket
import subprocess
import sys

import synth
from synth_core.devices import gpu_count

from support import COMMAND, SMALL, as_flags, clip_files

CONFIG = SMALL | {"clip.width": 32, "clip.height": 32, "n": 40, "workers": None}
PROGRAM = """
import os, pathlib, sys, threading, time
import ray, synth
from ray.cluster_utils import Cluster
from synth import cluster as ours

folder, config = pathlib.Path(sys.argv[1]), eval(sys.argv[2])
local = {"num_cpus": 1, "object_store_memory": 100_000_000}
cluster = Cluster(True, head_node_args=local | {"include_dashboard": False, "num_gpus": 1})
second = cluster.add_node(**local)
made_at_kill = []

def kill_midway():
    while len(made := list(folder.glob("data/train/*/*.h5"))) < 10:
        time.sleep(0.02)
    made_at_kill.append(len(made))
    cluster.remove_node(second, allow_graceful=False)

threading.Thread(target=kill_midway, daemon=True).start()
try:
    ray.init(cluster.address)
    synth.generate(config | {"ray": cluster.address}, folder / "data")
    synth.sweep(vary={"sensor.shot_hz": [0, 5]}, config=config | {"n": 2, "ray": cluster.address}, out=folder / "sweep")
    assert made_at_kill[0] < 30

    # The head node declares a GPU, which need not be there.
    process_ids = ours.Cluster("cuda", None).run(lambda device: lambda task: os.getpid(), range(3))
    assert len(set(process_ids)) == 1, "a process must outlive its task"
    with ours.connect(cluster.address, "auto", None) as workers:
        print("device:", workers.device)
    ours._inspect_gpu = lambda: None
    with ours.connect(cluster.address, "auto", None) as workers:
        assert (workers.device, workers.slots, workers.helpers) == ("cuda", 1, 0), "one core owns the GPU"
finally:
    ray.shutdown()
    cluster.shutdown()
"""


def test_a_node_that_dies_midway_changes_nothing(tmp_path):
    alone = synth.generate(CONFIG | {"workers": 1}, tmp_path / "alone")  # First, so the nodes find compiled kernels.
    loopback_only = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM, tmp_path, repr(CONFIG)],
        env=os.environ | loopback_only,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    assert clip_files(tmp_path / "data") == clip_files(alone)
    assert len((tmp_path / "sweep" / "results.csv").read_text().splitlines()) == 5
    # Ray prints its own messages among ours.
    assert f"device: {'cuda' if gpu_count() else 'cpu'}" in result.stdout.splitlines()
    assert gpu_count() or "Using the CPU, and not the GPU. On the Ray node" in result.stderr


def test_a_local_cluster_is_started_and_an_absent_one_is_named(tmp_path):
    flags = as_flags(SMALL | {"n": 1})
    assert (
        subprocess.run([*COMMAND, "generate", "--ray", "local", "--out", tmp_path, *flags], timeout=240).returncode == 0
    )
    assert len(synth.open(tmp_path)) == 1
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = subprocess.run(
            [*COMMAND, "generate", "--ray", address, "--out", tmp_path, *flags], capture_output=True, text=True
        )
    assert result.returncode == 2 and f"Cannot reach a Ray cluster at {address}" in result.stderr
