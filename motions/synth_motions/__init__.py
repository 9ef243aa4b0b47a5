"""Mocap readers, the CMU catalogue, procedural motions, retargeting and body models."""
