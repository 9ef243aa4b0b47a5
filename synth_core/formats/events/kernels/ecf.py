"""Metavision's Event Compression Format, the HDF5 filter of its recordings. No plugin for it is on PyPI.

A chunk has a count, the times, and then rows, columns and polarities in one of three packings. Each decoder here takes
the place where its part begins, and returns where that ends. Bytes past the chunk's end read as 0, and the caller sees
from the returned place that it was cut off.
"""

import numpy as np

from synth_core.kernels import cpu_kernel, rule

_ALL_PACKED, _COLUMNS_PACKED = 0b10, 0b01  # flags below the count
_ESCAPE = 0xF
_ADDRESS_MASK = 0x7FF
_ROW_RUN_BITS, _POLARITY_RUN_BITS = 5, 7


@rule
def _number(data: np.ndarray, place: int, size_bytes: int) -> int:
    """A little-endian number."""
    value = np.int64(0)
    for byte in range(min(size_bytes, len(data) - place)):
        value |= np.int64(data[place + byte]) << (8 * byte)
    return int(value)


@rule
def _decode_times(data: np.ndarray, place: int, events: np.ndarray) -> int:
    """A first time, and then bytes that each hold a step and how many events share the new time."""
    t_us = _number(data, place, 8)
    place += 8
    done = shift = 0
    while done < len(events) and place <= len(data):
        byte = _number(data, place, 1)
        step_us, run = byte >> 4, byte & 0xF
        place += 1
        if step_us == _ESCAPE:  # A long step comes four bits a byte, the lowest first.
            t_us += run << min(shift, 60)
            shift += 4
            continue
        t_us += step_us
        shift = 0
        if run == _ESCAPE:
            run = _number(data, place, 2)
            place += 2
        for number in range(done, min(done + run, len(events))):
            events[number].t = t_us
        done += run
    return place


@rule
def _unpacked(data: np.ndarray, place: int, word_bytes: int, slot: int) -> int:
    """One of the four values that three words hold. The middle two have their low bits in the earlier word."""
    quarter_bits = 2 * word_bytes
    earlier = _number(data, place + (slot - 1) * word_bytes, word_bytes) if slot > 0 else 0
    later = _number(data, place + slot * word_bytes, word_bytes) if slot < 3 else 0
    low_bits = slot * quarter_bits
    return earlier & ((1 << low_bits) - 1) | (later >> (low_bits + quarter_bits)) << low_bits


@rule
def _decode_packed(data: np.ndarray, place: int, events: np.ndarray, with_rows: bool) -> int:
    """Column and polarity in 12 bits, or those and the row in 24."""
    word_bytes = 4 if with_rows else 2
    for number in range(len(events)):
        value = _unpacked(data, place + number // 4 * 3 * word_bytes, word_bytes, number % 4)
        events[number].x, events[number].p = (value >> 1) & _ADDRESS_MASK, value & 1 == 1
        if with_rows:
            events[number].y = (value >> 12) & _ADDRESS_MASK
    return place + (len(events) + 3) // 4 * 3 * word_bytes


@rule
def _decode_runs(data: np.ndarray, place: int, column: np.ndarray, word_bytes: int, run_bits: int) -> int:
    """Words that each hold a value, and in their low bits how many events have it. A long run follows its word."""
    run_mask = (1 << run_bits) - 1
    done = 0
    while done < len(column) and place <= len(data):
        word = _number(data, place, word_bytes)
        run = word & run_mask
        place += word_bytes
        if run == run_mask:
            run = _number(data, place, 2)
            place += 2
        for number in range(done, min(done + run, len(column))):
            column[number] = word >> run_bits
        done += run
    return place


@rule
def _decode_columns(data: np.ndarray, place: int, events: np.ndarray) -> int:
    """Words that each hold a column, and a mask of the five that follow it."""
    done = 0
    while done < len(events):
        word = _number(data, place, 2)
        place += 2
        for offset in range(6):
            if done < len(events) and (offset == 0 or (word >> (5 - offset)) & 1):
                events[done].x = (word >> 5) + offset
                done += 1
    return place


def event_count(chunk: bytes) -> int:
    """How many events a chunk says that it holds."""
    return int.from_bytes(chunk[:4], "little") >> 2


@cpu_kernel
def decode_chunk(data: np.ndarray, events: np.ndarray) -> bool:
    """Fill `events`, which is as long as the chunk says. False if the chunk is too short for that."""
    flags = _number(data, 0, 1)
    place = _decode_times(data, 4, events)
    if flags & _ALL_PACKED:
        return _decode_packed(data, place, events, True) <= len(data)
    place = _decode_runs(data, place, events["y"], 2, _ROW_RUN_BITS)
    if flags & _COLUMNS_PACKED:
        return _decode_packed(data, place, events, False) <= len(data)
    place = _decode_columns(data, place, events)
    return _decode_runs(data, place, events["p"], 1, _POLARITY_RUN_BITS) <= len(data)
