import numpy as np
import pytest

import synth
from synth_core.formats.events import text

LINES = [f"{t / 1e6:.6f} {t % 31} {t % 17} {t % 2}" for t in range(1, 400, 3)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "_CHARACTERS_AT_ONCE", 500)


def read(tmp_path, lines):
    (path := tmp_path / "events.txt").write_text("\n".join(lines))
    return synth.read_events(path).events


@pytest.mark.parametrize("form", ["{}", "  {} ", "{} # a note", "# 1 2 3\n{}", "\n{}", "+{}"])
def test_an_untidy_line_among_tidy_blocks_changes_nothing(tmp_path, form):
    events, t_us = read(tmp_path, [*LINES[:70], form.format(LINES[70]), *LINES[71:]]), np.arange(1, 400, 3)
    assert events.tolist() == list(zip(t_us % 31, t_us % 17, t_us, t_us % 2 > 0))


@pytest.mark.parametrize(
    "line", ["1 2.5 3 1", "1 2 -3 1", "1 2 3 2", "1 2 3 0.5", "nan 2 3 1", "1 2 3", "1  3 1", "1 a 3 1"]
)
def test_a_wrong_line_in_a_later_block_is_refused(tmp_path, line):
    with pytest.raises(synth.SynthError, match="Cannot read events"):
        read(tmp_path, [*LINES[:70], line, *LINES[70:]])
