"""Which of a folder's images are the frames of one film, and in which order."""

import fnmatch
import logging
import re
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

from synth_core.errors import SynthError
from synth_core.formats.images import list_images

log = logging.getLogger("synth")

# As in 12, 0.05 and 5e-05. A dash is a minus sign only at the start of a name.
_NUMBER = re.compile(r"((?:^-)?\d+(?:\.\d+)?(?:e-\d\d(?!\d))?)")
_SECONDS = re.compile(r"-?\d+\.\d+")
_MOST_STRAYS = 2  # More images with one kind of name are a film of their own.
_MOST_PASSES = 8  # A number in the names that takes more values than this is not that of a pass or a camera.


def _numbers(path: Path) -> tuple[Decimal, ...]:
    return tuple(map(Decimal, _NUMBER.findall(path.stem)))


def _kind_of_name(path: Path) -> str:
    """The name with a star for each number, such as `rgba_*.png`."""
    return _NUMBER.sub("*", path.stem).lower() + path.suffix.lower()


def _in_order(paths: list[Path]) -> list[Path]:
    """From natural order to that of the value of the numbers in their names, in which 0.05 comes before 0.1."""

    def parts(path: Path) -> list[Decimal | str]:
        return [Decimal(part) if index % 2 else part.lower() for index, part in enumerate(_NUMBER.split(path.stem))]

    # If take1.1 and take1.10 are both there, the point parts two whole numbers.
    has_ties = len({tuple(parts(path)) for path in paths}) < len({path.stem.lower() for path in paths})
    return paths if has_ties else sorted(paths, key=parts)


def _numbered_passes(paths: list[Path]) -> list[str]:
    """A pattern for each film, if names of one kind hold several, as cam0_001 and cam1_001 do."""
    rows = [_numbers(path) for path in paths]
    for field in range(len(rows[0])):
        values = sorted({row[field] for row in rows})
        frames = {row[:field] + row[field + 1 :] for row in rows}
        if 1 < len(values) <= _MOST_PASSES and len(values) < len(frames) <= 2 / 3 * len(set(rows)):
            patterns = set()
            for path in paths:
                parts = _NUMBER.split(path.stem)
                starred = ["*" if index % 2 and index != 2 * field + 1 else part for index, part in enumerate(parts)]
                patterns.add("".join(starred) + path.suffix)
            return sorted(patterns)
    return []


def _is_one_count(paths: list[Path]) -> bool:
    """Whether the names begin alike, with a number of their own, whatever follows: 001_walk.png, 002_run.jpg."""
    starts = [_NUMBER.split(path.stem.lower(), maxsplit=1)[:2] for path in paths]
    if any(len(start) < 2 for start in starts):
        return False
    return len({text for text, _ in starts}) == 1 and len({Decimal(number) for _, number in starts}) == len(paths)


def _several_films(folder: Path, patterns: list[str]) -> SynthError:
    return SynthError(
        f"{folder} holds more than one sequence of images: {', '.join(patterns[:6])}. Put one in a folder of its own, "
        f"or for `emulate` choose with --pattern '{patterns[0]}'. --pattern '*' plays them all as one film."
    )


def _one_film(folder: Path, paths: list[Path]) -> list[Path]:
    by_kind = defaultdict(list)
    for path in paths:
        by_kind[_kind_of_name(path)].append(path)
    kinds = sorted(by_kind, key=lambda kind: -len(by_kind[kind]))
    film, others = by_kind[kinds[0]], [by_kind[kind] for kind in kinds[1:]]
    strays = [path for other in others for path in other]
    are_strays = len(strays) < len(film) and all(len(other) <= _MOST_STRAYS for other in others)
    if not are_strays:
        if len(film) == 1 or _is_one_count(paths):  # The first has names with no numbering, such as a, b and c.
            return paths
        raise _several_films(folder, kinds)
    if passes := _numbered_passes(film):
        raise _several_films(folder, passes)
    if strays:
        log.warning(
            "Leaving out %d image(s) in %s that are not named like the frames (%s): %s.",
            len(strays), folder, kinds[0], ", ".join(path.name for path in strays[:5]),
        )  # fmt: skip
    return film


def list_frames(folder: Path, pattern: str | None = None) -> list[Path]:
    """The frames in a folder, in order: all images that match `pattern`, or else the one sequence that it holds."""
    paths = list_images(folder)
    if pattern is None:
        return _in_order(_one_film(folder, paths))
    matching = [path for path in paths if fnmatch.fnmatchcase(path.name.lower(), pattern.lower())]
    if not matching:
        raise SynthError(f"No image in {folder} matches --pattern {pattern!r}. The first is {paths[0].name}.")
    return _in_order(matching)


def times_in_names_us(paths: list[Path]) -> list[int] | None:
    """The times of frames that are named by decimal seconds alone, such as 1305031102.175304.png. Else None."""
    if not all(_NUMBER.fullmatch(path.stem) for path in paths) or not any(_SECONDS.match(path.stem) for path in paths):
        return None
    return [round(Decimal(path.stem) * 1_000_000) for path in paths]
