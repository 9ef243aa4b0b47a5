import re

import numpy as np
import pytest

from synth import SynthError
from synth_motions.words import Words


def test_numbers_are_exactly_those_that_python_reads():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-8, 18, 3000)
    written = [f"{value:.{rng.integers(18)}{rng.choice(list('fge'))}}" for value in values]
    written += ["-0", ".5", "-.5", "5.", "+3", "007", "inf", "9" * 40]
    text = "".join(word + rng.choice([" ", "\t", "\r\n", "   "]) for word in written).rstrip()
    assert Words(text).numbers(1).tobytes() == np.array([float(word) for word in written]).tobytes()


@pytest.mark.parametrize("word", ["-", ".", "1.2.3", "1-2", "--1", "1,5", "é"])
def test_a_word_that_is_no_number_is_refused(word):
    with pytest.raises(SynthError, match=re.escape(f"frame 2 has {word!r}")):
        Words(f"1 2 3 {word}").numbers(2, slice(1, None, 2))


def test_words_are_compared_whole():
    words = Words(" root roots rook é root ro")
    assert words.equal(slice(None), "root").tolist() == [True, False, False, False, True, False]
    assert (len(words), words[3], len(Words(" \n")), len(Words(""))) == (6, "é", 0, 0)
