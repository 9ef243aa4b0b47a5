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
from synth.release import GENERATOR_VERSION
from synth.workers import TASKS_AHEAD, WORKERS_PER_GPU, Machine, WorkerFactory, one_thread
from synth_core.devices import resolve_device
from synth_core.errors import SynthError

_RETRIES = 5
_RAY_PORT, _PATIENCE_S = 6379, 10
_workers: dict[str, Callable[[Any], Any]] = {}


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
    shares_our_disk = False

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        import ray

        return self.workers or max(1, int(ray.cluster_resources().get("CPU", 1)))

    def run(self, factory: WorkerFactory, tasks: Sequence[Any]) -> Generator[Any, None, None]:
        """Do the tasks, and yield each result as it is ready. Ray runs again what a lost node held."""
        import ray

        gpu_share = 1 / WORKERS_PER_GPU if self.device == "cuda" else 0
        remote_do = ray.remote(num_cpus=1, num_gpus=gpu_share, max_retries=_RETRIES)(_do)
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


@contextlib.contextmanager
def connect(address: str, device: str, workers: int | None) -> Iterator[Cluster]:
    """Join the Ray cluster at `address`, or start one for `local`. A connection that the user made is left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        # Anyone who can reach a Ray node can run code on it. This keeps ours on loopback, on any system.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    try:
        import ray
    except ImportError:
        raise SynthError("--ray needs Ray. Install the `ray` extra: pip install '.[ray]'.") from None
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
        has_gpus = ray.cluster_resources().get("GPU", 0) > 0
        if device == "cuda" and not has_gpus:
            raise SynthError("--device cuda was asked for, and the Ray cluster has no GPU. Use --device cpu.")
        yield Cluster("cuda" if has_gpus and device != "cpu" else "cpu", workers)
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
