"""Compiled loops for reading motion files."""
