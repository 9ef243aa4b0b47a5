"""Samples for a user's network: windows of events with their labels. docs/samples.md describes them."""
