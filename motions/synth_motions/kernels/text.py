"""Splitting text into words, and reading those that are plain decimal numbers."""

import numpy as np

from synth_core.kernels import cpu_kernel, rule

_SPACE, _TAB, _RETURN, _MINUS, _POINT, _ZERO = b" \t\r-.0"
# A float64 holds this many digits and this power of ten exactly, so their quotient is rounded as `float` rounds it.
_MOST_DIGITS = 15
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_MOST_DIGITS + 1)])


@rule
def _is_space(character: int) -> bool:
    return character == _SPACE or _TAB <= character <= _RETURN


@cpu_kernel
def scan_words(text: np.ndarray, spans: np.ndarray, numbers: np.ndarray) -> int:
    """Write each word's start and end, and its value or NaN, and give their count. The text must end in a space."""
    count, position = 0, 0
    while position < len(text):
        if _is_space(text[position]):
            position += 1
            continue
        start, is_negative = position, text[position] == _MINUS
        position += is_negative
        mantissa, digits, point, is_plain = 0, 0, -1, True
        while not _is_space(text[position]):
            digit = int(text[position]) - _ZERO
            if 0 <= digit <= 9:
                mantissa, digits = 10 * mantissa + digit, digits + 1
            elif text[position] == _POINT and point < 0:
                point = digits
            else:
                is_plain = False
            position += 1
        magnitude = np.nan
        if is_plain and 0 < digits <= _MOST_DIGITS:
            magnitude = mantissa / _POWERS_OF_TEN[digits - point if point >= 0 else 0]
        spans[count, 0], spans[count, 1] = start, position
        numbers[count] = -magnitude if is_negative else magnitude
        count += 1
    return count
