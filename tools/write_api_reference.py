"""Write docs/api.md from the signatures and docstrings of the names that `synth` exports."""

import ast
import inspect
import itertools
import math
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import synth

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
HEADER = """# API reference

Every name that `synth` exports. `tools/write_api_reference.py` writes this page from the source.
The [tutorial](tutorial.md) is the place to start. [Datasets](dataset.md#the-files) describes each field of a `Clip`,
and [Config](config.md) each key of a `Config`. `synth.__version__` is the release's number."""
CONSTANTS = {
    "JOINT_NAMES": "The names of SMPL's 24 joints, in the order of `joints3d`.",
    "PARENTS": "The index of each joint's parent.",
}
LINE_LENGTH = 110


def _definition(value: Any) -> Any:
    """The syntax tree of a function or class. It has types as they are written, the same in every Python version."""
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def _default(node: ast.expr, owner: Any) -> str:
    """A default as it is written, or the value of the constant that it names."""
    return repr(vars(inspect.getmodule(owner))[node.id]) if isinstance(node, ast.Name) else ast.unparse(node)


def _parameters(arguments: ast.arguments, owner: Any) -> Iterator[str]:
    def written(argument: ast.arg, default: ast.expr | None = None) -> str:
        annotation = f": {_type(argument.annotation)}" if argument.annotation else ""
        return argument.arg + annotation + (f" = {_default(default, owner)}" if default else "")

    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    for argument, default in zip(arguments.args, defaults):
        if argument.arg not in ("self", "cls"):
            yield written(argument, default)
    if arguments.vararg or arguments.kwonlyargs:
        yield "*" + (written(arguments.vararg) if arguments.vararg else "")
    yield from map(written, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        yield "**" + written(arguments.kwarg)


def _type(annotation: ast.expr) -> str:
    """An annotation, without the quotes of a forward reference."""
    return str(annotation.value) if isinstance(annotation, ast.Constant) else ast.unparse(annotation)


def _signature(name: str, function: ast.FunctionDef, owner: Any, longest: float = LINE_LENGTH) -> str:
    parameters = list(_parameters(function.args, owner))
    returns = f" -> {_type(function.returns)}" if function.returns and function.name != "__init__" else ""
    if len(line := f"{name}({', '.join(parameters)}){returns}") <= longest:
        return line
    return "\n".join([f"{name}(", *(f"    {parameter}," for parameter in parameters), f"){returns}"])


def _table(heading: str, rows: list[tuple[str, str]]) -> list[str]:
    lines = [f"| {heading} | meaning |", "| --- | --- |"]
    for code, meaning in rows:
        cells = (" ".join(cell.split()).replace("|", r"\|") for cell in (f"`{code}`", meaning))
        lines.append(f"| {' | '.join(cells)} |")
    return ["\n".join(lines)] if rows else []


def _fields(definition: ast.ClassDef) -> Iterator[tuple[str, str]]:
    """Each field with its type and plain default, and the docstring below it."""
    for statement, following in itertools.pairwise([*definition.body, None]):
        if isinstance(statement, ast.AnnAssign) and not (name := ast.unparse(statement.target)).startswith("_"):
            default = ast.unparse(statement.value) if statement.value else ""
            is_plain = default and not default.lower().startswith(("field(", "_"))
            has_docstring = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            code = f"{name}: {_type(statement.annotation)}" + (f" = {default}" if is_plain else "")
            yield code, following.value.value if has_docstring else ""


def _methods(owner: type) -> Iterator[tuple[str, str]]:
    """The public methods and properties, with those that it inherits from our own classes."""
    methods: dict[str, ast.FunctionDef] = {}
    for base in reversed(owner.__mro__):
        if base.__module__.startswith("synth"):
            methods |= {node.name: node for node in _definition(base).body if isinstance(node, ast.FunctionDef)}
    for name, method in methods.items():
        if name == "__call__" or not name.startswith("_"):
            is_property = any(ast.unparse(decorator).endswith("property") for decorator in method.decorator_list)
            yield name if is_property else _signature(name, method, owner, math.inf), ast.get_docstring(method) or ""


def _paragraphs(name: str) -> list[str]:
    value = getattr(synth, name)
    if name in CONSTANTS:
        return [CONSTANTS[name]]
    definition = _definition(value)
    functions = [definition]
    if inspect.isclass(value):
        functions = [node for node in definition.body if getattr(node, "name", "") == "__init__"]
    paragraphs = [f"```python\n{_signature(f'synth.{name}', function, value)}\n```" for function in functions]
    paragraphs.append(ast.get_docstring(definition))
    if inspect.isclass(value) and value is not synth.Config:
        paragraphs += _table("field", list(_fields(definition))) + _table("method or property", list(_methods(value)))
    return paragraphs


def reference() -> str:
    """The page's text."""
    names = sorted((name for name in synth.__all__ if not name.startswith("_")), key=str.lower)
    paragraphs = [HEADER, ", ".join(f"[{name}](#{name.lower()})" for name in names)]
    for name in names:
        paragraphs += [f"## {name}", *_paragraphs(name)]
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
