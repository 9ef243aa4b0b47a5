"""Three-vectors as tuples, which stay in registers."""

from synth_core.backend import Buffer
from synth_core.kernels import rule
from synth_core.lanes import Float, Index, load

Vector = tuple[Float, Float, Float]
Quad = tuple[Float, Float, Float, Float]
Affine = tuple[Vector, Vector, Vector, Vector]  # the columns of a 3x4 matrix


@rule
def dot(a: Vector, b: Vector) -> Float:
    """The dot product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@rule
def cross(a: Vector, b: Vector) -> Vector:
    """The cross product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@rule
def scaled(a: Vector, factor: Float) -> Vector:
    """`a` times a factor."""
    return a[0] * factor, a[1] * factor, a[2] * factor


@rule
def add_scaled(a: Vector, b: Vector, factor: Float) -> Vector:
    """`a`, plus `b` times a factor."""
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@rule
def rotate(matrix: Affine, a: Vector) -> Vector:
    """A direction through the matrix, which leaves out its translation."""
    return add_scaled(add_scaled(scaled(matrix[0], a[0]), matrix[1], a[1]), matrix[2], a[2])


@rule
def transform(matrix: Affine, a: Vector) -> Vector:
    """A point through the matrix."""
    return add_scaled(add_scaled(add_scaled(matrix[3], matrix[0], a[0]), matrix[1], a[1]), matrix[2], a[2])


@rule
def row(array: Buffer, index: int) -> Vector:
    """The first three values of a row."""
    return load(array, (index, 0)), load(array, (index, 1)), load(array, (index, 2))


@rule
def column(array: Buffer, first: int, frame: Index) -> Vector:
    """Three rows of an array whose last axis counts frames."""
    return load(array, (first, frame)), load(array, (first + 1, frame)), load(array, (first + 2, frame))


@rule
def affine(array: Buffer, first: int, frame: Index) -> Affine:
    """Twelve rows of an array whose last axis counts frames."""
    return (
        column(array, first, frame),
        column(array, first + 3, frame),
        column(array, first + 6, frame),
        column(array, first + 9, frame),
    )
