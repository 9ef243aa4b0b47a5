"""One batch on its way through a GPU, and the two forms in which its clips come back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from synth.gpu.planning import Planned
from synth_core.backend import Buffer
from synth_core.clip import PATH_OF_FIELD, Clip
from synth_core.gpu.arrays import aligned
from synth_core.gpu.running import Runner
from synth_emulators.gpu import events
from synth_emulators.kernels.pixel import ANY_INVALID, EVENT_COUNT

if TYPE_CHECKING:
    from synth_core.cuda_backend import CudaBackend

_TALLY_BYTES = 16


class Outcome(NamedTuple):
    """What a planned request's sensors reported."""

    most_events: int  # of any of them
    is_valid: bool  # False if they saw a NaN, an infinite or a negative value
    is_whole: bool  # True if, beside that, all their events found room


class DownloadedKeys(NamedTuple):
    """A clip's sorted events, as they came from the device. Whichever process needs them unpacks them."""

    tagged_keys: np.ndarray
    is_labelled: bool


def with_events_unpacked(clip: Clip) -> Clip:
    """A clip of a `HostBatch`, as an ordinary one."""
    is_packed = isinstance(clip.events, DownloadedKeys)
    return replace(clip, events=events.unpacked_on_host(*clip.events)) if is_packed else clip


def _filled(clip: Clip, arrays: Mapping[int, Buffer], own_events: Any) -> Clip:
    fields = {name: arrays[clip[name].buffer] for name in PATH_OF_FIELD if clip[name] is not None}
    return replace(clip, **fields, events=own_events)


class Batch:
    """Making one queues all its kernels. Then call `finish`, which is its first wait, and then `clips`."""

    def __init__(self, backend: "CudaBackend", runner: Runner, planned: Sequence[Planned], most_sorted: int) -> None:
        self.planned, self.outcomes = planned, [Outcome(0, True, True)] * len(planned)
        self._backend, self._most_sorted = backend, most_sorted
        outputs = self._place_fields()
        # Each sensor's keys, by the number of its request and of its clip in that.
        self._keys: dict[tuple[int, int], Buffer] = {}
        tallies = backend.empty((sum(len(own.sensors) for own in planned), 2), np.int64)
        for number, own in enumerate(planned):
            for variant, sensor in enumerate(own.sensors):
                outputs[number][sensor.tally] = tallies.data_ptr() + _TALLY_BYTES * len(self._keys)
                keys = self._keys[number, variant] = backend.empty(*own.program.outputs[sensor.keys])  # type: ignore[union-attr]
                outputs[number][sensor.keys] = keys.data_ptr()
        on_gpu = [(own.program, addresses) for own, addresses in zip(planned, outputs) if own.program]
        runner.run([program for program, _ in on_gpu], [addresses for _, addresses in on_gpu])
        self._tallies = backend.download(tallies)
        self._wait = backend.mark()

    def finish(self) -> None:
        """Wait until the batch is drawn, fill in `outcomes`, and queue what is left to do, which needs the counts."""
        self._wait()
        tallies = dict(zip(self._keys, self._tallies.tolist()))
        for (number, variant), tally in tallies.items():
            count, is_valid, so_far = tally[EVENT_COUNT], not tally[ANY_INVALID], self.outcomes[number]
            is_whole = so_far.is_whole and is_valid and count <= len(self._keys[number, variant])
            self.outcomes[number] = Outcome(max(so_far.most_events, count), so_far.is_valid and is_valid, is_whole)
        whole = [place for place in self._keys if self.outcomes[place[0]].is_whole]
        keys, self._keys = {place: self._keys[place][: tallies[place][EVENT_COUNT]] for place in whole}, {}
        labelled = [self.planned[number].sensors[variant].is_labelled for number, variant in keys]
        self._events = dict(zip(keys, self._collect(list(keys.values()), labelled)))

    def clips(self) -> Iterator[list[Clip]]:
        """Each request's clips. They have no events where its outcome is not whole."""
        for number, (own, arrays) in enumerate(zip(self.planned, self._fields())):
            if own.program is None:
                yield self._from_cpu(own.clips)
            else:
                yield [_filled(clip, arrays, self._events.get((number, place))) for place, clip in enumerate(own.clips)]

    def _place_fields(self) -> list[dict[int, int]]:
        """Find memory for each request's `fields`, and give their addresses."""
        raise NotImplementedError

    def _collect(self, keys: list[Buffer], labelled: list[bool]) -> list[Any]:
        """Queue what turns each sensor's keys into its clip's `events`, and give those."""
        raise NotImplementedError

    def _fields(self) -> list[dict[int, Buffer]]:
        """Each request's `fields`, as its clips will hold them."""
        raise NotImplementedError

    def _from_cpu(self, clips: list[Clip]) -> list[Clip]:
        return clips


class DeviceBatch(Batch):
    """Its clips stay on the GPU. Each tensor has memory of its own, so a clip that is kept holds no more."""

    _sorts_events = True

    def _place_fields(self) -> list[dict[int, int]]:
        self._tensors = [
            {buffer: self._backend.empty(*spec) for buffer, spec in (own.fields or {}).items()} for own in self.planned
        ]
        return [{buffer: tensor.data_ptr() for buffer, tensor in own.items()} for own in self._tensors]

    def _collect(self, keys: list[Buffer], labelled: list[bool]) -> list[Any]:
        if not self._sorts_events:
            return events.unpacked(self._backend, keys, labelled, are_sorted=False)
        collected: list[Any] = []
        for together, counts in events.sorted_keys(self._backend, keys, self._most_sorted):
            own_labelled = labelled[len(collected) :]
            collected += events.unpacked(self._backend, list(together.split(counts)), own_labelled, are_sorted=True)
        return collected

    def _fields(self) -> list[dict[int, Buffer]]:
        return self._tensors

    def _from_cpu(self, clips: list[Clip]) -> list[Clip]:
        return [clip.to(self._backend.device) for clip in clips]


class UnsortedDeviceBatch(DeviceBatch):
    """Its events are `UnsortedEvents`."""

    _sorts_events = False


class HostBatch(Batch):
    """Its clips are downloaded together, as NumPy arrays with `DownloadedKeys`. `clips` waits for that."""

    def _place_fields(self) -> list[dict[int, int]]:
        self._offsets: list[dict[int, int]] = [{} for _ in self.planned]
        size_bytes = 0
        for own, offsets in zip(self.planned, self._offsets):
            for buffer, spec in (own.fields or {}).items():
                offsets[buffer], size_bytes = size_bytes, size_bytes + aligned(spec.nbytes)
        self._on_device = self._backend.empty((size_bytes,), np.uint8)
        address = self._on_device.data_ptr()
        return [{buffer: address + offset for buffer, offset in offsets.items()} for offsets in self._offsets]

    def _collect(self, keys: list[Buffer], labelled: list[bool]) -> list[Any]:
        self._on_host, self._on_device = self._backend.download(self._on_device), None
        downloaded = []
        for together, counts in events.sorted_keys(self._backend, keys, self._most_sorted):
            downloaded += np.split(self._backend.download(together), np.cumsum(counts)[:-1])
        self._wait = self._backend.mark()
        return list(map(DownloadedKeys, downloaded, labelled))

    def _fields(self) -> list[dict[int, Buffer]]:
        self._wait()
        return [
            {buffer: np.ndarray(*spec, self._on_host, offsets[buffer]) for buffer, spec in (own.fields or {}).items()}
            for own, offsets in zip(self.planned, self._offsets)
        ]
