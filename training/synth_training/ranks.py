"""Running one job in a process for each device. The processes are loky's, which never run the user's script."""

import os
import socket
from collections.abc import Callable
from concurrent.futures import as_completed
from typing import TypeVar

import loky
import torch

from synth_core.errors import SynthError
from synth_core.processes import end_with_parent

Result = TypeVar("Result")


def launched_rank() -> int | None:
    """This process's number, if torchrun or SLURM started it as one of several."""
    for count, rank in (("WORLD_SIZE", "RANK"), ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")):
        if int(os.environ.get(count, 1)) > 1 and rank in os.environ:
            return int(os.environ[rank])
    return None


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _run_as_rank(job: Callable[[], Result], rank: int, threads: int, parent_id: int) -> Result:
    end_with_parent(parent_id)
    os.environ["LOCAL_RANK"] = str(rank)  # Lightning then starts no processes of its own.
    torch.set_num_threads(threads)
    return job()


def run_on_ranks(job: Callable[[], Result], ranks: int) -> Result:
    """Run the job once in each of `ranks` new processes, and return the first one's result."""
    environment = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(_free_port())}
    threads = max(1, torch.get_num_threads() // ranks)
    pools = [loky.ProcessPoolExecutor(1, env=environment) for _ in range(ranks)]
    try:
        futures = [pool.submit(_run_as_rank, job, rank, threads, os.getpid()) for rank, pool in enumerate(pools)]
        for future in as_completed(futures):
            future.result()  # If one has failed, the others would wait for it for ever.
        return futures[0].result()
    except loky.BrokenProcessPool:
        raise SynthError(
            "A training process died, most likely killed for want of memory. Run the same command again to resume."
        ) from None
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)
