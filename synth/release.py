"""Telling releases apart that make different clips."""

# Raise this by hand whenever the same config gives other clips than before. A dataset is resumed, extended and
# repaired only by the version that began it. tests/synth/test_stored_output.py fails if output changes without it.
GENERATOR_VERSION = 2
