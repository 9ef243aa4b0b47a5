"""Frames to events: the sensor model, its presets, the v2e adapter, representations and file formats."""
