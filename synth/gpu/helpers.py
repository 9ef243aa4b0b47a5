"""The processes that work for a GPU's owner: they sample and plan clips, and compress and write them."""

import contextlib
import functools
import multiprocessing
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import loky

from synth.gpu.mailboxes import Letter, Mailbox
from synth.workers import NEVER_RESTART, one_thread, worker_died
from synth_core.processes import end_with_parent

_MOST_HELPERS = 32  # They plan about as many clips as a GPU's owner can pass on.
_MOST_QUEUED_BYTES = 1 << 29  # in the mailboxes of one function's calls, beyond a call for each helper

_state: Any
_helper_lifetime = contextlib.ExitStack()


def _start_helper(open_state: Callable[[], Any], parent: int) -> None:
    global _state
    end_with_parent(parent)
    _helper_lifetime.enter_context(one_thread())
    _state = functools.cache(open_state)  # Opened by the first call, so that an error reaches the owner.


def _answer(function: Callable[..., Any], path: str, arguments: Letter) -> Letter:
    with open(path, "r+b") as file:
        mailbox = Mailbox(file)
        return mailbox.put(function(_state(), *mailbox.get(arguments)))


class Answer(NamedTuple):
    """What a helper's call returned. Call `release` once its arrays are no longer needed: they are then overwritten."""

    value: Any
    release: Callable[[], None]


class Helpers:
    """So many processes, each with the state that `open_state` makes. With none, calls are made in this process."""

    def __init__(self, open_state: Callable[[], Any], count: int) -> None:
        # Mailboxes need /proc, and a daemon, such as a `DataLoader`'s worker, may start no process.
        can_start = sys.platform == "linux" and not multiprocessing.current_process().daemon
        self.count = min(count, _MOST_HELPERS) if can_start else 0
        self.own_state = functools.cache(open_state)
        self._pool: Any = None
        if self.count:
            start = open_state, os.getpid()
            # A helper grows by about as much as loky allows, while its caches fill.
            self._pool = loky.ProcessPoolExecutor(
                self.count, initializer=_start_helper, initargs=start, env=NEVER_RESTART
            )
        self._mailboxes: list[Mailbox] = []
        self._free: dict[Any, list[Mailbox]] = defaultdict(list)  # by function, as each needs its own size
        self._largest_bytes: dict[Any, int] = {}  # of each function's arguments and answers so far

    def most_calls(self, function: Callable[..., Any], most_queued: int) -> int:
        """How many calls to keep under way: one for each helper, and up to `most_queued` more if they are small."""
        if not self.count:
            return 1
        size_bytes = self._largest_bytes.get(function, _MOST_QUEUED_BYTES)
        return self.count + max(1, min(most_queued, _MOST_QUEUED_BYTES // size_bytes))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Callable[[], Answer]:
        """Start `function(state, *arguments)`, and give a function that waits for the answer."""
        if not self.count:
            return lambda: Answer(function(self.own_state(), *arguments), lambda: None)
        if not self._free[function]:
            self._mailboxes.append(Mailbox.create())
            self._free[function].append(self._mailboxes[-1])
        mailbox = self._free[function].pop()
        try:
            future = self._pool.submit(_answer, function, mailbox.path, mailbox.put(arguments))
        except loky.BrokenProcessPool:
            raise worker_died() from None

        def result() -> Answer:
            try:
                value = mailbox.get(future.result())
            except loky.BrokenProcessPool:
                raise worker_died() from None
            self._largest_bytes[function] = max(self._largest_bytes.get(function, 1), mailbox.size_bytes)
            return Answer(value, lambda: self._free[function].append(mailbox))

        return result

    def close(self) -> None:
        """End the processes, whatever they are doing."""
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        for mailbox in self._mailboxes:
            mailbox.close()
