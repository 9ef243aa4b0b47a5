"""What every synth package shares: errors, settings, random streams, kernel binding and the clip type."""
