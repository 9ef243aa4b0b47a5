"""The sensor as a part of a GPU's batch: planning its steps, and collecting its events."""
