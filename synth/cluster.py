"""Running tasks on a Ray cluster. Results come back to the caller, so the nodes need not share its disk."""

import contextlib
import itertools
import logging
import math
import os
import socket
import urllib.parse
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from synth.config import Config
from synth.release import GENERATOR_VERSION
from synth.workers import GPU_MEMORY_SHARE, TASKS_AHEAD, Machine, WorkerFactory, one_thread
from synth_core.devices import (
    MOST_WORKERS_PER_GPU,
    resolve_device,
    warn_of_unused_gpu,
    why_kernels_have_no_gpu,
    workers_that_fit,
)
from synth_core.errors import SynthError

_RETRIES = 5
_RAY_PORT, _PATIENCE_S = 6379, 10
_workers: dict[str, Callable[[Any], Any]] = {}


def import_ray() -> Any:
    """The `ray` module. Raises with the way to install it, if it is absent."""
    try:
        import ray
    except ImportError:
        raise SynthError("--ray needs Ray. Install the `ray` extra: pip install '.[ray]'.") from None
    return ray


def _do(run_id: str, generator_version: int, factory: list[Any], device: str, task: Any) -> Any:
    """Do one task on a node. `factory` holds a reference, which is fetched once for each process."""
    import ray

    if run_id not in _workers:
        if generator_version != GENERATOR_VERSION:
            raise SynthError(
                f"The node {ray.util.get_node_ip_address()} has another release of synth. Install one on all."
            )
        _workers.clear()
        _workers[run_id] = ray.get(factory[0])(device)
    with one_thread():
        return _workers[run_id](task)


@dataclass(frozen=True)
class Cluster:
    """A Ray cluster, with the interface of `Machine`."""

    device: str
    workers: int | None
    gpu_share: float = 0  # of one GPU, that each task reserves
    shares_our_disk = False

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        import ray

        return self.workers or max(1, int(ray.cluster_resources().get("CPU", 1)))

    def run(self, factory: WorkerFactory, tasks: Sequence[Any]) -> Generator[Any, None, None]:
        """Do the tasks, and yield each result as it is ready. Ray runs again what a lost node held."""
        import ray

        # Unless `max_calls` is 0, Ray starts a new process, and so a CUDA context, for every task that has a GPU.
        remote_do = ray.remote(num_cpus=1, num_gpus=self.gpu_share, max_retries=_RETRIES, max_calls=0)(_do)
        run_id = uuid.uuid4().hex
        factory_reference = [ray.put(factory)]  # In a list, or Ray would fetch it for every task.
        waiting = iter(tasks)
        running: list[Any] = []
        try:
            while True:
                room = max(0, TASKS_AHEAD * self.slots - len(running))
                for task in itertools.islice(waiting, room):
                    running.append(remote_do.remote(run_id, GENERATOR_VERSION, factory_reference, self.device, task))
                if not running:
                    return
                finished, running = ray.wait(running)
                yield ray.get(finished[0])
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if cause is not None and not isinstance(cause, SynthError | OSError):
                raise
            raise SynthError(f"{cause or error} All finished work is kept: run the same command again.") from None
        finally:
            for reference in running:
                ray.cancel(reference)


def _inspect_gpu() -> tuple[str | None, int]:
    """On a node: why it cannot make clips on its GPU, or else None and how many workers fit on that."""
    reason = why_kernels_have_no_gpu()
    return reason, 0 if reason else workers_that_fit("cuda", GPU_MEMORY_SHARE)


def _on_gpus_if_usable(device: str, workers: int | None) -> Cluster:
    """The cluster's GPUs if every node that has one can use it. Otherwise `auto` takes the CPUs, and says why."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
    if not nodes and device == "cuda":
        raise SynthError("--device cuda was asked for, and the Ray cluster has no GPU. Use --device cpu.")
    if not nodes:
        return Cluster("cpu", workers)
    inspect = ray.remote(num_cpus=0, num_gpus=1 / MOST_WORKERS_PER_GPU)(_inspect_gpu)
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    answers = [inspect.options(scheduling_strategy=place).remote() for place in places]
    workers_per_gpu = MOST_WORKERS_PER_GPU
    for node, answer in zip(nodes, answers):
        on_node = f"On the Ray node {node['NodeManagerAddress']}:"
        try:
            reason, fitting = ray.get(answer)
        except ray.exceptions.RayError as error:
            raise SynthError(f"{on_node} the GPU could not be checked. Has it this release of synth? {error}") from None
        if reason and device == "cuda":
            raise SynthError(f"Device 'cuda' cannot be used. {on_node} {reason} Or use --device cpu.")
        if reason:
            warn_of_unused_gpu(f"{on_node} {reason}")
            return Cluster("cpu", workers)
        # Ray fills one GPU before the next, so with few cores a small share would leave GPUs idle.
        cores_per_gpu = math.ceil(node["Resources"].get("CPU", 0) / node["Resources"]["GPU"])
        workers_per_gpu = min(workers_per_gpu, fitting, max(1, cores_per_gpu))
    return Cluster("cuda", workers, gpu_share=1 / workers_per_gpu)


@contextlib.contextmanager
def connect(address: str, device: str, workers: int | None) -> Iterator[Cluster]:
    """Join the Ray cluster at `address`, or start one for `local`. A connection that the user made is left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        # Anyone who can reach a Ray node can run code on it. This keeps ours on loopback, on any system.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray = import_ray()
    if device not in ("auto", "cpu", "cuda"):
        raise SynthError(f"With --ray, --device is auto, cpu or cuda, and not {device!r}.")
    we_connect = not ray.is_initialized()
    if we_connect:
        local: dict[str, Any] = {"include_dashboard": False, "num_cpus": workers} if address == "local" else {}
        try:
            if address not in ("local", "auto"):  # Ray itself would go on trying for many minutes.
                target = urllib.parse.urlsplit(address if "//" in address else f"//{address}")
                socket.create_connection((target.hostname, target.port or _RAY_PORT), _PATIENCE_S).close()
            ray.init(address, logging_level=logging.ERROR, **local)
        except (OSError, ValueError) as error:
            raise SynthError(f"Cannot reach a Ray cluster at {address}: {error}") from None
    try:
        yield Cluster("cpu", workers) if device == "cpu" else _on_gpus_if_usable(device, workers)
    finally:
        if we_connect:
            ray.shutdown()


@contextlib.contextmanager
def open_workers(config: Config) -> Iterator[Machine | Cluster]:
    """This machine's processes, or the Ray cluster that the config names."""
    if config.ray is None:
        yield Machine(resolve_device(config.device), config.workers)
    else:
        with connect(config.ray, config.device, config.workers) as cluster:
            yield cluster
