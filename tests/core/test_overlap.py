import itertools
import threading

import pytest

from synth_core.overlap import made_ahead


def test_an_error_comes_after_the_items_before_it():
    taken = []
    with pytest.raises(ZeroDivisionError), made_ahead(6 // n for n in (3, 2, 0, 1)) as items:
        taken.extend(items)
    assert taken == [2, 3]


def test_leaving_early_ends_the_thread_one_item_ahead():
    source, threads = itertools.count(), set(threading.enumerate())
    with made_ahead(source) as items:
        assert next(items) == 0
    assert next(source) == 2 and set(threading.enumerate()) <= threads
