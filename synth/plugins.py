"""A user's own sensor model, camera path or renderer, in place of ours. docs/extending.md has an example of each."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from synth_core.errors import SynthError


def _hash(value: Any) -> str:
    import joblib  # It is slow to import, and most runs have no plugin.

    return joblib.hash(value)


def _fingerprint(part: Any) -> Any:
    """A callable's name and code, and the values that it holds."""
    if isinstance(part, functools.partial):
        return _fingerprint(part.func), _hash((part.args, part.keywords))
    if inspect.ismethod(part):
        return _fingerprint(part.__func__), _fingerprint(part.__self__)
    if inspect.isfunction(part):
        captured = [cell.cell_contents for cell in part.__closure__ or ()]
        values = [value for value in (*captured, *(part.__defaults__ or ())) if not callable(value)]
        constants = [value for value in part.__code__.co_consts if not inspect.iscode(value)]
        return part.__qualname__, part.__code__.co_code, part.__code__.co_names, _hash((constants, values))
    if inspect.isclass(part):
        return part.__qualname__, [_fingerprint(method) for _, method in inspect.getmembers(part, inspect.isfunction)]
    return _fingerprint(type(part)), _hash(getattr(part, "__dict__", None))


@dataclass(frozen=True)
class Plugins:
    """Parts to use in place of ours. Each is called once for a clip, in whichever process makes it."""

    sensor_model: Callable[..., Any] | None = None
    """From `(width, height, rng)` to an object whose `push(frames, t_us)` gives the events of each block of frames."""
    camera_path: Callable[..., Any] | None = None
    """From `(t_s, pelvis, rng)` to the camera's pose in the world at those times, as (N, 4, 4)."""
    renderer: Callable[..., Any] | None = None
    """From `(scene, camera)` to an object whose `render(t_s)` gives linear radiance (N, H, W)."""

    def __post_init__(self) -> None:
        for kind, part in vars(self).items():
            if part is not None and not callable(part):
                raise SynthError(f"{kind} must be a class or function, and is {part!r}.")

    def describe(self) -> dict[str, str]:
        """A hash of each part that is given, so that clips of two different ones are not mixed."""
        return {kind: _hash(_fingerprint(part)) for kind, part in vars(self).items() if part is not None}
