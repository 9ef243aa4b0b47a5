"""A file's own rig and animation, before anything is known of what its joints are."""

from dataclasses import dataclass

import numpy as np

from synth_core.formats.npz_files import FLOAT_BYTES, check_size
from synth_motions.quaternions import rotate

MOST_JOINTS = 2000


@dataclass(frozen=True)
class Skeleton:
    """The rig and animation in a file. With no rotation, joint j sits at offsets[j] from its parent."""

    names: list[str]  # empty for the tip of a chain that has no name
    parents: np.ndarray  # (J,), parents first
    offsets: np.ndarray  # (J, 3)
    rotations: list[np.ndarray]  # J tracks (N, 4) against the parent. Below the root, a fixed joint may have (4,).
    translations: dict[int, np.ndarray]  # (N, 3) tracks that replace a joint's offset
    dropouts: np.ndarray | None = None  # (N,) frames that the tracker lost

    def lineage(self, joint: int) -> list[int]:
        """The joints from the root down to `joint`."""
        line = [joint]
        while self.parents[line[-1]] >= 0:
            line.append(int(self.parents[line[-1]]))
        return line[::-1]

    def children(self, joint: int) -> list[int]:
        """The joints that hang directly from `joint`."""
        return np.flatnonzero(self.parents == joint).tolist()

    def subtree(self, joint: int) -> list[int]:
        """`joint` and all that hangs from it, parents first."""
        joints = [joint]
        for parent in joints:
            joints += self.children(parent)
        return joints

    def fork(self, first: int, second: int) -> int:
        """The last joint that both of these hang from."""
        return [a for a, b in zip(self.lineage(first), self.lineage(second)) if a == b][-1]

    def positions(self, world: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Every joint at rest (J, 3) and in each frame (N, J, 3), given each one's rotation in the world."""
        rest = np.zeros_like(self.offsets)
        moving = np.zeros((len(world[0]), *rest.shape))
        for joint, parent in enumerate(self.parents):
            offset = self.translations.get(joint, self.offsets[joint])
            if parent < 0:
                moving[:, joint] = offset
            else:
                rest[joint] = rest[parent] + self.offsets[joint]
                moving[:, joint] = moving[:, parent] + rotate(world[parent], offset)
        return rest, moving


def check_animation_size(frames: int, joints: int) -> None:
    """Refuse an animation whose joints' positions would be past the size limit, however small its file is."""
    check_size(frames * joints * 3 * FLOAT_BYTES)
