"""GPU kernels, and the loop by which a thread finds its items among the jobs of a launch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from synth_core.gpu.job_type import job_reader, word_at
from synth_core.kernels import rule

# A launch takes a table, with a row of these for each job. Items are numbered on from job to job.
FIRST_ITEM, END_ITEM, JOB_ADDRESS, TABLE_COLUMNS = range(4)
MOST_ITEMS = 1 << 32  # in one job, so that `divide` can take any


class GpuKernel:
    """Decorates a function of a job and an item's number, which a GPU calls for all items, in no set order."""

    def __init__(self, function: Callable[[Any, int], None]) -> None:
        self.function, self.name, self.__module__ = function, function.__name__, function.__module__
        self.__doc__ = function.__doc__

    def __reduce__(self) -> str:
        return self.name  # It is pickled by its name, as a function is.


@rule
def divide(item: int, size: int) -> tuple[int, int]:
    """`divmod` in 32 bits. A GPU has no 64-bit division, and its stand-in takes about a hundred instructions."""
    quotient = np.int64(np.uint32(item) // np.uint32(size))
    return quotient, item - quotient * size  # type: ignore[return-value]


@rule
def unravel(item: int, rows: int, columns: int) -> tuple[int, int, int]:
    """The image, row and column of an item of some images."""
    row_of_all, column = divide(item, columns)
    image, row = divide(row_of_all, rows)
    return image, row, column


@rule
def _cell(table: int, row: int, column: int) -> int:
    return word_at(table, row * TABLE_COLUMNS + column)


@rule
def _row_of(table: int, rows: int, item: int) -> int:
    """The last row whose first item is not after this one."""
    low, high = 0, rows
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if _cell(table, middle, FIRST_ITEM) <= item else (low, middle)
    return low


def thread_function(kernel: GpuKernel, layout: str, most_threads: int) -> Callable[[int, int, int], None]:
    """What one of a launch's threads does, for jobs of this layout. It is yet to be compiled.

    A launch has a thread for each item, or else `most_threads`. That is a constant, as the compiler would otherwise
    count the loop's turns with a 64-bit division.
    """
    do_item = rule(kernel.function)
    job_type, job_at = job_reader(layout)

    def run_thread(table: int, rows: int, thread: int) -> None:
        item, row = thread, 0
        while item < _cell(table, rows - 1, END_ITEM):
            if item >= _cell(table, row, END_ITEM):
                row = _row_of(table, rows, item)
            if item < _cell(table, row, END_ITEM):  # There are gaps, so that no warp has items of two jobs.
                do_item(job_at(_cell(table, row, JOB_ADDRESS)), item - _cell(table, row, FIRST_ITEM))
            item += most_threads

    run_thread.__name__ = run_thread.__qualname__ = f"{kernel.name}_{job_type}"
    return run_thread
