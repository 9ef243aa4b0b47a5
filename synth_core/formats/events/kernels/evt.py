"""Prophesee's EVT 2.0, 2.1 and 3.0. In each, a word's top four bits give its kind.

A kernel decodes words until they run out or `events` is nearly full, and returns how many words it used and how many
events it made. `state` carries over to the next call. Events before the first time word have no time, and are dropped.
"""

from typing import Any

import numpy as np

from synth_core.kernels import cpu_kernel

MOST_EVENTS_PER_WORD = 32
# The places in `state`.
_HIGH_US, _LOW_US, _ROW, _NEXT_COLUMN, _IS_ON, UNTIMED_WORDS, UNKNOWN_WORDS, TRIGGERS = range(8)
_UNSET = -1

# The kinds of word that all three have,
TIME_HIGH, _TRIGGER, _OTHER, _CONTINUED = 0x8, 0xA, 0xE, 0xF
UNUSED_KIND = 0x9
# those of EVT 2.0 and 2.1,
_OFF, _ON = 0x0, 0x1
# and those of EVT 3.0.
ROW, _GRAY_ROW, COLUMN, VECTOR_BASE, _VECTOR_12, VECTOR_8, TIME_LOW, _CONTINUED_4 = range(8)
EVT2_KINDS = (_OFF, _ON, TIME_HIGH, _TRIGGER, _OTHER, _CONTINUED)
EVT3_KINDS = (*range(8), TIME_HIGH, _TRIGGER, _OTHER, _CONTINUED)

_int64: Any = np.int64  # Numba would keep a word unsigned, and mix that with signed numbers as floats.
_ADDRESS_MASK = 0x7FF
_EVT2_WRAP_US = 1 << 34
_EVT3_WRAP_US = 1 << 24


def new_state() -> np.ndarray:
    """The state before the first word."""
    state = np.zeros(8, np.int64)
    state[[_HIGH_US, _ROW, _NEXT_COLUMN]] = _UNSET
    return state


@cpu_kernel
def decode_evt2(words: np.ndarray, masks: np.ndarray, state: np.ndarray, events: np.ndarray) -> tuple[int, int]:
    """EVT 2.0, with no `masks`, or EVT 2.1, in which each word has a mask of the 32 columns from its own."""
    high_us = state[_HIGH_US]
    used = count = 0
    while used < len(words) and count <= len(events) - MOST_EVENTS_PER_WORD:
        word = _int64(words[used])
        kind = word >> 28
        if kind <= _ON:
            if high_us == _UNSET:
                state[UNTIMED_WORDS] += 1
            else:
                mask = _int64(masks[used]) if len(masks) else 1
                x = (word >> 11) & _ADDRESS_MASK
                while mask:
                    event = events[count]
                    event.x, event.y, event.p = x, word & _ADDRESS_MASK, kind == _ON
                    event.t = high_us + ((word >> 22) & 0x3F)
                    count += mask & 1
                    mask >>= 1
                    x += 1
        elif kind == TIME_HIGH:
            wraps_us = max(high_us, 0) & -_EVT2_WRAP_US
            new_us = wraps_us + ((word & 0xFFFFFFF) << 6)
            high_us = new_us + _EVT2_WRAP_US if high_us - new_us >= _EVT2_WRAP_US // 2 else new_us
        elif kind == _TRIGGER:
            state[TRIGGERS] += 1
        elif kind < _OTHER:
            state[UNKNOWN_WORDS] += 1
        used += 1
    state[_HIGH_US] = high_us
    return used, count


@cpu_kernel
def decode_evt3(words: np.ndarray, state: np.ndarray, events: np.ndarray) -> tuple[int, int]:
    """EVT 3.0, in which words set the time and the row, and others give one column or a mask of several."""
    high_us, low_us, row = state[_HIGH_US], state[_LOW_US], state[_ROW]
    next_column, is_on = state[_NEXT_COLUMN], state[_IS_ON]
    used = count = 0
    while used < len(words) and count <= len(events) - MOST_EVENTS_PER_WORD:
        kind, value = _int64(words[used]) >> 12, _int64(words[used]) & 0xFFF
        used += 1
        if kind == COLUMN and row != _UNSET:
            event = events[count]
            event.x, event.y, event.t, event.p = value & _ADDRESS_MASK, row, high_us + low_us, value > _ADDRESS_MASK
            count += 1
        elif kind == TIME_HIGH:
            wraps_us = max(high_us, 0) & -_EVT3_WRAP_US
            new_us = wraps_us + (value << 12)
            if high_us - new_us >= _EVT3_WRAP_US // 2:
                new_us += _EVT3_WRAP_US
            if new_us != high_us:
                high_us, low_us = new_us, 0
        elif high_us == _UNSET:
            state[UNTIMED_WORDS] += (kind == COLUMN) | (kind == _VECTOR_12) | (kind == VECTOR_8)
        elif kind == ROW:
            row = value & _ADDRESS_MASK
        elif kind == TIME_LOW:
            low_us = value
        elif kind == VECTOR_BASE:
            next_column, is_on = value & _ADDRESS_MASK, value >> 11
        elif (kind == _VECTOR_12) | (kind == VECTOR_8):
            if row == _UNSET or next_column == _UNSET:
                state[UNTIMED_WORDS] += 1
                continue
            length = 12 if kind == _VECTOR_12 else 8
            mask, x = value & ((1 << length) - 1), next_column
            while mask:
                event = events[count]
                event.x, event.y, event.t, event.p = x, row, high_us + low_us, is_on == 1
                count += mask & 1
                mask >>= 1
                x += 1
            next_column = min(next_column + length, _ADDRESS_MASK + 1)
        elif kind == COLUMN:  # Its row came before the first time word.
            state[UNTIMED_WORDS] += 1
        elif kind == _GRAY_ROW:
            row = _UNSET
        elif kind == _TRIGGER:
            state[TRIGGERS] += 1
        elif _CONTINUED_4 < kind < _OTHER:
            state[UNKNOWN_WORDS] += 1
    state[_HIGH_US], state[_LOW_US], state[_ROW] = high_us, low_us, row
    state[_NEXT_COLUMN], state[_IS_ON] = next_column, is_on
    return used, count
