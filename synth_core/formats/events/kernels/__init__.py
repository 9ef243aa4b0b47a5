"""Compiled decoders of the formats in which each word depends on those before it."""
