"""The motions that a model has learned from, which no score of it may use."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

from synth_motions.sources import split_group


@dataclass(frozen=True)
class SeenMotions:
    """The ids of the motions that shaped some weights, in training or by picking the checkpoint."""

    ids: frozenset[str] = frozenset()
    complete: bool = True  # false for weights that go back to a checkpoint with no such record

    @staticmethod
    def union(parts: Iterable["SeenMotions"]) -> "SeenMotions":
        """What any of them has seen."""
        parts = list(parts)
        return SeenMotions(frozenset().union(*(part.ids for part in parts)), all(part.complete for part in parts))

    @functools.cached_property
    def _groups(self) -> set[str]:
        return set(map(split_group, self.ids))

    def __contains__(self, motion_id: str) -> bool:
        """Whether this motion was seen, or a copy or variant of it."""
        return split_group(motion_id) in self._groups

    def report(self, left_out: int, total: int, unit: str) -> str:
        """Say how many test clips or motions a score leaves out, and whether the rest are certainly unseen."""
        said = f"Left out {left_out} of {total} test {unit}, as seen in training."
        if not self.complete:
            return f"{said} Some weights have no record of their training motions, and may have seen the others."
        return said if left_out else f"None of the {total} test {unit} was seen in training."
