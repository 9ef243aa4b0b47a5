"""Makes a bundled model from nothing but motions: `python -m tools.remake --help`."""
