"""This release's version, and that of the clips that it makes."""

__version__ = "0.6.0"

# Raise this by hand whenever the same config gives other clips than before. A dataset is resumed, extended and
# repaired only by the version that began it. tests/synth/test_stored_output.py fails if output changes without it.
GENERATOR_VERSION = 18
