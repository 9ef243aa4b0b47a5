"""A GPU with the helpers that feed it: from keys to clips, in order."""

import copy
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from synth.gpu.batches import Batch
from synth.gpu.helpers import Answer, Helpers
from synth.gpu.owner import MOST_CLIPS_IN_A_BATCH, WHOLE_GPU, GpuOwner
from synth.gpu.planning import Limits, Planned, plan_request
from synth.gpu.request import RequestSource
from synth_core.backend import Backend
from synth_core.clip import Clip

_MOST_CLIPS_WITH_NO_HELPER = 8  # Planning then sets the pace, and a larger batch would only delay the first clip.


class Made(NamedTuple):
    """A request's clips, with its key and its notes."""

    key: Any
    notes: Any
    clips: list[Clip]


def _plan(source: RequestSource, key: Any, limits: Limits) -> Planned:
    return plan_request(key, source.request(key), limits)


class Feed:
    """Each of the `helpers` calls `open_source` once, so that must pickle. Close the feed to end them."""

    def __init__(
        self, open_source: Callable[[], RequestSource], backend: Backend, helpers: int, memory_share: float = WHOLE_GPU
    ) -> None:
        self.helpers = Helpers(open_source, helpers)
        own_source = self.helpers.own_state  # Through `self`, a cycle would hold the GPU's memory after the feed ends.
        most_clips = MOST_CLIPS_IN_A_BATCH if self.helpers.count else _MOST_CLIPS_WITH_NO_HELPER
        self._owner = GpuOwner(backend, lambda key: own_source().request(key), memory_share, most_clips)

    def make(self, keys: Iterable[Any], kind: type[Batch]) -> Iterator[Made]:
        """The clips of each key. The helpers plan a batch ahead of the GPU."""
        releases: deque[Callable[[], None]] = deque()

        def planned() -> Iterator[Planned]:
            calls = (self.helpers.submit(_plan, key, self._owner.limits) for key in keys)
            waiting: deque[Callable[[], Answer]] = deque()
            while True:
                room = self.helpers.most_calls(_plan, MOST_CLIPS_IN_A_BATCH) - len(waiting)
                waiting.extend(itertools.islice(calls, max(0, room)))
                if not waiting:
                    return
                own, release = waiting.popleft()()
                releases.append(release)
                yield own if own.program else copy.deepcopy(own)  # Finished clips must outlive their mailbox.

        for own, clips in self._owner.make(planned(), kind):
            made = Made(own.key, copy.deepcopy(own.notes), clips)
            releases.popleft()()
            yield made

    def close(self) -> None:
        """End the helpers."""
        self.helpers.close()
