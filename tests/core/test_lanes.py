"""Each operation on lanes gives what its scalar form and NumPy give, or else it does not compile."""

import itertools
import operator
import runpy
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy import float32 as f32

from synth_core import fast_math
from synth_core.kernels import rule
from synth_core.lanes import (
    LANES,
    any_lane,
    bits_to_float,
    broadcast,
    consecutive,
    float_to_bits,
    lane_bits,
    lane_value,
    load,
    load_quad,
    prefetch,
    select,
    sqrt,
    store,
    store_quad,
    sums_of_eight,
    to_float,
    to_int,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, for the edge values

COUNT = 64 * LANES
FLOAT_EDGES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -1.5, 1e-45, -1e-39, 3.4e38, -3.4e38, 2**24 + 2]
INT_EDGES = [0, 1, -1, 2, -2, 255, -256, 2**24 + 1, -(2**24) - 1, 2**31 - 1, -(2**31)]


def pairs(edges, others):
    """Every pair of edge values, and then random ones."""
    every_pair = np.array(list(itertools.product(edges, repeat=2)), others.dtype).T
    others[:, : every_pair.shape[1]] = every_pair
    return others


_rng = np.random.default_rng(0)
FLOATS = pairs(FLOAT_EDGES, (_rng.normal(size=(2, COUNT)) * 10 ** _rng.uniform(-6, 6, (2, COUNT))).astype(f32))
INTS = pairs(INT_EDGES, _rng.integers(-(2**31), 2**31, (2, COUNT), np.int32) >> _rng.integers(0, 31, COUNT, np.int32))
SHIFTS = np.stack([INTS[0], np.arange(COUNT, dtype=np.int32) % 32])
SMALL_FLOATS = pairs([0.0, -0.0, 0.999, -0.999, 1.5, -1.5, -(2**31)], _rng.uniform(-2e9, 2e9, (2, COUNT)).astype(f32))


def kernel(function, checked=False):
    return numba.njit(error_model="numpy", boundscheck=checked)(function)


def both_forms(function, a, b, dtype):
    """`function` of each pair of values, computed in lanes and one at a time."""
    function = rule(function)

    @kernel
    def apply(a, b, in_lanes, one_by_one):
        for start in range(0, len(a), LANES):
            items = consecutive(start)
            store(in_lanes, items, function(load(a, items), load(b, items)))
        for item in range(len(a)):
            store(one_by_one, item, function(load(a, item), load(b, item)))

    results = np.zeros((2, len(a)), dtype)
    apply(a, b, *results)
    return results


def assert_same(actual, expected):
    """To the bit, so that the sign of zero counts. All NaNs are alike."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(actual) & ~np.isnan(actual), np.signbit(expected) & ~np.isnan(expected))


def assert_forms_give(expected, function, inputs):
    for result in both_forms(function, *inputs, expected.dtype):
        assert_same(result, expected)


ARITHMETIC = ["add", "sub", "mul"]
BINARY = [(name, FLOATS) for name in [*ARITHMETIC, "truediv"]]
BINARY += [(name, INTS) for name in [*ARITHMETIC, "and", "or"]] + [("lshift", SHIFTS), ("rshift", SHIFTS)]


def name_of(value):
    return str(value.dtype) if isinstance(value, np.ndarray) else None


@pytest.mark.parametrize("in_place", ["", "i"])
@pytest.mark.parametrize(("name", "inputs"), BINARY, ids=name_of)
def test_binary_operators(name, inputs, in_place):
    """Where integers overflow, the forms agree in the low 32 bits, which are what is stored here."""
    function = getattr(operator, f"__{in_place}{name}__")
    assert_forms_give(function(inputs[0].copy(), inputs[1]), lambda a, b: function(a, b), inputs)


@pytest.mark.parametrize("inputs", [FLOATS, INTS], ids=name_of)
@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.ge])
def test_comparisons(compare, inputs):
    assert_forms_give(compare(*inputs).astype(np.int32), lambda a, b: select(compare(a, b), 1, 0), inputs)


A, B = FLOATS
M, N = INTS
EXPRESSIONS = {
    "negation": (FLOATS, lambda a, b: -a, -A),
    "abs": (FLOATS, lambda a, b: abs(a), np.abs(A)),
    "sqrt": (FLOATS, lambda a, b: sqrt(a), np.sqrt(np.where(A < 0, np.nan, A))),
    "float scalars": (FLOATS, lambda a, b: (f32(3) - a) / f32(7), (f32(3) - A) / f32(7)),
    "int scalars": (INTS, lambda m, n: (-7 - (m >> 3)) & (2**31 - 1), (-7 - (M >> 3)) & (2**31 - 1)),
    "uint8 scalar": (INTS, lambda m, n: m + np.uint8(200), M + 200),
    "int min": (INTS, lambda m, n: min(m, n), np.minimum(M, N)),
    "int max": (INTS, lambda m, n: max(m, n), np.maximum(M, N)),
    "select floats": (FLOATS, lambda a, b: select(a < b, a, b), np.where(A < B, A, B)),
    "select a scalar": (INTS, lambda m, n: select(m < n, -5, n), np.where(M < N, -5, N)),
    "select by a scalar": (FLOATS, lambda a, b: select(False, a, b), B),
    "masks": (
        INTS,
        lambda m, n: select(((m < n) & (m > 0) & True) | select(n > -9, False, True), m, n),
        np.where(((M < N) & (M > 0)) | (N <= -9), M, N),
    ),
    "to_float": (INTS, lambda m, n: to_float(m), M.astype(f32)),
    "to_int": (SMALL_FLOATS, lambda a, b: to_int(a), SMALL_FLOATS[0].astype(np.int32)),
    "float_to_bits": (FLOATS, lambda a, b: float_to_bits(a), A.view(np.int32)),
    "bits_to_float": (INTS, lambda m, n: bits_to_float(m), M.view(f32)),
    "broadcast": (INTS, lambda m, n: broadcast(f32(-0.0), m), np.full(COUNT, -0.0, f32)),
    "saturate": (FLOATS, lambda a, b: fast_math.saturate(a), np.where(A > 0, np.minimum(A, 1), 0)),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expressions(name):
    inputs, function, expected = EXPRESSIONS[name]
    assert_forms_give(expected, function, inputs)


@pytest.mark.parametrize(("extreme", "reference"), [(min, np.minimum), (max, np.maximum)])
def test_float_min_and_max_differ_only_for_nan_and_in_the_sign_of_zero(extreme, reference):
    in_lanes, one_by_one = both_forms(lambda a, b: extreme(a, b), A, B, f32)
    undecided = np.isnan(A) | np.isnan(B) | (A == B)
    assert_same(in_lanes, np.where(undecided, B, reference(A, B)))
    assert_same(one_by_one, np.where(undecided, A, reference(A, B)))


def test_log_decay_and_mix_are_accurate_in_both_forms():
    positive = np.geomspace(1e-30, 1e30, COUNT).astype(f32)
    for result in both_forms(lambda a, b: fast_math.log(a), positive, positive, f32):
        np.testing.assert_allclose(result, np.log(positive.astype(float)), rtol=3e-7, atol=1e-7)
    amounts = np.r_[0, np.inf, np.geomspace(1e-6, 200, COUNT - 2)].astype(f32)
    for result in both_forms(lambda a, b: fast_math.decay(a), amounts, amounts, f32):
        np.testing.assert_allclose(result, np.exp(-amounts.astype(float)), rtol=0, atol=3e-7)
    for result in both_forms(lambda a, b: fast_math.mix(a, b, f32(0.25)), positive, 5 * positive, f32):
        np.testing.assert_allclose(result, 2 * positive, rtol=3e-7)


def test_functions_across_lanes():
    @kernel
    def summarise(values, start, lane):
        indices = consecutive(start)
        value = load(values, indices)
        prefetch(values, start + 10**9)
        high = value > f32(90)
        in_lane = lane_value(value, lane), lane_value(sums_of_eight(value), lane), lane_value(to_float(indices), lane)
        return in_lane, (any_lane(high), lane_bits(high)), (any_lane(lane > 7), lane_bits(lane > 7))

    values = np.random.default_rng(1).integers(0, 100, 200).astype(f32)
    for start, lane in itertools.product(range(0, 180, 3), range(LANES)):
        window = values[start : start + LANES]
        in_lane, of_mask, of_scalar = summarise(values, start, lane)
        assert in_lane == (window[lane], window.reshape(2, 8).sum(1)[lane // 8], start + lane)
        assert of_mask == ((window > 90).any(), (window > 90) @ 2 ** np.arange(LANES))
        assert of_scalar == (lane > 7, lane > 7)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.uint32, np.int64])
def test_scalars_of_other_integer_types_keep_their_values(dtype):
    @kernel
    def copy(source, target, item):
        store(target, item, load(source, item))
        return to_float(load(source, item))

    source = np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    target = np.zeros_like(source)
    assert [copy(source, target, item) for item in range(3)] == source.astype(f32).tolist()
    assert_same(target, source)


# From consecutive indices, scattered ones and a scalar, to an index. NumPy takes the same tuples.
INDEXINGS = {
    "along a row": lambda adjacent, scattered, one: (one, adjacent),
    "down a column": lambda adjacent, scattered, one: (adjacent, one),
    "diagonal": lambda adjacent, scattered, one: (adjacent, adjacent),
    "scattered rows": lambda adjacent, scattered, one: (scattered, adjacent),
    "scattered columns": lambda adjacent, scattered, one: (adjacent, scattered),
    "scalar": lambda adjacent, scattered, one: (one, one),
}


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("name", INDEXINGS)
def test_loads_and_stores(name, dtype):
    make_index = rule(INDEXINGS[name])

    @kernel
    def copy(source, start, scattered, loaded, singles, quads):
        index = make_index(consecutive(start), load(scattered, consecutive(0)), 5)
        quad = load_quad(source, index)
        store(loaded, (4, consecutive(0)), load(source, index))
        for offset in range(4):
            store(loaded, (offset, consecutive(0)), quad[offset])
        store(singles, index, load(source, index))
        store_quad(quads, index, quad)

    rng = np.random.default_rng(2)
    for start in (0, 3, 18):
        source = rng.integers(-999, 999, (35, 37)).astype(dtype)
        scattered = rng.integers(0, 34, LANES, np.int32)
        loaded, (singles, quads) = np.zeros((5, LANES), dtype), np.zeros((2, *source.shape), dtype)
        copy(source, start, scattered, loaded, singles, quads)
        rows, columns = INDEXINGS[name](start + np.arange(LANES), scattered, 5)
        assert (loaded[4] == source[rows, columns]).all()
        expected = np.zeros_like(source)
        for offset in range(4):
            assert (loaded[offset] == source[rows, columns + offset]).all()
            expected[rows, columns + offset] = source[rows, columns + offset]
            if offset == 0:
                assert_same(singles, expected)
        assert_same(quads, expected)


BYTES, TABLE = np.zeros(LANES, np.uint8), np.zeros((LANES, LANES), f32)
REFUSED = [  # x is Float lanes, and n is Int lanes.
    (lambda x, n: n * 0.5, "`\\*` needs Int here, and got float64"),
    (lambda x, n: f32(0.5) * n, "needs Int here, and got float32"),
    (lambda x, n: n < 0.5, "`<` needs Int here"),
    (lambda x, n: n + np.uint64(1), "got uint64"),
    (lambda x, n: x * 0.1, "needs Float here, and got float64"),
    (lambda x, n: max(x, 0), "`max` needs Float here, and got int64"),
    (lambda x, n: x + n, "needs Float here, and got Int lanes"),
    (lambda x, n: n + 2**31, "2147483648 does not fit"),
    (lambda x, n: 0xFFFFFFFF & n, "4294967295 does not fit"),
    (lambda x, n: select(n > 0, n, -(2**40)), "does not fit"),
    (lambda x, n: n << 32, "shift by 0 to 31"),
    (lambda x, n: n >> -1, "shift by 0 to 31"),
    (lambda x, n: n / n, "`/` works on Float lanes, and not on Int"),
    (lambda x, n: x & x, "not on Float lanes"),
    (lambda x, n: -n, "`-x` works on Float lanes, and not on Int"),
    (lambda x, n: abs(n), "`abs` works on Float lanes"),
    (lambda x, n: (n > 0) + (n > 1), "not on Mask lanes"),
    (lambda x, n: (n > 0) < (n > 1), "not on Mask lanes"),
    (lambda x, n: (n > 0) & 2, "needs Mask here"),
    (lambda x, n: x == x, "eq"),
    (lambda x, n: 1 if x > f32(0) else 0, "bool"),
    (lambda x, n: select(n, x, x), "`select` needs Mask"),
    (lambda x, n: select(n > 0, n, f32(0.5)), "`select` needs Int"),
    (lambda x, n: select(True, 1, f32(0.5)), "`select` needs Int"),
    (lambda x, n: select(n > 0, 0.1, x), "`select` needs Float"),
    (lambda x, n: any_lane(n), "`any_lane` needs Mask"),
    (lambda x, n: to_float(x), "`to_float` needs Int"),
    (lambda x, n: to_float(True), "`to_float` needs Int"),
    (lambda x, n: sqrt(2.0), "`sqrt` needs Float"),
    (lambda x, n: to_int(n), "`to_int` needs Float"),
    (lambda x, n: broadcast(0.1, x), "`broadcast` needs Float"),
    (lambda x, n: sums_of_eight(f32(1)), "no scalar form"),
    (lambda x, n: load(BYTES, n), "not uint8"),
    (lambda x, n: load(TABLE, (0, x)), "`load` needs Int"),
    (lambda x, n: load(TABLE, n), "an index for each axis"),
    (lambda x, n: load(TABLE[:, 0], consecutive(0)), "C-contiguous"),
    (lambda x, n: load_quad(TABLE[:, 0], n), "C-contiguous"),
    (lambda x, n: store(TABLE, (0, n), n), "needs Float lanes for this array"),
    (lambda x, n: store(TABLE, (0, 0), x), "needs float32 for this array"),
]


def call_with_lanes(function, integers, checked=False):
    function = kernel(function, checked)

    def call(integers):
        n = load(integers, consecutive(0))
        function(to_float(n), n)

    kernel(call, checked)(integers)


@pytest.mark.parametrize(("function", "message"), REFUSED)
def test_what_would_differ_from_the_scalar_form_does_not_compile(function, message):
    with pytest.raises(TypingError, match=message):
        call_with_lanes(function, np.zeros(LANES, np.int32))


@pytest.mark.parametrize(
    ("function", "largest"),
    [
        (lambda x, n: n + 1, 2**31 - 2),
        (lambda x, n: -2 - n, 2**31 - 2),
        (lambda x, n: n * n, 46_340),
        (lambda x, n: n << 23, 255),
        (lambda x, n: 1 >> n, 31),
        (lambda x, n: n & (lane_value(n, 9) + 1), 2**31 - 2),
    ],
)
def test_the_checked_mode_raises_where_lanes_would_wrap_and_scalars_widen(function, largest):
    one_lane = (np.arange(LANES) == 9).astype(np.int32)
    call_with_lanes(function, one_lane * largest, checked=True)
    with pytest.raises(OverflowError, match="Int lanes"):
        call_with_lanes(function, one_lane * (largest + 1), checked=True)


ONES = (f32(1),) * 4
ACCESSES = {  # Each with the last `i` that is inside an array of (20, 23). `n` holds `i` in one lane, and else 0.
    "load": (lambda array, i, n: load(array, (0, i)), 22),
    "load of a row": (lambda array, i, n: load(array, (i, consecutive(0))), 19),
    "consecutive load": (lambda array, i, n: load(array, (0, consecutive(i))), 7),
    "scattered load": (lambda array, i, n: load(array, (n, 0)), 19),
    "consecutive store": (lambda array, i, n: store(array, (consecutive(i), 0), f32(1)), 4),
    "scattered store": (lambda array, i, n: store(array, (0, n), f32(1)), 22),
    "load_quad": (lambda array, i, n: load_quad(array, (0, n)), 19),
    "store_quad": (lambda array, i, n: store_quad(array, (19, i), ONES), 19),
    "lane_value": (lambda array, i, n: lane_value(n, i), 15),
    "plain indexing": (lambda array, i, n: array[0, i], 22),
}


@pytest.mark.parametrize("name", ACCESSES)
def test_the_checked_mode_allows_the_last_element_and_no_more(name):
    access, last = kernel(ACCESSES[name][0], checked=True), ACCESSES[name][1]
    call = kernel(lambda array, i, lanes: access(array, i, load(lanes, consecutive(0))) is None, checked=True)

    def access_at(i):
        with_margins = np.zeros((24, 23), f32)
        call(with_margins[2:-2], i, (np.arange(LANES) == 9).astype(np.int32) * i)

    access_at(0)
    access_at(last)
    for outside in (last + 1, -24 if name == "plain indexing" else -1):
        with pytest.raises(IndexError, match="out of bounds"):
            access_at(outside)


def test_the_example_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    page = (Path(__file__).parents[2] / "docs" / "lanes.md").read_text()
    script = tmp_path / "example.py"
    script.write_text(page.split("```python")[1].split("```")[0])
    assert runpy.run_path(str(script), run_name="example")["image"].tolist() == [0, 1, *np.arange(2, 19) / 2]
