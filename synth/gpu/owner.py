"""The work of the process that owns a GPU: it groups planned clips into batches, and keeps the GPU a batch ahead."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from synth.gpu.batches import Batch, HostBatch, Outcome
from synth.gpu.planning import Limits, Planned, made_on_cpu, plan_request
from synth.gpu.request import Request
from synth.recording import MOST_EVENTS_IN_A_CLIP, too_many_events
from synth_core.clip import Clip
from synth_core.gpu.running import Runner
from synth_emulators.gpu.events import SORTING_BYTES_PER_EVENT

log = logging.getLogger("synth")

Item = TypeVar("Item")

MOST_CLIPS_IN_A_BATCH = 32
# Shares of a GPU's free memory: where it only makes clips, and where a network trains on it too.
WHOLE_GPU, SHARED_GPU = 0.85, 0.25
# Shares of that, in about the proportions that a standard clip needs.
_WORK_SHARE, _HELD_SHARE, _SORTING_SHARE = 0.62, 0.26, 0.12
_EVENTS_PER_PIXEL_S = 24.0  # A standard clip has 8 to 15.
_EVENT_HEADROOM = 1.25  # over the most that a recent clip had
_EVENT_ROOM_KEPT = 0.95  # from batch to batch, so that one busy clip does not shrink all later batches


def _one_behind(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, each given only once the next has been made."""
    waiting: list[Item] = []
    for item in items:
        waiting.append(item)
        del item  # A batch's memory is free once its taker is done with it.
        if len(waiting) > 1:
            yield waiting.pop(0)
    yield from waiting


class GpuOwner:
    """Makes clips in a share of a GPU's free memory. `request_of` gives a key's request, to plan it again."""

    def __init__(
        self,
        backend: Any,
        request_of: Callable[[Any], Request],
        memory_share: float = WHOLE_GPU,
        most_clips: int = MOST_CLIPS_IN_A_BATCH,
    ) -> None:
        room_bytes = memory_share * backend.free_bytes()
        self.limits = Limits(
            work_bytes=int(_WORK_SHARE * room_bytes),
            held_bytes=int(_HELD_SHARE * room_bytes),
            most_events=min(int(_SORTING_SHARE * room_bytes / SORTING_BYTES_PER_EVENT), MOST_EVENTS_IN_A_CLIP),
            events_per_pixel_s=_EVENTS_PER_PIXEL_S,
        )
        self._backend, self._request_of, self._most_clips = backend, request_of, most_clips
        self._runner = Runner(backend, self.limits.work_bytes)
        self._has_warned = False

    def plan(self, key: Any) -> Planned:
        """Plan a request in this process."""
        return plan_request(key, self._request_of(key), self.limits)

    def make(self, planned: Iterable[Planned], kind: type[Batch]) -> Iterator[tuple[Planned, list[Clip]]]:
        """Each planned request with its clips, in order, in the form of this kind of batch."""
        started = (self._start(group, kind) for group in self._groups(planned))
        finished = map(self._finish, _one_behind(started))
        # A download is queued behind the next batch's kernels, so waiting for it at once would leave the GPU idle.
        for batch in _one_behind(finished) if issubclass(kind, HostBatch) else finished:
            for own, outcome, clips in zip(batch.planned, batch.outcomes, batch.clips()):
                yield own, clips if outcome.is_whole else self._again(own, outcome, kind)
            del batch

    def _groups(self, planned: Iterable[Planned]) -> Iterator[list[Planned]]:
        group: list[Planned] = []
        work_bytes = held_bytes = 0
        for own in planned:
            if (
                work_bytes + own.work_bytes > self.limits.work_bytes
                or held_bytes + own.held_bytes > self.limits.held_bytes
            ):
                yield group
                group, work_bytes, held_bytes = [], 0, 0
            group.append(own)
            work_bytes, held_bytes = work_bytes + own.work_bytes, held_bytes + own.held_bytes
            # A clip that the CPU has made may be large, so such clips are not left to pile up.
            if len(group) == self._most_clips or own.program is None:
                yield group
                group, work_bytes, held_bytes = [], 0, 0
        yield from [group] if group else []

    def _start(self, group: list[Planned], kind: type[Batch]) -> Batch:
        if group[-1].program is None and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Some clips are made on the CPU: they do not fit this process's share of the GPU's free memory, "
                "or have no kernels there. docs/gpu.md has the sizes that fit."
            )
        return kind(self._backend, self._runner, group, self.limits.most_events)

    def _finish(self, batch: Batch) -> Batch:
        batch.finish()
        self._make_room_for_events(zip(batch.planned, batch.outcomes))
        return batch

    def _make_room_for_events(self, outcomes: Iterable[tuple[Planned, Outcome]]) -> None:
        needed = [_EVENT_HEADROOM * outcome.most_events / own.pixel_seconds for own, outcome in outcomes if own.sensors]
        kept = _EVENT_ROOM_KEPT * self.limits.events_per_pixel_s
        self.limits = self.limits._replace(events_per_pixel_s=max(_EVENTS_PER_PIXEL_S, kept, *needed))

    def _again(self, planned: Planned, outcome: Outcome, kind: type[Batch]) -> list[Clip]:
        """Make clips whose events overflowed once more, alone. The CPU takes too many, and names what is invalid."""
        if outcome.most_events > MOST_EVENTS_IN_A_CLIP:
            raise too_many_events()
        self._make_room_for_events([(planned, outcome)])
        fits = outcome.is_valid and outcome.most_events <= self.limits.most_events
        again = self.plan(planned.key) if fits else made_on_cpu(planned.key, self._request_of(planned.key))
        ((_, clips),) = self.make([again], kind)
        return clips
