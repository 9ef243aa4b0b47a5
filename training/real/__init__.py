"""Real datasets, as clips."""
