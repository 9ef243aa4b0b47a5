"""Running tasks on a Ray cluster. Results come back to the caller, so the nodes need not share its disk."""

import contextlib
import itertools
import logging
import os
import socket
import urllib.parse
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from synth.config import Config
from synth.gpu.request import device_for
from synth.plugins import Plugins
from synth.release import GENERATOR_VERSION
from synth.workers import TASKS_AHEAD, Machine, WorkerFactory, one_thread
from synth_core.devices import resolve_device, warn_of_unused_gpu, why_kernels_have_no_gpu
from synth_core.errors import SynthError

_RETRIES = 5
_INSPECTING_GPU_SHARE = 1 / 8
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
    helpers: int = 0  # A task on a GPU has all of it, and a core for each of these beside its own.
    shares_our_disk = False

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        import ray

        return self.workers or max(1, int(ray.cluster_resources().get("CPU" if self.device == "cpu" else "GPU", 1)))

    def run(self, factory: WorkerFactory, tasks: Sequence[Any]) -> Generator[Any, None, None]:
        """Do the tasks, and yield each result as it is ready. Ray runs again what a lost node held."""
        import ray

        # Unless `max_calls` is 0, Ray starts a new process, and so a CUDA context, for every task that has a GPU.
        gpus = int(self.device != "cpu")
        remote_do = ray.remote(num_cpus=1 + self.helpers, num_gpus=gpus, max_retries=_RETRIES, max_calls=0)(_do)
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


def _inspect_gpu() -> str | None:
    """On a node: why it cannot make clips on its GPU, if it cannot."""
    return why_kernels_have_no_gpu()


def _on_gpus_if_usable(device: str, workers: int | None) -> Cluster:
    """The cluster's GPUs if every node that has one can use it. Otherwise `auto` takes the CPUs, and says why."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
    if not nodes and device == "cuda":
        raise SynthError("--device cuda was asked for, and the Ray cluster has no GPU. Use --device cpu.")
    if not nodes:
        return Cluster("cpu", workers)
    inspect = ray.remote(num_cpus=0, num_gpus=_INSPECTING_GPU_SHARE)(_inspect_gpu)
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    answers = [inspect.options(scheduling_strategy=place).remote() for place in places]
    for node, answer in zip(nodes, answers):
        on_node = f"On the Ray node {node['NodeManagerAddress']}:"
        try:
            reason = ray.get(answer)
        except ray.exceptions.RayError as error:
            raise SynthError(f"{on_node} the GPU could not be checked. Has it this release of synth? {error}") from None
        if reason and device == "cuda":
            raise SynthError(f"Device 'cuda' cannot be used. {on_node} {reason} Or use --device cpu.")
        if reason:
            warn_of_unused_gpu(f"{on_node} {reason}")
            return Cluster("cpu", workers)
    cores_per_gpu = min(node["Resources"].get("CPU", 0) // node["Resources"]["GPU"] for node in nodes)
    return Cluster("cuda", workers, helpers=max(0, int(cores_per_gpu) - 1))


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
def open_workers(config: Config, plugins: Plugins = Plugins()) -> Iterator[Machine | Cluster]:
    """This machine's processes, or the Ray cluster that the config names. They are CPUs if GPUs cannot do the work."""
    with contextlib.ExitStack() as stack:
        workers: Machine | Cluster
        if config.ray is None:
            workers = Machine(resolve_device(config.device), config.workers)
        else:
            workers = stack.enter_context(connect(config.ray, config.device, config.workers))
        if device_for(config, plugins, workers.device) != workers.device:
            workers = type(workers)("cpu", config.workers)
        yield workers
