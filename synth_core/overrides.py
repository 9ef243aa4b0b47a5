"""Building a typed config from a file, flags and `--set` pairs, with errors that a user can act on."""

import difflib
import json
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from synth_core.errors import SynthError

Model = TypeVar("Model", bound=BaseModel)

_MACHINE_KEYS = ("device", "workers", "shard", "ray")


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """One nested dict from layers of keys, of which later ones win. Keys may be dotted: `{"camera.speed": 2}`."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            section, _, rest = key.partition(".")
            value = {rest: value} if rest else value
            if isinstance(value, Mapping):
                earlier = result.get(section)
                value = merged(earlier if isinstance(earlier, dict) else {}, value)
            result[section] = value
    return result


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def read_config_file(path: Path) -> dict[str, Any]:
    """The keys in a TOML or JSON file. Of a dataset's manifest, those that say what its clips are."""
    is_json = path.suffix.lower() == ".json"
    try:
        text = path.read_text("utf-8-sig")
        keys = dict(json.loads(text)) if is_json else tomllib.loads(text)
        if "format_version" in keys:
            keys = {key: value for key, value in keys["config"].items() if key not in _MACHINE_KEYS}
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise SynthError(f"Cannot read {path} as a {'JSON' if is_json else 'TOML'} config in UTF-8: {error}") from None
    return keys


def parse_value(text: str) -> Any:
    """A value from the command line: TOML, or else text, since shells eat the quotes around a word."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        is_list = text.startswith("[") and text.endswith("]")
        return [word.strip() for word in text[1:-1].split(",")] if is_list else text


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Nested keys from KEY=VALUE pairs."""
    layers = []
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise SynthError(f"--set takes KEY=VALUE, as in --set camera.speed=2, and got {assignment!r}.")
        layers.append({key: parse_value(text)})
    return merged(*layers)


def keys_of(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Each dotted key of a config class, with its field."""
    for name, info in model.model_fields.items():
        if isinstance(info.annotation, type) and issubclass(info.annotation, BaseModel):
            yield from keys_of(info.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, info


def validated(model: type[Model], values: Mapping[str, Any]) -> Model:
    """A config from these values. Raises a `SynthError` that names the first bad or unknown key."""
    try:
        return model.model_validate(merged(values))
    except ValidationError as error:
        problem = error.errors()[0]
    known = [key for key, _ in keys_of(model)]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        key = next(iter(flattened({key: problem["input"]})), key)
        in_a_section = [name for name in known if name.endswith(f".{key}")]
        nearest = in_a_section or difflib.get_close_matches(key, known, n=1, cutoff=0)
        raise SynthError(f"Unknown key {key!r}. The nearest known one is {nearest[0]!r}.")
    # pydantic may point inside a key, at an item of its list or one of its types.
    key = next((name for name in known if key.startswith(f"{name}.")), key)
    reason = problem["msg"].removeprefix("Value error, ")
    given = f" {problem['input']!r}" if key in known else ""
    raise SynthError(f"Bad value{given} for {key or 'the config'}: {reason}.")


def with_preset(preset: Mapping[str, Any], given: Mapping[str, Any], validate: Callable[[Any], Model]) -> Model:
    """Validate `given` over a preset's values. Only the given keys count as set, so another preset can still apply."""
    given = merged(given)
    model = validate(merged(preset, given))
    _mark_as_set(model, given)
    return model


def _mark_as_set(model: BaseModel, given: Mapping[str, Any]) -> None:
    for name in list(model.model_fields_set):
        if name not in given:
            model.model_fields_set.remove(name)
        elif isinstance(given[name], Mapping) and isinstance(section := getattr(model, name), BaseModel):
            _mark_as_set(section, given[name])
